import sys

from tfgalve.cli import main

sys.exit(main())
