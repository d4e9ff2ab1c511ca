"""Help pages: options under headings, and an example at the end."""

import inspect

import click

# An option that is in none of these comes first, as the command's own.
_GROUPS = {
    "Model": "model checkpoint kept-epochs untrained logits classes input-size mean std assume",
    "Images": "image_files dataset ood near far outliers split limit indices image-seed "
    "labels files columns bits image-root data-root download",
    "Fitted scores": "train-dataset train-limit k",
    "Players and masking": "players grid patches shared-players label-map background-label superpixels "
    "baseline background",
    "Sampling": "budget keep",
    "Computing": "device engine memory shard mixed-precision compile",
    "Output": "out compact json verbose help",
}
_EXAMPLE = "Example:"


def _place(option: click.Parameter, flags: set[str]) -> tuple[str, int]:
    """Its heading, and its rank there. Flags such as --k and --ood mean other things in some commands."""
    headings = list(_GROUPS) if flags & {"--dataset", "--data-root"} else ["Output"]
    for heading in headings:
        for rank, name in enumerate(_GROUPS[heading].split()):
            if (name == option.name or f"--{name}" in option.opts) and (name != "k" or "--train-limit" in flags):
                return heading, rank
    return "Options", 0


class GroupedHelp(click.Command):
    """What follows "Example:" in the command's docstring is printed last, as it stands."""

    @property
    def example(self) -> str:
        return inspect.cleandoc((self.help or "").partition(_EXAMPLE)[2])

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(inspect.cleandoc(self.help or "").partition(_EXAMPLE)[0].strip())

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        flags = {flag for option in options for flag in option.opts}
        options.sort(key=lambda option: _place(option, flags)[1])
        for heading in ("Options", *_GROUPS):
            if rows := [one.get_help_record(ctx) for one in options if _place(one, flags)[0] == heading]:
                with formatter.section(heading):
                    formatter.write_dl(list(filter(None, rows)), col_max=28)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.example:
            with formatter.section(_EXAMPLE.rstrip(":")):
                formatter.write("".join(f"  {line}\n" for line in self.example.splitlines()))
