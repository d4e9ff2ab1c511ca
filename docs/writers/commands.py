"""reference/commands.md: each command's help, with the options that many commands share said once."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import click
from interact_ood_cli import main

from .docstrings import first_sentence, prose
from .markdown import bullet, code, escaped, link, page, table_by_job

_PROGRAM = "interact-ood"
_SHARED_FROM = 3  # commands
_OWN_HEADING = "Options"  # in the help, of the options that have no subject in common


@dataclass(frozen=True)
class Option:
    """An option as one command has it. Two are equal if they say the same, whatever number of values they take."""

    flag: str
    form: str
    text: str
    heading: str
    takes_several: bool = field(compare=False)

    def label(self) -> str:
        return code(f"{self.flag} ..." if self.takes_several else self.flag)

    def list_item(self, with_dots: bool) -> str:
        form = f"{self.form} ..." if with_dots else self.form
        return bullet(f"{code(form)}: {self.text}")


def _main_context() -> click.Context:
    return click.Context(main, info_name=_PROGRAM, **main.context_settings)


def command_contexts(parent: click.Context | None = None) -> Iterator[click.Context]:
    """Yield a context for each command, also for those in a group."""
    parent = parent or _main_context()
    for name, command in parent.command.commands.items():
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from command_contexts(context)
        else:
            yield context


def _headings(context: click.Context) -> dict[str, str]:
    """Return the heading under which the help shows each flag or command, in the order of the help."""
    headings = {}
    for heading, body in re.findall(r"^(\w.*):\n((?:  .*\n?)+)", context.get_help(), re.MULTILINE):
        for name in re.findall(r"^  (?:-\w, )?([\w-]+)", body, re.MULTILINE):
            headings[name] = heading
    return headings


def _form(option: click.Option, context: click.Context) -> str:
    flags = " / ".join([", ".join(sorted(option.opts, key=lambda flag: flag.startswith("--"))), *option.secondary_opts])
    if option.is_flag:
        return flags
    value = option.make_metavar(context).removesuffix(" RANGE").removesuffix(" ...").strip("[]")
    return f"{flags} {value}"


def _text(option: click.Option) -> str:
    text, _, default = (option.help or "").partition("[default: ")
    sentences = [escaped(text.strip())]
    if isinstance(option.type, click.IntRange) and option.type.max is not None:
        sentences.append(f"From {option.type.min} to {option.type.max}.")
    if option.required:
        sentences.append("**Required.**")
    elif default:
        sentences.append(f"Default: {escaped(default.removesuffix(']'))}.")
    elif option.secondary_opts:
        flags = option.opts if option.default is True else option.secondary_opts
        sentences.append(f"Default: {code(flags[0])}.")
    elif option.show_default and option.default is not None:
        values = option.default if isinstance(option.default, list | tuple) else [option.default]
        sentences.append(f"Default: {', '.join(map(code, values))}.")
    return " ".join(sentences).strip()


def _options(context: click.Context) -> list[Option]:
    by_flag = {flag: option for option in context.command.params for flag in option.opts}
    options = []
    for flag, heading in _headings(context).items():
        if flag in by_flag:
            option = by_flag[flag]
            options.append(Option(flag, _form(option, context), _text(option), heading, option.multiple))
    return options


def _shared(options_by_command: list[list[Option]]) -> list[Option]:
    """Return the options that several commands have alike. Of each flag, only its commonest meaning counts."""
    counts = Counter(option for options in options_by_command for option in options)
    commonest: dict[str, Option] = {}
    for option, count in counts.most_common():
        if count >= _SHARED_FROM and option.heading != _OWN_HEADING:
            commonest.setdefault(option.flag, option)
    shared = set(commonest.values())
    # They keep the order of the command that has most of them.
    fullest_first = sorted(options_by_command, key=lambda options: len(shared.intersection(options)), reverse=True)
    return list(dict.fromkeys(option for options in fullest_first for option in options if option in shared))


def _by_heading(options: list[Option]) -> dict[str, list[Option]]:
    groups = defaultdict(list)
    for option in options:
        groups[option.heading].append(option)
    return groups


def _description(context: click.Context) -> str:
    return inspect.cleandoc(context.command.help).partition("Example:")[0].strip()


def _command_section(context: click.Context, options: list[Option], shared: list[Option]) -> Iterator[str]:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}"
    yield prose(_description(context))
    yield f"Usage: {code(usage)}. For example:"
    yield f"```sh\n{command.example}\n```"
    yield "\n".join(option.list_item(option.takes_several) for option in options if option not in shared)
    groups = _by_heading([option for option in options if option in shared])
    if groups:
        yield "It also takes these shared options:"
        yield "\n".join(
            bullet(f"{link(heading, heading)}: {', '.join(option.label() for option in members)}")
            for heading, members in groups.items()
        )


def _shared_section(shared: list[Option]) -> Iterator[str]:
    yield "## Shared options"
    yield prose(
        "Each command above lists which of these it takes. An option with `...` after it takes several values, as in "
        "`--ood cifar100 svhn`. In a command that also has file arguments, repeat the option for each value instead."
    )
    for heading, members in _by_heading(shared).items():
        yield f"### {heading}"
        yield "\n".join(option.list_item(with_dots=False) for option in members)


def commands_page() -> str:
    contexts = {context.command_path.removeprefix(f"{_PROGRAM} "): context for context in command_contexts()}
    listed = _headings(_main_context())
    jobs = {name: job for first, job in listed.items() for name in contexts if name.split()[0] == first}
    options = {name: _options(contexts[name]) for name in jobs}
    shared = _shared(list(options.values()))

    rows = []
    sections = []
    for name, job in jobs.items():
        context = contexts[name]
        rows.append([job, link(code(name), context.command_path), first_sentence(_description(context))])
        sections += _command_section(context, options[name], shared)
    introduction = (
        f"This page has every command of `{_PROGRAM}`, as `--help` describes it. The options that many commands have "
        "in common are explained once, under [shared options](#shared-options)."
    )
    overview = table_by_job(["job", "command", "what it does"], rows)
    return page("Commands", introduction, [overview, *sections, *_shared_section(shared)])
