"""Draw cues.png, from photos that come with scikit-image and are in the public domain or under CC0.

python docs/draw_cues.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data
from torchvision.transforms import RandomResizedCrop

import interact_ood

SIDE = 128
UNCROPPED = {"resize": SIDE}
PHOTOS = (data.astronaut, data.chelsea, data.coffee, data.rocket)
TEXTURES = (data.brick, data.grass, data.gravel)


def crops(sources, count):
    pictures = [Image.fromarray(source()).convert("RGB") for source in sources]
    crop = RandomResizedCrop(SIDE, scale=(0.15, 0.8))
    return [crop(pictures[number % len(pictures)]) for number in range(count)]


def main():
    torch.manual_seed(0)
    model = interact_ood.load_model("timm:mobilenetv3_small_100.lamb_in1k", input_size=SIDE, assume=UNCROPPED)
    inside = np.stack(crops(PHOTOS, 100))
    textures = np.stack(crops(TEXTURES, 100))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "photos.npy")  # a set takes the name of its file
        np.save(file, inside)
        photos = interact_ood.load_dataset(file)
        report = interact_ood.cues(model, photos, {"textures": textures}, score="energy", out=folder)
        print(report)
        report.save(Path(__file__).with_name("cues.png"))


if __name__ == "__main__":
    main()
