"""reference/library.md: every public function and class, from its signature and docstrings."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import interact_ood

from .docstrings import first_sentence, list_item, rendered
from .markdown import WIDTH, code, link, page, table_by_job, wrapped

_JOBS = {
    "load models and images": ("load_model", "load_epochs", "Classifier", "load_dataset", "load_images", "ImageSet"),
    "make and use a detector": ("fit_detector", "load_detector", "Detector", "evaluate", "Score"),
    "explain a detector": ("why", "cues", "open_cues", "Cue"),
    "explain one image": ("explain", "Explanation", "SampledExplanation", "Game", "HarsanyiAttribution"),
    "choose the players": ("Grid", "LabelMap", "Superpixels"),
    "explain many images": ("attribute", "open_run", "Run", "merge"),
    "analyse interactions": ("compare", "compare_ood", "stability", "decompose", "sparsity", "indices"),
    "draw": ("plot", "plot_orders", "plot_coalitions"),
    "run experiments": ("train", "Method", "Batch", "study"),
    "ask when labels help": (
        *("spectral_toy", "spectral_theory", "SpectralGraph"),
        *("spectral_probe", "spectral_connectivity"),
    ),
    "read results": ("Report", "Table", "Estimate", "InputError"),
}
# The library makes the objects of all other classes, so their constructors are not shown.
_BUILT_BY_USERS = ("Cue", "Game", "Grid", "HarsanyiAttribution", "LabelMap", "Score", "SpectralGraph", "Superpixels")
_FOR_TORCH = ("extra_repr",)


def _call(name: str, function: Callable[..., Any]) -> str:
    """Return a signature without annotations, whose spelling changes with the versions of libraries."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))


def _signature_block(call: str) -> str:
    lines = [""]
    for piece in re.split(r"(?<=,) (?=[*a-z])", call):
        if len(lines[-1]) + len(piece) >= WIDTH - 20:  # a block does not wrap when it is rendered
            lines.append("    " + piece)
        else:
            lines[-1] = f"{lines[-1]} {piece}" if lines[-1] else piece
    return "\n".join(["```text", *lines, "```"])


def _members(public_class: type) -> dict[str, Any]:
    """Return the methods and properties that the package defines for a class."""
    members = {}
    for owner in public_class.__mro__:
        if not owner.__module__.startswith("interact_ood"):
            continue
        for name, member in vars(owner).items():
            is_public = not name.startswith("_") and name not in _FOR_TORCH
            if is_public and (inspect.isroutine(member) or isinstance(member, property)):
                members[name] = getattr(public_class, name)
    return members


def _member_item(name: str, member: Any) -> str:
    is_method = inspect.isfunction(member) or inspect.ismethod(member)
    return list_item(code(_call(name, member) if is_method else name), inspect.getdoc(member) or "")


def _see_also(name: str, public: Any) -> str:
    """Return links to the other public names that a docstring mentions."""
    own_names = {name, *dir(public)} if inspect.isclass(public) else {name, *inspect.signature(public).parameters}
    mentioned = dict.fromkeys(re.findall(r"`(\w+)[`.(]", inspect.getdoc(public)))
    links = [
        link(code(other), other) for other in mentioned if other in interact_ood.__all__ and other not in own_names
    ]
    return wrapped(f"See also {', '.join(links)}.") if links else ""


def _section(name: str) -> Iterator[str]:
    public = getattr(interact_ood, name)
    yield f"## {name}"
    if not inspect.isclass(public) or name in _BUILT_BY_USERS:
        yield _signature_block(_call(name, public))
    yield rendered(inspect.getdoc(public))
    members = _members(public) if inspect.isclass(public) else {}
    if members:
        yield "**Methods and properties**"
        yield "\n".join(_member_item(*member) for member in members.items()).rstrip()
    yield _see_also(name, public)


def library_page() -> str:
    jobs = {name: job for job, names in _JOBS.items() for name in names}
    jobs |= {name: "other" for name in interact_ood.__all__ if name not in jobs}
    rows = [
        [job, link(code(name), name), first_sentence(inspect.getdoc(getattr(interact_ood, name)))]
        for name, job in jobs.items()
    ]
    introduction = (
        "This page has every public name of `import interact_ood`. Programs that use only these keep working in later "
        "versions, while the submodules may change."
    )
    sections = [block for name in jobs for block in _section(name)]
    return page("Library", introduction, [table_by_job(["to", "name", "what it is"], rows), *sections])
