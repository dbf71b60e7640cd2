import sys

from bigcell.cli.main import main

sys.exit(main())
