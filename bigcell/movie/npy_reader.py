"""NumPy's own files. Those that hold Python objects are never loaded, since that would run code."""

import math

import numpy as np

from bigcell.errors import InputError
from bigcell.movie.arrays import RawArray
from bigcell.movie.locations import Location, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import UNKNOWN_AXIS, Stored


def read_npy(location: Location, position: str | None) -> Stored:
    with opening(location, "NumPy file"), location.open("rb") as file:
        pick(location, [""], position)
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
            file
        )
        if dtype.hasobject:
            raise InputError(
                f"{location} holds pickled Python objects, which are not safe to load. Save the masks as TIFF "
                "(in Cellpose, with --save_tif)."
            )
        if fortran:
            raise InputError(f"{location} is in Fortran order. Save numpy.ascontiguousarray of it.")
        offset = file.tell()
        if file.seek(0, 2) < offset + math.prod(shape) * dtype.itemsize:
            raise EOFError("it is cut short")
        return Stored(RawArray.at(location, shape, dtype, offset), UNKNOWN_AXIS * len(shape), "NumPy file")
