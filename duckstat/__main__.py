import sys

from duckstat.cli import main

sys.exit(main())
