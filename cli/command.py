"""The class of every subcommand, which reads repeated options, and keeps advice to the options that it has."""

from itertools import pairwise
from typing import Any

import click

from interact_ood.support.errors import InputError, brief, is_out_of_memory
from interact_ood.support.text import listed

from .help import GroupedHelp
from .output import echo_warning
from .spelling import flags_of, foreign_flag_remark

# Someone who repeats one of these expects a result for each, so a warning would not do.
_ONE_AT_A_TIME = ("--checkpoint", "--model", "--dataset", "--method", "--outliers", "--labeled", "--unlabeled")
_LESS_MEMORY = ("--players", "--budget", "--batch-size", "--input-size", "--memory", "--limit", "--train-limit")


class Command(GroupedHelp):
    """A command whose repeatable options also take several values at once, as in `--ood svhn textures`.

    It objects if any other option is repeated, where click would keep the last value without a word.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._check_repeats(args)
        takes_arguments = any(isinstance(parameter, click.Argument) for parameter in self.params)
        if not takes_arguments:  # an argument could not be told from one more value
            self._require_a_flag_first(args)
            args = self._with_a_flag_for_each_value(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            remark = foreign_flag_remark(str(error))
            if not remark:
                raise
            raise InputError(f"{error} ({remark})", setting=error.setting) from error
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(f"Out of memory ({brief(error)}). {self._memory_advice()}") from error

    def _memory_advice(self) -> str:
        flags = [flag for flag in _LESS_MEMORY if flag in flags_of(self)]
        if not flags:
            return "Finished work is kept. Use a machine with more memory."
        return f"Finished work is kept. Lower any of {listed(flags)}, or use a machine with more memory."

    def _require_a_flag_first(self, args: list[str]) -> None:
        """Catch a detector that is given as it would be to `check`."""
        if args and not args[0].startswith("-") and "--detector" in flags_of(self):
            raise click.UsageError(f"Say what {args[0]} is: put --detector before it, or --model or --checkpoint.")

    def _check_repeats(self, args: list[str]) -> None:
        words = []
        for argument in args:
            words += argument.split("=", 1) if argument.startswith("--") else [argument]
        for option in self.params:
            if not isinstance(option, click.Option) or option.multiple or option.is_flag:
                continue
            values = [value for word, value in pairwise(words) if word in option.opts]
            if len(set(values)) <= 1:
                continue
            flag = option.opts[0]
            if flag in _ONE_AT_A_TIME:
                raise click.UsageError(
                    f"{flag} is given as {' and '.join(values)}, but takes one: run the command for each."
                )
            echo_warning(f"{flag} is given {len(values)} times, and only the last counts: {values[-1]}.")

    def _with_a_flag_for_each_value(self, args: list[str]) -> list[str]:
        """Turn `--ood svhn textures` into `--ood svhn --ood textures`."""
        repeatable = {flag for parameter in self.params if parameter.multiple for flag in parameter.opts}
        spelt_out: list[str] = []
        open_flag = None
        for argument in args:
            if argument.startswith("-"):
                open_flag = argument if argument in repeatable else None
            elif open_flag is not None and spelt_out[-1] != open_flag:
                spelt_out.append(open_flag)
            spelt_out.append(argument)
        return spelt_out
