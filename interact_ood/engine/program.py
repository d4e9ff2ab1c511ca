"""A traced model as steps that run on tables, with the model's own code for whatever follows any of them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor, fx

from . import rules
from .steps import Step, merged

_SHAPE_METHODS = ("size", "dim")
_SHAPE_ATTRIBUTES = ("shape", "ndim", "dtype")


@dataclass(frozen=True)
class Cut:
    """A place to hand over: the next node to run, and the value of each earlier node that is still needed."""

    position: int
    live: dict[fx.Node, int]
    usable: bool = True  # not if two values are views of one tensor: handed over, they would be two tensors

    @property
    def values(self) -> list[int]:
        return sorted(set(self.live.values()))


def _reads_shape(node: fx.Node) -> bool:
    if node.op == "call_method":
        return node.target in _SHAPE_METHODS
    return node.target is getattr and node.args[1] in _SHAPE_ATTRIBUTES


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _stand_in(reference: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A tensor without data, for nodes that ask only for the shape of a value that is gone."""
    return torch.empty((len(reference), *shape), dtype=reference.dtype, device="meta")


class Program:
    """The longest start of a graph in which every call has a rule.

    `cuts[i]` is the state after i steps and `shapes[v]` the (C, H, W) of value v. The graph runs on a sample
    image on the way, which shows shapes, constants, and which calls write into their arguments.
    """

    def __init__(self, graph: fx.GraphModule, sample: Tensor) -> None:
        self._graph, self._nodes = graph, list(graph.graph.nodes)
        self._last_use = {
            source: position
            for position, node in enumerate(self._nodes)
            for source in node.all_input_nodes
            if not _reads_shape(node)
        }
        image = self._nodes[0]
        self._samples: dict[fx.Node, Any] = {image: sample.clone()}
        self._values = {image: 0}
        self._batch_sized: set[fx.Node] = set()  # nodes whose result changes with the size of the batch
        self._doubled: dict[fx.Node, Any] = {}  # results of shape arithmetic for a batch of two
        self._tails: dict[int, fx.GraphModule] = {}
        self.steps: list[Step] = []
        self.shapes = [tuple(sample.shape[1:])]
        self.cuts = [Cut(1, {image: 0})]
        for position, node in enumerate(self._nodes[1:-1], start=1):
            if not self._visit(position, node):
                break
        self._node_shapes = {node: tuple(self._samples[node].shape[1:]) for node in self._values}
        self._samples.clear()

    def _function(self, node: fx.Node) -> Callable[..., Any]:
        if node.op == "call_module":
            return self._graph.get_submodule(str(node.target))
        if node.op == "call_method":
            name = str(node.target)
            on_tensor = isinstance(self._samples[node.all_input_nodes[0]], Tensor)
            return getattr(Tensor, name) if on_tensor else lambda owner, *a, **k: getattr(owner, name)(*a, **k)
        if node.op == "get_attr":
            return lambda: reduce(getattr, str(node.target).split("."), self._graph)
        assert callable(node.target)
        return node.target

    def _visit(self, position: int, node: fx.Node) -> bool:
        """Take in one node, unless the tables must end before it."""
        function = self._function(node)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self._samples.__getitem__)
        sources = [source for source in node.all_input_nodes if source in self._values]
        if not sources or _reads_shape(node):
            return self._visit_constant(node, function, args, kwargs)
        if not rules.has_rule(function) or "out" in kwargs or self._batch_sized.intersection(node.all_input_nodes):
            return False

        inputs = {self._values[source]: self._samples[source] for source in sources}
        written = args[0] if args and isinstance(args[0], Tensor) else None
        version = None if written is None else written._version
        output = function(*args, **kwargs)
        mutates = written is not None and written._version != version
        first = next(iter(inputs.values()))
        if not (isinstance(output, Tensor) and output.ndim == 4 and len(output) == 1 and output.dtype == first.dtype):
            return False
        needed = [other for other in self._values if self._last_use.get(other, 0) > position]
        if mutates and not self._may_write(output, inputs, needed):
            return False

        unchanged = [value for value, sample in inputs.items() if sample is output and not mutates]
        if unchanged:  # an identity, such as dropout in evaluation
            value = unchanged[0]
        else:
            call = rules.Call(function, args, dict(kwargs), list(inputs.values()), output, mutates)
            operation = rules.operation_for(call)
            if operation is None:
                return False
            rewritten = [other for other in needed if self._samples[other] is output]
            shared = any(self._values[other] == len(self.steps) for other in needed if other not in rewritten)
            value = self._append(Step(operation, tuple(inputs)), call, may_fuse=not shared)
            self._values |= dict.fromkeys(rewritten, value)
        self._samples[node], self._values[node] = output, value
        live = {other: self._values[other] for other in [*needed, node] if self._last_use.get(other, 0) > position}
        separate = len({_storage(self._samples[other]) for other in live}) == len(set(live.values()))
        self.cuts[len(self.steps) :] = [Cut(position + 1, live, separate)]
        return True

    def _visit_constant(self, node: fx.Node, function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
        """A node that does not depend on the pixels: a weight, a size, or arithmetic on those."""
        if node.op == "call_module" or not node.users:  # either may be there for its side effects
            return node.op != "call_module" and (_reads_shape(node) or node.target is operator.getitem)

        def doubled(source: fx.Node) -> Any:
            if source in self._values:
                return self._samples[source].expand(2, -1, -1, -1)
            return self._doubled.get(source, self._samples[source])

        self._samples[node] = single = function(*args, **kwargs)
        if _reads_shape(node) or self._batch_sized.intersection(node.all_input_nodes):
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), doubled)
            self._doubled[node] = double = function(*args, **kwargs)
            if isinstance(single, Tensor) or single != double:
                self._batch_sized.add(node)
        return True

    def _may_write(self, output: Tensor, inputs: dict[int, Tensor], needed: list[fx.Node]) -> bool:
        """Writing in place is understood unless it lands in a constant or shows through another view."""
        others = {_storage(self._samples[node]) for node in needed if self._samples[node] is not output}
        return any(output is sample for sample in inputs.values()) and _storage(output) not in others

    def _append(self, step: Step, call: rules.Call, may_fuse: bool) -> int:
        """Add a step, or merge it into the one before if nothing else reads that. Returns its value."""
        last = len(self.steps)
        if may_fuse and last and last in step.inputs and (both := merged(self.steps[-1], last, step, call)):
            del self.steps[-1], self.shapes[-1]
            step = both
        self.steps.append(step)
        self.shapes.append(tuple(call.output.shape[1:]))
        return len(self.steps)

    def tail(self, n_steps: int) -> Callable[..., Any]:
        """The model's own code from `cuts[n_steps]` on, as a function of batches of that cut's values."""
        if n_steps not in self._tails:
            cut, graph = self.cuts[n_steps], fx.Graph()
            arguments = {value: graph.placeholder(f"value_{value}") for value in cut.values}
            copies = {node: arguments[value] for node, value in cut.live.items()}

            def copy_of(node: fx.Node) -> fx.Node:
                if node not in copies:
                    if node in self._values:
                        shape = self._node_shapes[node]
                        copies[node] = graph.call_function(_stand_in, (arguments[cut.values[0]], shape))
                    else:
                        copies[node] = graph.node_copy(node, copy_of)
                return copies[node]

            for node in self._nodes[cut.position :]:
                copies[node] = graph.node_copy(node, copy_of)
            self._tails[n_steps] = fx.GraphModule(self._graph, graph)
        return self._tails[n_steps]
