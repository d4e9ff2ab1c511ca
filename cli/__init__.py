"""The `interact-ood` command. Each subcommand parses, calls the library and prints.

The library is imported inside the commands, so that --help is quick and reading a run needs no torch.
"""

import atexit
import gc
import os

import click

from interact_ood import __version__

from . import analyses
from .attribute import attribute, merge
from .cues import cues
from .detection import evaluate
from .detectors import check, fit
from .errors import PlainErrors
from .plot import plot
from .spectral import spectral
from .study import study
from .training import train
from .why import why


@click.group(
    cls=PlainErrors,
    epilog="Start with: interact-ood attribute --model resnet18",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="interact-ood")
def main() -> None:
    """Find out why an out-of-distribution detector works, and where it fails.

    An image is in-distribution (ID) if it is like those that a model was made for, and out-of-distribution (OOD) if it
    is not. A detector tells the two apart. These commands make detectors, measure them, and explain them by hiding
    patches of an image and watching how the model's output changes.

    Give any command --help to see its options and an example.
    """
    # Huge pages for torch's large CPU tensors, which otherwise spend much of a training step in page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # The libraries make half a million objects that are never garbage. To search them for cycles, again and again while
    # they are imported and once more at the end, takes over a second.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
    atexit.register(gc.freeze)


_ANALYSES = [value for value in vars(analyses).values() if isinstance(value, click.Command)]
for command in (attribute, merge, plot, train, evaluate, fit, check, why, cues, spectral, study, *_ANALYSES):
    main.add_command(command)
