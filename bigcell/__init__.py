"""Instance labels and a lineage tree from 3D+t movies of fluorescent nuclei."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that `bigcell --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
