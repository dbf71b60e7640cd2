"""BigDataViewer: an XML file that describes views, with their voxels in HDF5 or N5. Its lists are x, y, z."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.arrays import Index, LazyArray, Stack
from bigcell.movie.hdf5_reader import Hdf5Array, open_hdf5
from bigcell.movie.locations import Location, locate, opening
from bigcell.movie.n5_reader import n5_array
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored, scale_and_shift
from bigcell.movie.units import physical_sizes

_VIEW_ATTRIBUTES = ("angle", "illumination", "tile")
_DATASETS = {"bdv.hdf5": "t{0:05d}/s{1:02d}/0/cells", "bdv.n5": "setup{1}/timepoint{0}/s0"}


@dataclass(frozen=True)
class _Parts:
    like: Any
    root: Location
    loader: str
    times: Sequence[int]
    setups: list[int]
    blank: set[Index]  # (time point, setup) of views that are declared missing

    def name(self, index: Index) -> str | None:
        view = self.times[index[0]], self.setups[index[1]]
        return None if view in self.blank else _DATASETS[self.loader].format(*view)

    def __call__(self, index: Index) -> LazyArray | None:
        if (name := self.name(index)) is None:
            return None
        return (
            replace(self.like, name=name)
            if self.loader == "bdv.hdf5"
            else replace(self.like, location=self.root / name)
        )


def read_bdv(location: Location, position: str | None) -> Stored:
    with opening(location, "BigDataViewer XML file"):
        root = ElementTree.fromstring(location.read_bytes())
        if root.tag != "SpimData":
            remedy = "Give it to `bigcell track`" if root.tag == "TrackMate" else "Give the image itself"
            raise InputError(f"{location} holds <{root.tag}>, not the <SpimData> of BigDataViewer. {remedy}.")
        views = _views(root)
        tiles = len({view[0].findtext("attributes/tile") for view in views}) > 1
        names = [_view_name(root, view, views) for view in views]
        index, name = pick(location, names, position, [_id(view[0]) for view in views], tiles)
        setups, times = views[index], _time_points(_find(root, "SequenceDescription/Timepoints"))
        affines = _affines(root, times, [_id(setup) for setup in setups])
        stored = Stored(_stack(location, root, times, setups), "TCZYX", "BigDataViewer", "the BigDataViewer XML")
        stored.channels = [_attribute_name(root, setup, "channel") or setup.findtext("name", "") for setup in setups]
        stored.position = name
        _place(location, stored, setups[0], affines)
        return stored


def _find(element: Element, path: str) -> Element:
    if (found := element.find(path)) is None:
        raise ValueError(f"it has no {path}")
    return found


def _id(setup: Element) -> int:
    return int(setup.findtext("id", ""))


def _views(root: Element) -> list[list[Element]]:
    """Setups that differ only in their channel are the channels of one view."""
    groups = defaultdict(list)
    for setup in root.iterfind("SequenceDescription/ViewSetups/ViewSetup"):
        paths = ("size", "voxelSize/size", *(f"attributes/{name}" for name in _VIEW_ATTRIBUTES))
        groups[tuple(setup.findtext(path) for path in paths)].append(setup)
    views = []
    for setups in groups.values():
        distinct = len({setup.findtext("attributes/channel") for setup in setups}) == len(setups)
        views += [setups] if distinct else [[setup] for setup in setups]
    return views


def _attribute_name(root: Element, setup: Element, attribute: str) -> str:
    """Empty if it is only the attribute's number."""
    number = setup.findtext(f"attributes/{attribute}")
    entries = root.iterfind(f"SequenceDescription/ViewSetups/Attributes[@name='{attribute}']/*")
    name = next((entry.findtext("name", "") for entry in entries if entry.findtext("id") == number), "")
    return "" if name == number else name


def _view_name(root: Element, view: list[Element], views: list[list[Element]]) -> str:
    if len(view) == 1 and (name := view[0].findtext("name")):
        return name
    return " ".join(
        f"{name} {_attribute_name(root, view[0], name) or view[0].findtext(f'attributes/{name}')}"
        for name in _VIEW_ATTRIBUTES
        if len({other[0].findtext(f"attributes/{name}") for other in views}) > 1
    )


def _time_points(element: Element) -> Sequence[int]:
    if element.get("type") == "range":
        return range(int(element.findtext("first", "")), int(element.findtext("last", "")) + 1)
    times = {int(entry.text or "") for entry in element.iterfind("id")}
    for part in filter(str.strip, element.findtext("integerpattern", "").split(",")):  # such as 0-8:2,11
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        times.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return sorted(times)


