"""Help pages: commands and options under headings, and an example at the end."""

import inspect

import click

_OWN_HEADING = "Options"  # comes first, and takes every option that no other heading names
_NAMES_BY_HEADING = {
    "Model": "detector model checkpoint kept-epochs untrained logits classes prompt input-size mean std assume",
    "Images": "image_files dataset ood near far outliers split limit indices image-seed "
    "labels files columns bits image-root data-root download",
    "Fitted scores": "train-dataset train-limit k",
    "Players and masking": "players grid patches shared-players label-map background-label superpixels "
    "baseline background",
    "Sampling": "budget keep",
    "Computing": "device engine memory shard mixed-precision compile",
    "Output": "out compact fits json verbose help",
}
_ANALYSING = "Analyse the runs that attribute stores"  # also takes every command that no other job names
_COMMANDS_BY_JOB = {
    "Make a detector and use it": "fit check evaluate",
    "Explain a detector's errors": "why cues",
    "See how a model uses the patches of an image": "attribute plot stability",
    _ANALYSING: "compare ood decompose sparsity indices",
    "Train models and test the papers' claims": "train study spectral merge",
}
_EXAMPLE = "Example:"


class GroupedHelp(click.Command):
    """A command whose help groups its options. What follows "Example:" in its docstring is printed last, as it is."""

    @property
    def example(self) -> str:
        _, _, example = (self.help or "").partition(_EXAMPLE)
        return inspect.cleandoc(example)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        description, _, _ = inspect.cleandoc(self.help or "").partition(_EXAMPLE)
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(description.strip())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        for heading, members in _grouped(options).items():
            records = [option.get_help_record(ctx) for option in members]
            if records:
                with formatter.section(heading):
                    formatter.write_dl([record for record in records if record], col_max=28)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if not self.example:
            return
        with formatter.section(_EXAMPLE.removesuffix(":")):
            for line in self.example.splitlines():
                formatter.write(f"  {line}\n")


def _grouped(options: list[click.Option]) -> dict[str, list[click.Option]]:
    """Return a command's options by heading, all in the order in which they are shown."""
    flags = {flag for option in options for flag in option.opts}
    remaining = list(options)
    groups = {}
    for heading, names in _headings_for(flags).items():
        members = []
        for name in names:
            members += [option for option in remaining if name == option.name or f"--{name}" in option.opts]
            remaining = [option for option in remaining if option not in members]
        groups[heading] = members
    return {_OWN_HEADING: remaining} | groups


def _headings_for(flags: set[str]) -> dict[str, list[str]]:
    """Return the headings that suit a command with these flags. In some, --k and --ood mean other things."""
    headings = {heading: names.split() for heading, names in _NAMES_BY_HEADING.items()}
    if "--train-limit" not in flags:
        headings["Fitted scores"].remove("k")
    reads_images = "--dataset" in flags or "--data-root" in flags
    return headings if reads_images else {"Output": headings["Output"]}


class CommandsByJob(click.Group):
    """A group whose help lists its commands under the job that they do."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        names_by_job = {job: names.split() for job, names in _COMMANDS_BY_JOB.items()}
        listed = [name for names in names_by_job.values() for name in names]
        names_by_job[_ANALYSING] += [name for name in self.commands if name not in listed]
        width = max(map(len, self.commands))  # the same under every heading
        for job, names in names_by_job.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(limit=200)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)
