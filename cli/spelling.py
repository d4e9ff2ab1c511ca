"""Spell the library's settings as the flags of the command that is running."""

import re
import shlex

import click

from interact_ood.detection import SCORES
from interact_ood.support.text import listed

_RENAMED = {
    "count": "--players",
    "images": "--dataset",
    "shared": "--shared-players",
    "size": "--grid",
    "training_images": "--train-dataset",
}
# What a command that lacks the first flag calls the same thing.
_STAND_INS = {"--score": "--reward", "--reward": "--score"}
# train mentions these, but has no flag or --set for them.
_NOT_CONSTANTS = ("classes", "split", "untrained", "score", "reward")


def flags_of(command: click.Command) -> set[str]:
    return {flag for parameter in command.params for flag in parameter.opts}


def as_flag(name: str, value: object) -> str:
    """Return the flag for a setting, given by its name in Python, and followed by `value` if that is not None."""
    flags = flags_of(click.get_current_context().command)
    flag = _RENAMED.get(name, f"--{name.replace('_', '-')}")
    if flag not in flags and _STAND_INS.get(flag) in flags and value in (None, *SCORES):
        flag = _STAND_INS[flag]
    if isinstance(value, dict):
        assignments = [f"{key}={_assigned_text(item)}" for key, item in value.items()]
        return " ".join(f"{flag} {shlex.quote(assignment)}" for assignment in assignments)
    text = ",".join(f"{number:g}" for number in value) if isinstance(value, list) else str(value)
    if "--set" in flags and flag not in flags and name not in _NOT_CONSTANTS:
        return f"--set {name}={'...' if value is None else text}"
    if value is None or value is True:
        return flag
    return f"{flag} {shlex.quote(text)}"


def _assigned_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def foreign_flag_remark(message: str) -> str:
    """Return a sentence that says whose options these are, if a message names some that the running command lacks.

    That happens where a command reads stored work, and the way out is to make that work again.
    """
    context = click.get_current_context()
    group = context.find_root().command
    assert isinstance(group, click.Group)
    own_flags = flags_of(context.command)
    foreign = [flag for flag in dict.fromkeys(re.findall(r"--[a-z][a-z-]*", message)) if flag not in own_flags]
    makers = ["fit", "attribute"] if context.command.name == "check" else ["attribute", "train"]
    for maker in makers:
        flags = [flag for flag in foreign if flag in flags_of(group.commands[maker])]
        if flags:
            are_options = "is an option" if len(flags) == 1 else "are options"
            return f"{listed(flags)} {are_options} of {maker}, not of {context.command.name}."
    return ""