def _stack(location: Location, root: Element, times: Sequence[int], setups: list[Element]) -> Stack:
    loader = _find(root, "SequenceDescription/ImageLoader")
    kind = loader.get("format", "")
    if kind not in _DATASETS or (kind == "bdv.n5" and not isinstance(location, Path)):
        raise InputError(f"{location} keeps its voxels as {kind!r}. Give those files themselves, or resave as HDF5.")
    named = _find(loader, kind.removeprefix("bdv."))
    data = location.parent / (named.text or "").strip()
    if isinstance(location, Path):
        data = locate(location.parent / root.findtext("BasePath", ".").strip() / (named.text or "").strip())
    if not (data.exists() if isinstance(data, Path) else data.is_file()):
        raise InputError(f"{location} keeps its voxels in {data}, which does not exist. Keep the two together.")
    blank: set[Index] = {_view(view) for view in root.iterfind("SequenceDescription/MissingViews/*")}
    parts = _Parts(None, data, kind, times, [_id(setup) for setup in setups], blank)

    with opening(data, "BigDataViewer data set"), ExitStack() as stack:
        describe = _hdf5_datasets(data, stack) if kind == "bdv.hdf5" else _n5_datasets(Path(str(data)))
        like, faults = None, {}
        for index in np.ndindex(len(times), len(setups)):
            if (name := parts.name(index)) and (array := describe(name)) is None:
                faults[index] = (
                    f"{data} lacks {name}, which {location.name} lists. Restore it, or take it off the list."
                )
            elif name and array:
                like = like or array
                if (array.shape, array.dtype) != (like.shape, like.dtype):
                    raise InputError(
                        f"In {data}, {name} has shape {array.shape} ({array.dtype}), but the first has shape "
                        f"{like.shape} ({like.dtype}). All frames must be alike: fuse them into one bounding box."
                    )
    if like is None:
        raise InputError(f"{data} holds none of the time points that {location.name} lists. Export it again.")
    return Stack.of((len(times), len(setups)), like, replace(parts, like=like), faults)


def _hdf5_datasets(data: Location, stack: ExitStack) -> Callable[[str], LazyArray | None]:
    file = stack.enter_context(open_hdf5(data))

    def describe(name: str) -> LazyArray | None:
        if file.get(name) is None:
            return None
        array, setup = Hdf5Array.of(data, file, name), file.get(name.split("/")[1])
        signed = setup is not None and setup.attrs.get("dataType") in ("int16", b"int16")
        # Java has no unsigned numbers.
        return replace(array, dtype=np.dtype(np.uint16)) if array.dtype.name == "int16" and not signed else array

    return describe


def _n5_datasets(data: Path) -> Callable[[str], LazyArray | None]:
    return lambda name: n5_array(data / name) if (data / name / "attributes.json").is_file() else None


def _view(element: Element) -> Index:
    return int(element.attrib["timepoint"]), int(element.attrib["setup"])


def _affines(root: Element, times: Sequence[int], setups: list[int]) -> NDArray[np.float64]:
    """By channel and frame. A view's last transform is applied first, and one with none lies as the frame before."""
    registrations = {_view(element): element for element in root.iterfind("ViewRegistrations/ViewRegistration")}
    affines = np.tile(np.eye(4), (len(setups), len(times), 1, 1))
    for c, t in np.ndindex(affines.shape[:2]):
        if (element := registrations.get((times[t], setups[c]))) is None:
            affines[c, t] = affines[c, max(t - 1, 0)]
            continue
        rows = [[*(affine.text or "").split(), 0, 0, 0, 1] for affine in element.iterfind("ViewTransform/affine")]
        affines[c, t] = reduce(np.matmul, np.array(rows, np.float64).reshape(-1, 4, 4), np.eye(4))
    return affines[:, :, :3]


def _place(location: Location, stored: Stored, setup: Element, affines: NDArray[np.float64]) -> None:
    """The transforms lead to units of their own, so the voxel size gives them a length."""
    pairs = np.array([scale_and_shift(location, affine) for affine in affines.reshape(-1, 3, 4)])[..., ::-1]
    scales, shifts = pairs[:, 0], pairs[:, 1]
    if not np.allclose(scales, scales[0], rtol=1e-3):
        raise InputError(f"The views of {location} are scaled differently from frame to frame. Fuse them first.")
    stored.offsets = (shifts / scales).reshape(*affines.shape[:2], 3)
    sizes = np.array(setup.findtext("voxelSize/size", "0 0 0").split(), np.float64)[::-1]
    shown = scales[0] / scales[0, 2] * sizes[2]
    if np.ptp(scales[0]) > 0 and not np.allclose(shown, sizes, rtol=1e-2):
        stored.remarks.append("the voxel size follows the transforms, as in BigDataViewer, where <voxelSize> differs")
        sizes = shown
    unit = setup.findtext("voxelSize/unit")
    stored.sizes = physical_sizes({axis: (size, unit) for axis, size in zip("ZYX", sizes, strict=True)})
