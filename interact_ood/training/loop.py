"""The training loop that all methods share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from ..models.networks import Network
from ..models.trained import RESUME_PREFIX
from ..support.errors import InputError, spell
from ..support.progress import Bar, progress_bar
from . import distributed
from .batch import Batch
from .data import TrainingData, step_seed
from .method import Method, Stage
from .recipe import Recipe

Row = dict[str, Any]  # of the log: one epoch

_CUDA_STEPS_PER_CHECK = 50  # reading the loss makes the host wait for the GPU


class _Objective(nn.Module):
    """The loss as one module, so that DistributedDataParallel sees one forward pass however many it takes."""

    def __init__(self, network: Network, method: Method, stage: Stage) -> None:
        super().__init__()
        self.network, self.state, self.loss = network, method.state, stage.loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.network, batch)


@contextmanager
def _accelerated(trunk: nn.Module, device: torch.device, half: torch.dtype | None, compiled: bool) -> Iterator[None]:
    """Only the trunk is compiled and runs in half precision. Heads and losses stay in float32."""
    forward = torch.compile(trunk.forward) if compiled else trunk.forward

    def accelerated(images: Tensor) -> Tensor:
        with torch.autocast(device.type, half, enabled=half is not None):
            return forward(images).float()

    searching = torch.backends.cudnn.benchmark
    vars(trunk)["forward"], torch.backends.cudnn.benchmark = accelerated, True
    try:
        yield
    finally:
        del trunk.forward
        torch.backends.cudnn.benchmark = searching


def _lay_out(network: Network, layout: torch.memory_format) -> torch.memory_format:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.clone(memory_format=layout)
    return layout


@torch.no_grad()
def _choose_layout(network: Network, sample: Tensor) -> torch.memory_format:
    """Channels-last is faster, but a model that calls `view` on its feature maps cannot take it."""
    layout = _lay_out(network, torch.channels_last)
    try:
        network.eval().features(sample.contiguous(memory_format=layout))
    except RuntimeError:
        return _lay_out(network, torch.contiguous_format)
    return layout


@torch.no_grad()
def apply_lars(parameters: list[nn.Parameter], trust: float, weight_decay: float) -> None:
    """Add weight decay, and scale each tensor's gradient to `trust` times the tensor's size (You et al.)."""
    for parameter in parameters:
        if parameter.grad is not None:
            size, step = parameter.norm(), parameter.grad.norm()
            scale = torch.where((size > 0) & (step > 0), trust * size / (step + weight_decay * size + 1e-8), 1)
            parameter.grad.add_(parameter, alpha=weight_decay).mul_(scale)


class Trainer:
    """Runs a method's stages from wherever `log` ends. Every draw is keyed by the epoch, so resuming is exact."""

    def __init__(
        self, network: Network, method: Method, recipe: Recipe, data: TrainingData, half: torch.dtype | None
    ) -> None:
        self.network, self.method, self.data, self.half = network, method, data, half
        self.device = data.labels.device
        self.log: list[Row] = []
        self._momentum: dict[str, Tensor] = {}
        self._all = nn.ModuleDict({"network": network, "state": method.state}).to(self.device)
        data.layout = _choose_layout(network, next(data.normalised(data.pixels, 2)))
        if distributed.world_size() > 1 and self.device.type == "cuda":
            distributed.synchronise_batch_norm(self._all)
        self.stages = method.stages(network, recipe)
        self._steps = [data.steps(stage.recipe.batch_size) for stage in self.stages]
        self._scaler = torch.GradScaler(self.device.type, enabled=half == torch.float16)
        self._frozen_by_design = {parameter for parameter in self._all.parameters() if not parameter.requires_grad}

    @property
    def epochs(self) -> int:
        return sum(stage.recipe.epochs for stage in self.stages)

    def tensors(self) -> dict[str, Tensor]:
        """The weights, and until training ends whatever else it takes to go on."""
        others = {f"state.{key}": tensor for key, tensor in self.method.state.state_dict().items()}
        others |= {f"momentum.{key}": tensor for key, tensor in self._momentum.items()}
        resume = {RESUME_PREFIX + key: tensor for key, tensor in others.items()} if len(self.log) < self.epochs else {}
        return dict(self.network.state_dict()) | resume

    def resume(self, tensors: dict[str, Tensor], log: list[Row]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}

        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        if len(log) < self.epochs:
            self.method.state.load_state_dict(part(f"{RESUME_PREFIX}state."))
        self._momentum, self.log = part(f"{RESUME_PREFIX}momentum."), log

    def run(self, after_epoch: Callable[[Row], None], *, compiled: bool, progress: bool) -> None:
        """`after_epoch` gets each new row of the log, and may add to it."""
        cuda = [self.device] if self.device.type == "cuda" else []
        with (
            torch.random.fork_rng(cuda),
            torch.enable_grad(),
            _accelerated(self.network.trunk, self.device, self.half, compiled),
        ):
            for index, stage in enumerate(self.stages):
                done = sum(row["stage"] == stage.name for row in self.log)
                if done < stage.recipe.epochs:
                    steps = self._steps[index]
                    with progress_bar("", steps * stage.recipe.epochs, progress, main=True, done=steps * done) as bar:
                        self._run_stage(index, done, after_epoch, bar)

    def _optimiser(self, stage: Stage, resuming: bool) -> tuple[torch.optim.SGD, dict[str, nn.Parameter]]:
        learning = {parameter for module in stage.trained for parameter in module.parameters()} - self._frozen_by_design
        for parameter in self._all.parameters():
            parameter.requires_grad_(parameter in learning)
        parameters = {name: parameter for name, parameter in self._all.named_parameters() if parameter in learning}
        recipe = stage.recipe
        decay, nesterov = 0 if recipe.lars_trust else recipe.weight_decay, recipe.nesterov and recipe.momentum > 0
        optimiser = torch.optim.SGD(
            parameters.values(), recipe.lr, recipe.momentum, weight_decay=decay, nesterov=nesterov
        )
        for name, velocity in self._momentum.items() if resuming else ():
            optimiser.state[parameters[name]]["momentum_buffer"] = torch.empty_like(parameters[name]).copy_(velocity)
        return optimiser, parameters

    def _set_modes(self, stage: Stage) -> None:
        self._all.eval()
        for module in stage.trained:
            module.train()
        for module in self._all.modules():
            if stage.recipe.freeze_batch_norm and isinstance(module, _BatchNorm):
                module.eval()

    def _run_stage(self, index: int, done: int, after_epoch: Callable[[Row], None], bar: Bar) -> None:
        stage, steps = self.stages[index], self._steps[index]
        recipe, (optimiser, parameters) = stage.recipe, self._optimiser(stage, resuming=done > 0)
        objective: nn.Module = _Objective(self.network, self.method, stage)
        if distributed.world_size() > 1:
            objective = DistributedDataParallel(objective, [self.device] if self.device.type == "cuda" else None)
        check_every = _CUDA_STEPS_PER_CHECK if self.device.type == "cuda" else 1
        outliers_per_image = getattr(self.method, "outliers_per_image", 2)

        for epoch in range(done, recipe.epochs):
            last = f", loss {self.log[-1]['loss']:.3f}" if epoch else ""
            bar.set_description(
                f"{self.method.name} {stage.name}, epoch {epoch + 1} of {recipe.epochs}{last}", refresh=False
            )
            started, total = time.perf_counter(), torch.zeros((), dtype=torch.float64, device=self.device)
            self._set_modes(stage)
            self._seed_dropout(index, epoch)
            for step, batch in enumerate(self.data.epoch(index, epoch, recipe.batch_size, outliers_per_image)):
                rate = optimiser.param_groups[0]["lr"] = recipe.rate((epoch * steps + step) / (recipe.epochs * steps))
                total += self._step(objective, optimiser, recipe, batch)
                if (step + 1) % check_every == 0 or step + 1 == steps:
                    self._require_finite([distributed.mean_over_processes(total)], "loss", stage, epoch, step, rate)
                bar.update()
            self._require_finite(list(self._all.state_dict().values()), "network", stage, epoch, step, rate)
            velocities = {
                name: optimiser.state[parameter].get("momentum_buffer") for name, parameter in parameters.items()
            }
            self._momentum = {name: velocity for name, velocity in velocities.items() if velocity is not None}
            loss = distributed.mean_over_processes(total).item() / steps
            seconds = time.perf_counter() - started
            self.log.append({"stage": stage.name, "epoch": epoch + 1, "loss": loss, "lr": rate, "seconds": seconds})
            self._all.eval()
            stage.finish_epoch()
            after_epoch(self.log[-1])

    def _seed_dropout(self, stage: int, epoch: int) -> None:
        seed = step_seed(self.data.seed, stage, epoch, 1, distributed.rank())
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)

    def _step(self, objective: nn.Module, optimiser: torch.optim.SGD, recipe: Recipe, batch: Batch) -> Tensor:
        loss = objective(batch)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise InputError(f"The loss of {self.method.name} must be one number, as a tensor: take the mean.")
        optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        if recipe.lars_trust:
            self._scaler.unscale_(optimiser)
            apply_lars(optimiser.param_groups[0]["params"], recipe.lars_trust, recipe.weight_decay)
        self._scaler.step(optimiser)
        self._scaler.update()
        return loss.detach()

    def _require_finite(
        self, tensors: list[Tensor], what: str, stage: Stage, epoch: int, step: int, rate: float
    ) -> None:
        if torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            return
        cause = (
            "No weight had moved yet, so look at the starting weights and the method's constants."
            if not self.log and step == 0
            else f"Training has diverged at a learning rate of {rate:.3g}: "
            f"lower {spell('lr')}, or use {spell('warmup', 0.05)}."
        )
        kept = f" The checkpoint of epoch {len(self.log)} is kept." if self.log else ""
        raise InputError(
            f"The {what} is not finite by step {step + 1} of {stage.name} epoch {epoch + 1}. {cause}{kept}"
        )
