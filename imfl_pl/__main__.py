import sys

from imfl_pl.cli import main

sys.exit(main())
