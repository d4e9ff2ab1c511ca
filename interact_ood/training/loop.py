"""The training loop that all methods share."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NotRequired, TypedDict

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

_CUDA_STEPS_PER_CHECK = 50  # reading the loss makes the host wait for the GPU
_STATE_PREFIX = f"{RESUME_PREFIX}state."
_MOMENTUM_PREFIX = f"{RESUME_PREFIX}momentum."


class EpochLog(TypedDict):
    """One row of the log, as a checkpoint stores it."""

    stage: str
    epoch: int  # counted from 1 within the stage
    loss: float
    lr: float  # of the epoch's last step
    seconds: float
    validation_accuracy: NotRequired[float | None]


@dataclass(frozen=True)
class _Position:
    """A step of training. Epochs and steps count from 0."""

    stage: str
    epoch: int
    step: int
    rate: float

    def __str__(self) -> str:
        return f"step {self.step + 1} of {self.stage} epoch {self.epoch + 1}"


class _Objective(nn.Module):
    """The loss as one module, so that DistributedDataParallel sees one forward pass however many it takes."""

    def __init__(self, network: Network, method: Method, stage: Stage) -> None:
        super().__init__()
        self.network = network
        self.state = method.state
        self.loss = stage.loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.network, batch)


def outliers_per_image(method: Method) -> int:
    """Return how many outliers a batch has for each of its images."""
    return getattr(method, "outliers_per_image", 2) if method.needs_outliers else 0


@contextmanager
def _accelerated(trunk: nn.Module, device: torch.device, half: torch.dtype | None, compiled: bool) -> Iterator[None]:
    """Compile the trunk and run it in half precision, as far as asked. Heads and losses stay in float32."""
    forward = torch.compile(trunk.forward) if compiled else trunk.forward

    def accelerated(images: Tensor) -> Tensor:
        with torch.autocast(device.type, half, enabled=half is not None):
            return forward(images).float()

    was_benchmarking = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    vars(trunk)["forward"] = accelerated
    try:
        yield
    finally:
        del trunk.forward
        torch.backends.cudnn.benchmark = was_benchmarking


def _lay_out(network: Network, layout: torch.memory_format) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.clone(memory_format=layout)


@torch.no_grad()
def _choose_layout(network: Network, sample: Tensor) -> torch.memory_format:
    """Put the weights in the fastest memory format that the network can take, and return it."""
    _lay_out(network, torch.channels_last)
    try:
        network.eval().features(sample.contiguous(memory_format=torch.channels_last))
    except RuntimeError:  # the model calls `view` on its feature maps
        _lay_out(network, torch.contiguous_format)
        return torch.contiguous_format
    return torch.channels_last


@torch.no_grad()
def apply_lars(parameters: list[nn.Parameter], trust: float, weight_decay: float) -> None:
    """Add weight decay, and scale each tensor's gradient to `trust` times the tensor's size (You et al.)."""
    for parameter in parameters:
        if parameter.grad is None:
            continue
        weight_norm = parameter.norm()
        gradient_norm = parameter.grad.norm()
        scale = trust * weight_norm / (gradient_norm + weight_decay * weight_norm + 1e-8)
        scale = torch.where((weight_norm > 0) & (gradient_norm > 0), scale, 1)
        parameter.grad.add_(parameter, alpha=weight_decay).mul_(scale)


def _with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def _under_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


class Trainer:
    """Runs a method's stages from wherever `log` ends. Every draw is keyed by the epoch, so resuming is exact."""

    def __init__(
        self, network: Network, method: Method, recipe: Recipe, data: TrainingData, half: torch.dtype | None
    ) -> None:
        self.network = network
        self.method = method
        self.data = data
        self.half = half
        self.device = data.labels.device
        self.log: list[EpochLog] = []
        self._on_cuda = self.device.type == "cuda"
        self._momentum: dict[str, Tensor] = {}
        self._modules = nn.ModuleDict({"network": network, "state": method.state}).to(self.device)
        data.layout = _choose_layout(network, next(data.normalised(data.pixels, 2)))
        if distributed.world_size() > 1 and self._on_cuda:
            distributed.synchronise_batch_norm(self._modules)
        self.stages = method.stages(network, recipe)
        self._steps = [data.steps(stage.recipe.batch_size) for stage in self.stages]  # in an epoch of each stage
        self._scaler = torch.GradScaler(self.device.type, enabled=half == torch.float16)
        self._frozen_by_design = {parameter for parameter in self._modules.parameters() if not parameter.requires_grad}

    @property
    def epochs(self) -> int:
        return sum(stage.recipe.epochs for stage in self.stages)

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights, and until training ends whatever else it takes to go on."""
        tensors = dict(self.network.state_dict())
        if len(self.log) < self.epochs:
            tensors |= _with_prefix(self.method.state.state_dict(), _STATE_PREFIX)
            tensors |= _with_prefix(self._momentum, _MOMENTUM_PREFIX)
        return tensors

    def resume(self, tensors: dict[str, Tensor], log: list[EpochLog]) -> None:
        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        if len(log) < self.epochs:
            self.method.state.load_state_dict(_under_prefix(tensors, _STATE_PREFIX))
        self._momentum = _under_prefix(tensors, _MOMENTUM_PREFIX)
        self.log = log

    def run(self, after_epoch: Callable[[EpochLog], None], *, compiled: bool, progress: bool) -> None:
        """Train to the end. `after_epoch` gets each new row of the log, and may add to it."""
        with (
            torch.random.fork_rng([self.device] if self._on_cuda else []),
            torch.enable_grad(),
            _accelerated(self.network.trunk, self.device, self.half, compiled),
        ):
            for index, stage in enumerate(self.stages):
                done = sum(row["stage"] == stage.name for row in self.log)
                if done < stage.recipe.epochs:
                    steps = self._steps[index]
                    with progress_bar("", steps * stage.recipe.epochs, progress, main=True, done=steps * done) as bar:
                        self._run_stage(index, done, after_epoch, bar)

    def _run_stage(self, index: int, done: int, after_epoch: Callable[[EpochLog], None], bar: Bar) -> None:
        """Train the epochs of a stage that follow the first `done`."""
        stage = self.stages[index]
        parameters = self._unfreeze_only(stage)
        optimiser = _sgd(parameters.values(), stage.recipe)
        if done:
            self._restore_momentum(optimiser, parameters)
        objective: nn.Module = _Objective(self.network, self.method, stage)
        if distributed.world_size() > 1:
            objective = DistributedDataParallel(objective, [self.device] if self._on_cuda else None)

        for epoch in range(done, stage.recipe.epochs):
            title = f"{self.method.name} {stage.name}, epoch {epoch + 1} of {stage.recipe.epochs}"
            if epoch:
                title += f", loss {self.log[-1]['loss']:.3f}"
            bar.set_description(title, refresh=False)
            row = self._run_epoch(index, epoch, objective, optimiser, bar)
            self._keep_momentum(optimiser, parameters)
            self.log.append(row)
            self._modules.eval()
            stage.finish_epoch()
            after_epoch(row)

    def _run_epoch(
        self, index: int, epoch: int, objective: nn.Module, optimiser: torch.optim.SGD, bar: Bar
    ) -> EpochLog:
        stage = self.stages[index]
        recipe = stage.recipe
        steps = self._steps[index]
        check_every = _CUDA_STEPS_PER_CHECK if self._on_cuda else 1
        started = time.perf_counter()
        total_loss = torch.zeros((), dtype=torch.float64, device=self.device)
        self._set_modes(stage)
        self._seed_dropout(index, epoch)

        batches = self.data.epoch(index, epoch, recipe.batch_size, outliers_per_image(self.method))
        for step, batch in enumerate(batches):
            rate = recipe.rate((epoch * steps + step) / (recipe.epochs * steps))
            optimiser.param_groups[0]["lr"] = rate
            total_loss += self._step(objective, optimiser, recipe, batch)
            position = _Position(stage.name, epoch, step, rate)
            if (step + 1) % check_every == 0 or step + 1 == steps:
                self._require_finite([distributed.mean_over_processes(total_loss)], "loss", position)
            bar.update()

        self._require_finite(self._modules.state_dict().values(), "network", position)
        loss = distributed.mean_over_processes(total_loss).item() / steps
        return EpochLog(stage=stage.name, epoch=epoch + 1, loss=loss, lr=rate, seconds=time.perf_counter() - started)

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

    def _unfreeze_only(self, stage: Stage) -> dict[str, nn.Parameter]:
        """Let just the parameters that this stage trains take gradients, and return them by name."""
        learning = {parameter for module in stage.trained for parameter in module.parameters()}
        learning -= self._frozen_by_design
        for parameter in self._modules.parameters():
            parameter.requires_grad_(parameter in learning)
        return {name: parameter for name, parameter in self._modules.named_parameters() if parameter in learning}

    def _restore_momentum(self, optimiser: torch.optim.SGD, parameters: dict[str, nn.Parameter]) -> None:
        for name, velocity in self._momentum.items():
            parameter = parameters[name]
            # The copy takes the parameter's device and memory format.
            optimiser.state[parameter]["momentum_buffer"] = torch.empty_like(parameter).copy_(velocity)

    def _keep_momentum(self, optimiser: torch.optim.SGD, parameters: dict[str, nn.Parameter]) -> None:
        self._momentum = {}
        for name, parameter in parameters.items():
            velocity = optimiser.state[parameter].get("momentum_buffer")
            if velocity is not None:
                self._momentum[name] = velocity

    def _set_modes(self, stage: Stage) -> None:
        self._modules.eval()
        for module in stage.trained:
            module.train()
        if stage.recipe.freeze_batch_norm:
            for module in self._modules.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()

    def _seed_dropout(self, stage: int, epoch: int) -> None:
        seed = step_seed(self.data.seed, stage, epoch, 1, distributed.rank())
        torch.default_generator.manual_seed(seed)
        if self._on_cuda:
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)

    def _require_finite(self, tensors: Iterable[Tensor], what: str, position: _Position) -> None:
        if torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            return
        message = (
            f"The {what} is not finite by step {position.step + 1} of {position.stage} epoch {position.epoch + 1}."
        )
        if not self.log and position.step == 0:
            message += " No weight had changed yet, so look at the starting weights and the method's constants."
        else:
            message += (
                f" Training has diverged at a learning rate of {position.rate:.3g}: "
                f"lower {spell('lr')}, or use {spell('warmup', 0.05)}."
            )
        if self.log:
            message += f" The checkpoint of epoch {len(self.log)} is kept."
        raise InputError(message)


def _sgd(parameters: Iterable[nn.Parameter], recipe: Recipe) -> torch.optim.SGD:
    weight_decay = 0 if recipe.lars_trust else recipe.weight_decay  # `apply_lars` adds the decay itself
    nesterov = recipe.nesterov and recipe.momentum > 0
    return torch.optim.SGD(parameters, recipe.lr, recipe.momentum, weight_decay=weight_decay, nesterov=nesterov)
