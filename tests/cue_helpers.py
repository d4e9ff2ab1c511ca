"""Made-up photos, and scores that are exactly one cue. Nothing here shares code with the package's cues."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

import interact_ood

LUMA = torch.tensor([0.299, 0.587, 0.114], dtype=torch.float64)[:, None, None]


def scenes(count, seed, shape=(16, 16), brightness=0.5, contrast=1, colour=1, cast=0, blur=0, noise=0):
    """(N, H, W, 3) floats from 0 to 1, which differ from each other in every cue, and hardly clip."""
    rng = np.random.default_rng(seed)

    def field(channels, smoothness):
        smooth = gaussian_filter(rng.standard_normal((*shape, channels)), (smoothness, smoothness, 0))
        return (smooth - smooth.mean(axis=(0, 1))) / smooth.std()

    images = []
    for _ in range(count):
        smoothness = rng.uniform(0.8, 1.4) + blur
        grey = brightness + rng.normal(0, 0.04) + contrast * rng.uniform(0.05, 0.1) * field(1, smoothness)
        hues = colour * rng.uniform(0.01, 0.04) * field(3, 2) + rng.normal(0, 0.015, 3) + [cast, 0, -cast]
        images.append(grey + hues - (hues @ LUMA.numpy().ravel())[..., None] + rng.normal(0, noise, (*shape, 3)))
    return np.clip(images, 0, 1)


def photos(*arguments, **options):
    return np.rint(255 * scenes(*arguments, **options)).astype(np.uint8)


def luminance(images):
    return (images * LUMA).sum(dim=1) if images.shape[1] == 3 else images[:, 0].double()


def brightness_score(images):
    return luminance(images).mean(dim=(1, 2))


def contrast_score(images):
    return luminance(images).std(dim=(1, 2))


def saturation_score(images):
    return (images - luminance(images)[:, None]).var(dim=(2, 3)).sum(dim=1)


def tint_score(images):
    return brightness_score(images) - images[:, 0].mean(dim=(1, 2))


def sharpness_score(images):
    grey = luminance(images)
    return grey.diff(dim=1).std(dim=(1, 2)) / grey.std(dim=(1, 2))


def noise_score(images):
    return -luminance(images).diff(3, dim=1).diff(3, dim=2).std(dim=(1, 2))


def cues(model, inside, outside=(), **options):
    return interact_ood.cues(model, inside, outside, progress=False, **options)


def effects(report, table="cues", **where):
    rows = report[table].where(**where).rows
    return {row["cue"]: None if row["effect"] is None else row["effect"].value for row in rows}


def named(report, table="cues", **where):
    return report[table].where(named=True, **where)["cue"]
