/* Forward and backward passes of a ResNet's 3x3 convolutions, with BatchNorm and ReLU done while an image is in cache.
   Maps are (image, row, column, channel). Stride 1 uses Winograd's F(4x4, 3x3), as given by Lavin and Gray (2016). */
#include <stdlib.h>
#include <string.h>

typedef float vec __attribute__((vector_size(32), aligned(4), may_alias));
typedef int lanes __attribute__((vector_size(32)));
#define AT(pointer) (*(vec *)(pointer))
#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (long index = 0; index < (count); index++)
#define EACH_VEC(index, count) for (long index = 0; index < (count); index += 8)

/* One convolution and what follows it. Units lie in an array, whose first holds only the images, as `active`. */
typedef struct {
    long size, channels, winograd, residual; /* a residual unit adds the `active` of two units before */
    float *weights, *transposed, *weight_gradient;
    float *raw;            /* the convolution's output */
    float *active;         /* relu(scale * raw + shift + shortcut); going backward, the gradient before the ReLU */
    float *scale, *shift;  /* for each channel */
    float *slope, *offset; /* the gradient of `raw` is scale * active + slope * raw + offset */
    double *sums;          /* forward of raw and raw^2; backward of active and active * raw */
} Unit;

INLINE long area(const Unit *unit) { return unit->size * unit->size * unit->channels; }
INLINE vec where_positive(vec sign, vec value) { return (vec)((lanes)value & (sign > 0)); }

/* The next images' maps, which are fetched from memory bit by bit while the products keep the processor busy. */
typedef struct {
    const float *inputs[2], *outputs[2];
    long in_step, out_step, turn;
} Ahead;

INLINE void fetch(Ahead *ahead) {
    EACH(i, 2) for (long k = 0; k < ahead->in_step; k += 16)
        __builtin_prefetch(ahead->inputs[i] + ahead->turn * ahead->in_step + k, 0, 2);
    EACH(i, 2) for (long k = 0; k < ahead->out_step; k += 16)
        __builtin_prefetch(ahead->outputs[i] + ahead->turn * ahead->out_step + k, 0, 2);
    ahead->turn++;
}

/* c = a b, or c += a b. The rows are a multiple of 4, and the columns of 16. */
INLINE void multiply(long rows, long columns, long depth, const float *a, long a_down, long a_along, const float *b,
                     float *c, int add, Ahead *ahead) {
    for (long column = 0; column < columns; column += 16)
        for (long row = 0; row < rows; row += 4) {
            vec sum[4][2];
            float *out = c + row * columns + column;
            EACH(i, 4) EACH(j, 2) sum[i][j] = add ? AT(out + i * columns + 8 * j) : (vec){0};
            long stretch = depth % 16 ? depth : 16;
            for (long start = 0; start < depth; start += stretch) {
                fetch(ahead);
#pragma GCC unroll 4
                for (long k = start; k < start + stretch; k++) EACH(i, 4) EACH(j, 2)
                    sum[i][j] += a[(row + i) * a_down + k * a_along] * AT(b + k * columns + column + 8 * j);
            }
            EACH(i, 4) EACH(j, 2) AT(out + i * columns + 8 * j) = sum[i][j];
        }
}

/* The transforms of one line of a tile, and their transposes. */
INLINE void encode(const vec *d, vec *t) {
    vec even = d[4] - 4 * d[2], odd = d[3] - 4 * d[1], near = d[4] - d[2], far = d[3] - d[1];
    t[0] = 4 * d[0] - 5 * d[2] + d[4], t[1] = even + odd, t[2] = even - odd;
    t[3] = near + 2 * far, t[4] = near - 2 * far, t[5] = 4 * d[1] - 5 * d[3] + d[5];
}
INLINE void encode_transposed(const vec *t, vec *d) {
    vec even = t[1] + t[2], odd = t[1] - t[2], near = t[3] + t[4], far = t[3] - t[4];
    d[0] = 4 * t[0], d[1] = 4 * (t[5] - odd) - 2 * far, d[2] = -5 * t[0] - 4 * even - near;
    d[3] = odd + 2 * far - 5 * t[5], d[4] = t[0] + even + near, d[5] = t[5];
}
INLINE void decode(const vec *m, vec *o) {
    vec even = m[1] + m[2], odd = m[1] - m[2], near = m[3] + m[4], far = m[3] - m[4];
    o[0] = m[0] + even + near, o[1] = odd + 2 * far, o[2] = even + 4 * near, o[3] = odd + 8 * far + m[5];
}
INLINE void decode_transposed(const vec *o, vec *m) {
    vec even = o[0] + o[2], odd = o[1] + o[3], near = o[0] + 4 * o[2], far = o[1] + 4 * o[3];
    m[0] = o[0], m[1] = even + odd, m[2] = even - odd, m[3] = near + 2 * far, m[4] = near - 2 * far, m[5] = o[3];
}

