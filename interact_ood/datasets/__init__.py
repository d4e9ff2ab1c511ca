"""A set of images is one of:

- `cifar10`, `cifar100`: `cifar-10-batches-py/` or `-bin/`, `cifar-100-python/` or `-binary/` in the data root. Their
  pickles are read by a loader that can build nothing but arrays.
- `svhn`: `test_32x32.mat` or `train_32x32.mat` in the data root; or any `.mat` file of that layout.
- A folder of CIFAR, MNIST or Tiny ImageNet as published, or of JPEG, PNG, BMP, WebP, TIFF, GIF or PPM files. If most
  are in subfolders, those are the classes. The split picks among folders such as `train/`, `Test/` or `seg_test/`, also
  inside the classes' folders; `val/` or `valid/` stand in where there are no test images. Figures that interact-ood has
  drawn into it are left out.
- A `.npy` file: (N, H, W, C), (N, C, H, W) or (N, H, W), from 0 to 255 or as floats from 0 to 1. It is memory-mapped.
  Its labels are in `labels.npy` beside it, as in CIFAR-10-C, or in a twin such as `y_test.npy` for `x_test.npy`.
- A `.npz` file: the same under `images`, `x`, `data` or `x_test`, with `labels`, `y` or `y_test` (numbers, names or
  one-hot), and perhaps `class_names`.
- A `.csv` or `.tsv` table in UTF-8, with commas, semicolons, tabs or bars, and with or without headings. It has a
  column of image files, and perhaps one of splits: their names, a flag such as `is_train`, or 0, 1 and 2 for train, val
  and test. Labels are in the column called `label`, `class`, `target` or the like, or in the only other one; a
  `class_name` or `label_name` column names class numbers. Paths start from the table's folder, from `images/` or a
  folder of its name beside it, or from the image root, and may lack their suffix.
- A `.txt` list of OpenOOD in UTF-8: `path label` on each line, with paths from the image root.

Labels with names are matched with the model's classes, whatever their case. ImageNet's WordNet ids as folders are
ImageNet's classes, also a few of them, or as deep as ImageNet-C has them. Numbered folders are those numbers: a model
that was trained on torchvision's order (0, 1, 10, 2 ...) needs that order as its `classes`.

These limits are checked before a file is read. Free memory is the least that the machine, the job's cgroup and
`ulimit` leave.

- An image or a label map: 89,478,485 pixels, as in Pillow. A model's input: 2,048 px a side.
- An image list, a table, a class list or a study file: 256 MiB.
- A checkpoint, `.npz`, `.mat` or CIFAR file: the free memory, counting zip archives unpacked.
"""

SPLITS = ("test", "train")
