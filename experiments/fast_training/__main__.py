"""The command line with faster training: python -m experiments.fast_training study experiments/cpu.toml"""

from interact_ood_cli import main

from . import faster

with faster():
    main()