/* Apply `line` along both axes of a square, which goes from a side of `before` to one of `after`. */
INLINE void transform(void line(const vec *, vec *), long before, long after, const float *from, long from_down,
                      long from_along, float *to, long to_down, long to_along, int add) {
    vec half[6][6], in[6], out[6];
    EACH(j, before) {
        EACH(i, before) in[i] = AT(from + i * from_down + j * from_along);
        line(in, out);
        EACH(i, after) half[i][j] = out[i];
    }
    EACH(i, after) {
        line(half[i], out);
        EACH(j, after) {
            float *place = to + i * to_down + j * to_along;
            if (add) AT(place) += out[j];
            else AT(place) = out[j];
        }
    }
}

/* A convolution is `planes` matrix products of (rows, depth) by (depth, channels), for a group of images at once. */
typedef struct {
    long size, channels, in_size, in_channels, winograd;
    long planes, rows, depth, group, in_plane, out_plane, line;
} Shape;

INLINE Shape shape(long size, long channels, long in_size, long in_channels, long winograd) {
    long rows = size * size / (winograd ? 16 : 1), depth = winograd ? in_channels : (9 * in_channels + 3) / 4 * 4;
    long group = rows < 32 ? 32 / rows : 1;
    /* The spare 16 floats keep the planes off the same cache sets. */
    return (Shape){size, channels, in_size, in_channels, winograd, winograd ? 36 : 1, rows, depth, group,
                   group * rows * depth + 16, group * rows * channels + 16, (in_size + 2) * in_channels};
}

/* Between an image with a border and the left factors' rows. Going `back` adds to the image. */
INLINE void exchange_input(Shape s, float *padded, float *rows, int back) {
    long side = s.winograd ? s.size / 4 : s.size, step = s.in_size / side, c = s.in_channels;
    EACH(y, side) EACH(x, side) {
        float *patch = padded + step * (y * s.line + x * c), *row = rows + (y * side + x) * s.depth;
        if (s.winograd) EACH_VEC(k, c) {
            if (back) transform(encode_transposed, 6, 6, row + k, 6 * s.in_plane, s.in_plane, patch + k, s.line, c, 1);
            else transform(encode, 6, 6, patch + k, s.line, c, row + k, 6 * s.in_plane, s.in_plane, 0);
        }
        else if (c % 8) EACH(i, 3) memcpy(row + i * 3 * c, patch + i * s.line, 3 * c * sizeof(float));
        else EACH(i, 3) EACH_VEC(k, 3 * c) {
            if (back) AT(patch + i * s.line + k) += AT(row + i * 3 * c + k);
            else AT(row + i * 3 * c + k) = AT(patch + i * s.line + k);
        }
    }
}

/* Between Winograd's products and an output image. */
INLINE void exchange_output(Shape s, float *products, float *image, int back) {
    long side = s.size / 4, c = s.channels;
    EACH(y, side) EACH(x, side) EACH_VEC(k, c) {
        float *tile = image + 4 * (y * s.size + x) * c + k, *row = products + (y * side + x) * c + k;
        if (back) transform(decode_transposed, 4, 6, tile, s.size * c, c, row, 6 * s.out_plane, s.out_plane, 0);
        else transform(decode, 6, 4, row, 6 * s.out_plane, s.out_plane, tile, s.size * c, c, 0);
    }
}

