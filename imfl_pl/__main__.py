"""`python -m imfl_pl` is the `imfl` command."""

import sys

from imfl_pl.cli import main

sys.exit(main())
