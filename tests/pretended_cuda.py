"""A pretended CUDA device. Numbers stay real and on the CPU; placement rules are enforced and transfers counted."""

from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "nonzero", "unique"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


def _owner(thing):
    """Views share their storage, and so their device."""
    while isinstance(thing, torch.Tensor) and torch._C._functorch.is_functorch_wrapped_tensor(thing):
        thing = torch._C._functorch.get_unwrapped(thing)  # as inside vmap and grad
    return thing.untyped_storage() if isinstance(thing, torch.Tensor) and thing.layout == torch.strided else thing


def _on_gpu(thing):
    return getattr(_owner(thing), "on_gpu", False)


def _is_cuda(device):
    return torch.device(device).type == "cuda"


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = _is_cuda(device)
        return generator

    device = property(lambda self: CUDA if self.on_gpu else torch.device("cpu"))


class PretendedCuda(TorchFunctionMode):
    """`counts` has the "uploads" to the device, and the "waits" of the host for it."""

    def __init__(self):
        super().__init__()
        self.counts, self.free_bytes = Counter(), 16 << 30

    def _moved(self, tensor, name, args, kwargs):
        copy, other = kwargs.pop("copy", False), args[0] if args else None
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs) if name == "to" else (name, None)
        gpu = _on_gpu(other) if isinstance(other, torch.Tensor) else _is_cuda(device) if device else _on_gpu(tensor)
        crosses = gpu != _on_gpu(tensor)
        self.counts["uploads" if gpu else "waits"] += crosses
        layout = kwargs.get("memory_format", torch.preserve_format)
        return tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout), gpu

    def _run(self, func, name, args, kwargs):
        given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        gpu, device = any(map(_on_gpu, given)), kwargs.get("device")
        if name in ("to", "cuda", "cpu"):
            return self._moved(args[0], name, args[1:], kwargs)
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__") and _on_gpu(args[0]):  # its indices may be anywhere
            self.counts["waits"] += any(getattr(x, "dtype", None) == torch.bool for x in tree_leaves(args[1]))
            given = [x for x in (args[0], *args[2:]) if isinstance(x, torch.Tensor)]
        if device is not None and name != "_parse_to":
            gpu, given, kwargs = _is_cuda(device), [], kwargs | {"device": "cpu" if _is_cuda(device) else device}
        if gpu and name not in MAY_MIX and any(x.ndim and not _on_gpu(x) for x in given):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if kwargs.get("generator") is not None and _on_gpu(kwargs["generator"]) != gpu:
            raise RuntimeError(f"Expected a generator on the same device, in {name}")
        if name == "copy_" and _on_gpu(args[0]) != _on_gpu(args[1]):
            self.counts["uploads" if (gpu := _on_gpu(args[0])) else "waits"] += 1
        self.counts["waits"] += gpu and name in WAITING
        return func(*args, **kwargs), gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ == "__get__" and _on_gpu(args[0]):
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        result, gpu = self._run(func, func.__name__, args, dict(kwargs or {}))
        for tensor in tree_leaves(result) if gpu else ():
            if isinstance(tensor, torch.Tensor):
                _owner(tensor).on_gpu = True
        return result


@contextmanager
def pretended_cuda():
    mode, nothing = PretendedCuda(), lambda *args, **kwargs: None
    answers = {"is_available": True, "is_bf16_supported": True, "get_device_name": "pretended GPU", "device_count": 1}
    answers |= dict.fromkeys(("current_device", "memory_reserved", "memory_allocated"), 0)
    answers |= dict.fromkeys(("empty_cache", "set_device", "manual_seed", "get_rng_state", "set_rng_state"))
    with ExitStack() as stack:
        functions = {name: lambda *args, answer=answer, **kwargs: answer for name, answer in answers.items()}
        functions["synchronize"] = lambda *args: mode.counts.update(["waits"])
        functions["mem_get_info"] = lambda *args: (mode.free_bytes, 80 << 30)
        stack.enter_context(patch.multiple(torch.cuda, device=nullcontext, _lazy_init=nothing, **functions))
        stack.enter_context(patch.object(torch, "Generator", Generator))
        yield stack.enter_context(mode)