INLINE void gather(Shape s, const float *image, float *padded, float *rows) {
    long width = s.in_size * s.in_channels;
    EACH(y, s.in_size) memcpy(padded + (y + 1) * s.line + s.in_channels, image + y * width, width * sizeof(float));
    exchange_input(s, padded, rows, 0);
}

/* One image's sums of a and of a * b, by channel. */
INLINE void add_sums(long pixels, long channels, const float *a, const float *b, double *sums) {
    vec plain[8] = {0}, product[8] = {0};
    EACH(pixel, pixels) EACH(k, channels / 8) {
        vec value = AT(a + pixel * channels + 8 * k);
        plain[k] += value, product[k] += value * AT(b + pixel * channels + 8 * k);
    }
    EACH(k, channels) sums[k] += plain[k / 8][k % 8], sums[channels + k] += product[k / 8][k % 8];
}

/* A shortcut into more channels takes every second position, and lands in the middle channels. */
INLINE void activate(long size, long c, const Unit *unit, long image) {
    const float *raw = unit->raw + image * area(unit), *scale = unit->scale, *shift = unit->shift;
    float *active = unit->active + image * area(unit);
    const float *source = unit->residual ? unit[-2].active + image * area(unit - 2) : NULL;
    long narrow = source && unit[-2].channels < c;
    EACH(y, size) EACH(x, size) EACH_VEC(k, c) {
        long at = (y * size + x) * c + k;
        vec value = AT(raw + at) * AT(scale + k) + AT(shift + k);
        if (source && !narrow) value += AT(source + at);
        else if (narrow && k >= c / 4 && k < 3 * c / 4) value += AT(source + (2 * y * size + x) * c + k - c / 4);
        AT(active + at) = where_positive(value, value);
    }
}

/* Take a gradient, whose rows are `line` apart, back through the unit's ReLU. */
INLINE void gate(long size, long c, const Unit *unit, long image, const float *gradient, long line) {
    float *active = unit->active + image * area(unit);
    EACH(y, size) EACH_VEC(k, size * c)
        AT(active + y * size * c + k) = where_positive(AT(active + y * size * c + k), AT(gradient + y * line + k));
    add_sums(size * size, c, active, unit->raw + image * area(unit), unit->sums);
}

INLINE float *zeros(long count) {
    long bytes = (count + 15) / 16 * 64;
    return memset(aligned_alloc(64, bytes), 0, bytes);
}

INLINE Ahead ahead_of(Shape s, const Unit *unit, long image, int back) {
    long turns = s.planes * s.rows / 4 * s.channels / 16 * (s.depth / 16) * (back && s.in_channels != 3 ? 2 : 1);
    long in = s.in_size * s.in_size * s.in_channels, out = s.size * s.size * s.channels;
    const float *input = unit[-1].active + image * in, *raw = unit->raw + image * out;
    return (Ahead){{input, s.in_channels == 3 ? input : unit[-1].raw + image * in},
                   {raw, back ? unit->active + image * out : raw}, in / turns + 1, out / turns + 1, 0};
}

INLINE void forward_as(Shape s, const Unit *unit, long images) {
    float *padded = zeros((s.in_size + 2) * s.line), *rows = zeros(s.planes * s.in_plane);
    float *products = zeros(s.planes * s.out_plane);
    for (long first = 0; first < images; first += s.group) {
        long count = images - first < s.group ? images - first : s.group;
        float *raw = unit->raw + first * area(unit);
        EACH(i, count) {
            if (s.in_channels != 3) activate(s.in_size, s.in_channels, unit - 1, first + i);
            gather(s, unit[-1].active + (first + i) * area(unit - 1), padded, rows + i * s.rows * s.depth);
        }
        Ahead ahead = ahead_of(s, unit, first + count, 0);
        EACH(p, s.planes) multiply(count * s.rows, s.channels, s.depth, rows + p * s.in_plane, s.depth, 1,
                                   unit->weights + p * s.depth * s.channels,
                                   s.winograd ? products + p * s.out_plane : raw, 0, &ahead);
        EACH(i, count) {
            float *image = raw + i * area(unit);
            if (s.winograd) exchange_output(s, products + i * s.rows * s.channels, image, 0);
            add_sums(s.size * s.size, s.channels, image, image, unit->sums);
        }
    }
    free(padded), free(rows), free(products);
}

