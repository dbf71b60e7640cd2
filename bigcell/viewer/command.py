"""`view`."""

import os
import sys
from typing import Any

from bigcell.errors import InputError
from bigcell.settings import PathLike
from bigcell.store.result import Result
from bigcell.store.settings import SelectionSettings


def view(out: PathLike | Result, *, progress: bool = True, **options: Any) -> None:
    """Open a result's image, labels and tracks in napari, and return when its window is closed.

    Options are those of `Result.layers`, which gives the layers for a viewer of your own.
    """
    result, chosen = Result(out), SelectionSettings.of(options)
    try:
        import napari
        from napari.qt import get_qapp  # noqa: F401 (fails if no Qt binding can be loaded)
    except ImportError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f'Viewing needs napari and Qt ({cause}). In the folder of bigcell, run: pip install ".[view]"'
        ) from None
    # Qt would abort the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise InputError(f"There is no screen. Log in with `ssh -X`, or open {result.report_path} on your own machine.")
    from bigcell.store.layers import napari_layers
    from bigcell.store.selection import Selection

    selection = Selection(result, result.run, chosen.frames, chosen.lineages)
    layers = napari_layers(selection)
    viewer = napari.Viewer(title=f"bigcell: {result.path.name}")
    for data, keywords, kind in layers:
        viewer.add_layer(napari.layers.Layer.create(data, keywords, kind))
    viewer.dims.set_point(0, selection.frames.start)
    napari.run()
