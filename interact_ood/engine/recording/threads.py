"""Notice when another thread uses a tensor of a recorded pass.

Torch's modes hear only the thread that opened them, but a tensor's class is asked on every thread. So the tensors
of a pass belong to a subclass while it lasts, and it does not matter how they reach another thread.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch._C import DisableTorchFunctionSubclass

from .calls import Args, Kwargs, TorchFunction


class ThreadWatch:
    """Calls `on_other_thread` whenever a watched tensor is used outside the thread that made this object."""

    def __init__(self, on_other_thread: Callable[[], None]) -> None:
        home = threading.get_ident()
        listeners = [on_other_thread]

        class Watched(Tensor):
            @classmethod
            def __torch_function__(
                cls, func: TorchFunction, types: Sequence[type], args: Args = (), kwargs: Kwargs | None = None
            ) -> Any:
                if threading.get_ident() != home:
                    for listener in listeners:
                        listener()
                with DisableTorchFunctionSubclass():
                    return func(*args, **(kwargs or {}))

        self._watched_class: type[Tensor] = Watched
        self._listeners = listeners

    def watch(self, tensor: Tensor) -> None:
        if type(tensor) is Tensor:
            tensor.__class__ = self._watched_class

    def close(self, tensors: list[Tensor]) -> None:
        """Make plain tensors again of those that outlive the pass."""
        self._listeners.clear()  # a class is freed late, and must not keep a recording alive until then
        for tensor in tensors:
            if type(tensor) is self._watched_class:
                tensor.__class__ = Tensor
