"""Spell the library's settings as the flags of the command that is running."""

import shlex

import click

_RENAMED = {"count": "--players", "shared": "--shared-players", "training_images": "--train-dataset"}
_NOT_CONSTANTS = ("classes", "split", "untrained")  # train mentions these, but has no flag or --set for them


def as_flag(name: str, value: object) -> str:
    """Return the flag for a setting, given by its name in Python, and followed by `value` if that is not None."""
    flag = _RENAMED.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, dict):
        assignments = [f"{key}={_assigned_text(item)}" for key, item in value.items()]
        return " ".join(f"{flag} {shlex.quote(assignment)}" for assignment in assignments)
    text = ",".join(f"{number:g}" for number in value) if isinstance(value, list) else str(value)
    if _is_constant(name, flag):
        return f"--set {name}={'...' if value is None else text}"
    if value is None or value is True:
        return flag
    return f"{flag} {shlex.quote(text)}"


def _assigned_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_constant(name: str, flag: str) -> bool:
    """Return whether the running command takes a setting through --set, and not through a flag of its own."""
    command = click.get_current_context().command
    flags = {option for parameter in command.params for option in parameter.opts}
    return "--set" in flags and flag not in flags and name not in _NOT_CONSTANTS
