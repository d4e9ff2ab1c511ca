"""Which torch data sets several threads may read at once.

Trying cannot tell: a set that shares a file or a buffer among its items goes wrong only now and then. One that draws
random numbers would get them in another order. So only torchvision's own classes count, and none derived from them.
"""

from typing import Any

from torch.utils.data import ConcatDataset, Subset

_FOLDERS = ("ImageFolder", "ImageNet")
_LOADERS = ("default_loader", "pil_loader")
_STEADY_TRANSFORMS = (
    *("Resize", "CenterCrop", "Pad", "Grayscale", "RGB", "Normalize", "ImageClassification"),
    *("ToTensor", "PILToTensor", "ToImage", "ToPureTensor", "ToDtype", "ConvertImageDtype"),
)


def _is_torchvisions(definition: Any, names: tuple[str, ...]) -> bool:
    """Tell whether a class or a function is torchvision's, under one of these names."""
    module = getattr(definition, "__module__", None) or ""
    return module.startswith("torchvision.") and getattr(definition, "__name__", "") in names


def _is_steady(transform: Any) -> bool:
    if _is_torchvisions(type(transform), ("Compose",)):
        return all(map(_is_steady, transform.transforms))
    return transform is None or _is_torchvisions(type(transform), _STEADY_TRANSFORMS)


def is_thread_safe(dataset: Any) -> bool:
    """Tell whether it is made of torchvision's image folders, with transforms that keep no state and draw nothing."""
    if type(dataset) is Subset:
        return is_thread_safe(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return all(map(is_thread_safe, dataset.datasets))
    if not _is_torchvisions(type(dataset), _FOLDERS):
        return False
    is_plain = _is_torchvisions(dataset.loader, _LOADERS) and dataset.target_transform is None
    return is_plain and _is_steady(dataset.transform)
