"""Exact Harsanyi interactions of image classifiers.

The public names are listed in __init__.pyi. Each loads on first use, so that reading a run does not import torch.
"""

import lazy_loader

from .support.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
