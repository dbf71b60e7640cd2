import sys

from bigcell.cli.main import program

sys.exit(program())