INLINE void backward_as(Shape s, const Unit *unit, long images) {
    long c = s.channels, bordered = (s.in_size + 2) * s.line, matrix = s.depth * c;
    float *padded = zeros(bordered), *returned = zeros(bordered), *inside = returned + s.line + s.in_channels;
    float *rows = zeros(s.planes * s.in_plane), *products = zeros(s.planes * s.out_plane), *map = zeros(area(unit));
    for (long first = 0; first < images; first += s.group) {
        long count = images - first < s.group ? images - first : s.group;
        EACH(i, count) {
            const float *active = unit->active + (first + i) * area(unit), *raw = unit->raw + (first + i) * area(unit);
            const float *scale = unit->scale, *slope = unit->slope, *offset = unit->offset;
            float *own = products + i * s.rows * c, *gradient = s.winograd ? map : own;
            EACH(pixel, s.size * s.size) EACH_VEC(k, c) {
                long at = pixel * c + k;
                AT(gradient + at) = AT(scale + k) * AT(active + at) + AT(slope + k) * AT(raw + at) + AT(offset + k);
            }
            if (s.winograd) exchange_output(s, own, map, 1);
            gather(s, unit[-1].active + (first + i) * area(unit - 1), padded, rows + i * s.rows * s.depth);
        }
        Ahead ahead = ahead_of(s, unit, first + count, 1);
        EACH(p, s.planes) {
            float *left = rows + p * s.in_plane, *product = products + p * s.out_plane;
            multiply(s.depth, c, count * s.rows, left, 1, s.depth, product, unit->weight_gradient + p * matrix, 1,
                     &ahead);
            if (s.in_channels != 3)
                multiply(count * s.rows, s.depth, c, product, c, 1, unit->transposed + p * matrix, left, 0, &ahead);
        }
        if (s.in_channels != 3) EACH(i, count) {
            memset(returned, 0, bordered * sizeof(float));
            exchange_input(s, returned, rows + i * s.rows * s.depth, 1);
            if (!unit->residual) { /* then the next unit is, and its shortcut starts at this one's input */
                const float *later = unit[1].active + (first + i) * area(unit) + (c - s.in_channels) / 2;
                long step = s.in_size / s.size;
                EACH(y, s.size) EACH(x, s.size) EACH_VEC(k, s.in_channels)
                    AT(inside + step * (y * s.line + x * s.in_channels) + k) += AT(later + (y * s.size + x) * c + k);
            }
            gate(s.in_size, s.in_channels, unit - 1, first + i, inside, s.line);
        }
    }
    free(padded), free(returned), free(rows), free(products), free(map);
}

/* Each shape is compiled apart, with its sizes as constants. */
#define CASE(pass, size, channels_, in_size, in_channels, winograd)                                                   \
    if (unit->channels == channels_ && unit[-1].channels == in_channels)                                              \
        pass(shape(size, channels_, in_size, in_channels, winograd), unit, images);
#define BY_SHAPE(pass)                                                                                                \
    CASE(pass, 32, 16, 32, 3, 0) CASE(pass, 32, 16, 32, 16, 1) CASE(pass, 16, 32, 32, 16, 0)                          \
    CASE(pass, 16, 32, 16, 32, 1) CASE(pass, 8, 64, 16, 32, 0) CASE(pass, 8, 64, 8, 64, 1)

/* Activate the unit before, and convolve. */
void forward(const Unit *unit, long images) { BY_SHAPE(forward_as) }

/* Add to the weights' gradient, and hand the gradient on to the unit before. */
void backward(const Unit *unit, long images) { BY_SHAPE(backward_as) }

void activate_last(const Unit *unit, long images) { EACH(i, images) activate(8, 64, unit, i); }

/* From the gradient of the pooled features, already divided by the number of pixels. */
void gate_last(const Unit *unit, long images, const float *pooled) {
    float line[8 * 64];
    EACH(i, images) {
        EACH(x, 8) memcpy(line + x * 64, pooled + i * 64, 64 * sizeof(float));
        gate(8, 64, unit, i, line, 0);
    }
}
