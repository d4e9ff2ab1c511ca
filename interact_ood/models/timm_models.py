"""The models of timm, named timm:NAME."""

from torch import nn

from ..support.errors import InputError, input_error
from .classifier import Classifier
from .imagenet import class_count, download_error, imagenet_classes
from .names import TIMM_PREFIX
from .preprocessing import timm_preprocessing
from .state_dicts import State, load_strictly


def _class_count(network: nn.Module, head: str | None, state: State) -> int | None:
    """Return how many classes the weights have. That is 0 if they lack the network's `head`."""
    n_classes = class_count(network, state)
    head_key = f"{head}.weight"
    lacks_head = head_key in network.state_dict() and not any(key.endswith(head_key) for key in state)
    return 0 if lacks_head else n_classes


def _architecture(name: str) -> str:
    """Return timm's name for timm:NAME, which must be one of its own."""
    try:
        import timm
    except ImportError as error:
        raise InputError(f"{name} needs timm: run `pip install timm`.") from error
    architecture = name.removeprefix(TIMM_PREFIX)
    if ":" in architecture or not timm.is_model(architecture):
        raise input_error(f"timm has no model {architecture!r}.", "Give {model} a name from timm.list_models().")
    return architecture


def timm_network(name: str, n_classes: int) -> nn.Module:
    """Build timm:NAME with random weights."""
    architecture = _architecture(name)
    import timm

    return timm.create_model(architecture, num_classes=n_classes)


def timm_classifier(name: str, state: State | None, source: str, untrained: bool) -> Classifier:
    """Build timm:NAME with the tensors in `state`, or else with timm's pretrained weights unless it is `untrained`."""
    architecture = _architecture(name)
    import timm

    pretrained = state is None and not untrained
    try:
        network = timm.create_model(architecture, pretrained=pretrained)
    except Exception as error:  # the hub client, which timm calls, raises its HTTP library's errors too
        raise download_error(f"of {name}", error) from error
    config = network.pretrained_cfg
    if state is not None:
        n_classes = _class_count(network, config.get("classifier"), state)
        if n_classes not in (None, network.num_classes):
            network = timm.create_model(architecture, num_classes=n_classes)
        load_strictly(network, state, source, name)

    preprocessing = timm_preprocessing(config)
    on_imagenet = network.num_classes == 1000 and not untrained
    assumptions = {}
    if not pretrained:
        assumptions["statistics"] = "those of timm's pretrained weights"
        assumptions["resizing"] = preprocessing.resizing()
        if on_imagenet:
            assumptions["classes"] = "ImageNet's"
    return Classifier(
        network,
        name=name,
        variant=f"timm's {config['architecture']}, {network.num_classes} classes",
        weights=source or config.get("hf_hub_id") or config["url"],
        preprocessing=preprocessing,
        classes=imagenet_classes() if on_imagenet else None,
        assumptions=assumptions,
        imagenet_weights=on_imagenet,
    )
