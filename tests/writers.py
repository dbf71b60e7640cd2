"""A T, C, Z, Y, X movie in each format that can be written here. Each writer takes a folder and returns the source."""

import json
import struct
from functools import partial

import h5py
import imagecodecs
import numpy as np
import tensorstore
import tifffile
import zarr

SIZE = (2.0, 0.5, 0.25)
CHANNELS = ("membrane", "H2B")
SECONDS = 90.0
CHUNKS = (16, 64, 64)


def ome_zarr(folder, movie, size=SIZE, version="0.5", chunks=CHUNKS, shards=None, transforms=(), name="movie.ome.zarr"):
    group = zarr.open_group(folder / name, mode="w", zarr_format=3 if version == "0.5" else 2)
    group.create_array("0", data=movie, chunks=(1, 1, *chunks), shards=shards and (1, 1, *shards))
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    steps = [{"type": "scale", "scale": [SECONDS / 60, 1, *(1000 * n for n in size)]}, *transforms]
    ome = {
        "multiscales": [
            {"version": version, "axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
        ],
        "omero": {"channels": [{"label": name} for name in CHANNELS[: movie.shape[1]]]},
    }
    group.attrs.update({"ome": ome | {"version": version}} if version == "0.5" else ome)
    return folder / name


def n5_dataset(path, voxels, **attributes):
    metadata = {"dimensions": voxels.shape[::-1], "dataType": voxels.dtype.name, "compression": {"type": "gzip"}}
    metadata |= {"blockSize": (1, 1, *CHUNKS)[::-1][: voxels.ndim], **attributes}
    spec = {"driver": "n5", "kvstore": {"driver": "file", "path": str(path)}, "metadata": metadata}
    tensorstore.open(spec, create=True).result().T[...] = voxels


def n5(folder, movie, size=SIZE):
    units = ["um", "um", "um", "", "s"]
    n5_dataset(folder / "movie.n5/raw/s0", movie, axes=list("xyzct"), units=units, resolution=[*size[::-1], 1, SECONDS])
    (folder / "movie.n5/attributes.json").write_text('{"n5": "4.0.0"}')
    return folder / "movie.n5"


def imagej(path, voxels, axes, size=SIZE, **options):
    metadata = {"axes": axes, "spacing": size[0], "unit": "um", "finterval": SECONDS}
    tifffile.imwrite(path, voxels, imagej=True, resolution=(1 / size[2], 1 / size[1]), metadata=metadata, **options)
    return path


def imagej_tiff(folder, movie, size=SIZE, **options):
    return imagej(folder / "movie.tif", movie.swapaxes(1, 2), "TZCYX", size, **options)


def ome_metadata(movie, size=SIZE):
    sizes = {f"PhysicalSize{axis}": n for axis, n in zip("ZYX", size, strict=True)}
    return {"axes": "TCZYX", "TimeIncrement": SECONDS, "Channel": {"Name": CHANNELS[: movie.shape[1]]}, **sizes}


def ome_tiff(folder, movie, size=SIZE, **options):
    path = folder / "movie.ome.tif"
    tifffile.imwrite(path, movie, bigtiff=True, photometric="minisblack", metadata=ome_metadata(movie, size), **options)
    return path


def tiff_per_frame(folder, movie, size=SIZE, **options):
    for t, frame in enumerate(movie):
        imagej(folder / f"t{t + 8}.tif", frame.swapaxes(0, 1), "ZCYX", size, **options)
    return folder


def tiff_per_plane(folder, movie, size=SIZE):
    for t, c, z in np.ndindex(movie.shape[:3]):
        imagej(folder / f"img_t{t:03}_ch{c}_z{z + 1}.tif", movie[t, c, z], "YX", size)
    return folder


def bdv(folder, movie, size=SIZE, loader="hdf5", listed=None, affine=None, attribute="channel", **options):
    """`affine(t)` gives twelve numbers that are applied after the calibration."""
    data = folder / ("movie.h5" if loader == "hdf5" else "movie.n5")
    for t, c in np.ndindex(movie.shape[:2]):
        if loader == "n5":
            n5_dataset(data / f"setup{c}/timepoint{t}/s0", movie[t, c])
            continue
        with h5py.File(data, "a") as file:
            chunks = tuple(map(min, CHUNKS, movie.shape[2:]))
            cells = movie[t, c].view(np.int16)
            file.create_dataset(f"t{t:05}/s{c:02}/0/cells", data=cells, chunks=chunks, compression="gzip", **options)
    z, y, x = size
    setups = "".join(
        f"<ViewSetup><id>{c}</id><name>{CHANNELS[c]}</name><size>{' '.join(map(str, movie.shape[:1:-1]))}</size>"
        f"<voxelSize><unit>µm</unit><size>{x} {y} {z}</size></voxelSize>"
        f"<attributes><{attribute}>{c}</{attribute}></attributes></ViewSetup>"
        for c in range(movie.shape[1])
    )
    transform = '<ViewTransform type="affine"><affine>{}</affine></ViewTransform>'.format
    registrations = "".join(
        f'<ViewRegistration timepoint="{t}" setup="{c}">{transform(affine(t)) if affine else ""}'
        f"{transform(f'1 0 0 0 0 {y / x} 0 0 0 0 {z / x} 0')}</ViewRegistration>"
        for t, c in np.ndindex(movie.shape[:2])
    )
    (folder / "movie.xml").write_text(
        f'<SpimData version="0.2"><BasePath type="relative">.</BasePath><SequenceDescription>'
        f'<ImageLoader format="bdv.{loader}"><{loader} type="relative">{data.name}</{loader}></ImageLoader>'
        f'<ViewSetups>{setups}</ViewSetups><Timepoints type="range"><first>0</first>'
        f"<last>{(listed or len(movie)) - 1}</last></Timepoints></SequenceDescription>"
        f"<ViewRegistrations>{registrations}</ViewRegistrations></SpimData>",
        "utf-8",
    )
    return folder / "movie.xml"


def imaris(folder, movie, size=SIZE):
    def annotate(group, **values):
        group.attrs.update({name: np.frombuffer(str(value).encode(), "S1") for name, value in values.items()})

    shape = dict(zip("ZYX", movie.shape[2:], strict=True))
    with h5py.File(folder / "movie.ims", "w") as file:
        for t, c in np.ndindex(movie.shape[:2]):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            padded = np.pad(movie[t, c], [(0, -n % chunk) for n, chunk in zip(shape.values(), CHUNKS, strict=True)])
            group.create_dataset("Data", data=padded, chunks=CHUNKS, compression="gzip", shuffle=True)
            annotate(group, **{f"ImageSize{axis}": n for axis, n in shape.items()})
            annotate(file.require_group(f"DataSetInfo/Channel {c}"), Name=CHANNELS[c])
        ends = {f"ExtMin{i}": -size[2 - i] / 2 for i in range(3)}
        ends |= {f"ExtMax{i}": (movie.shape[4 - i] - 0.5) * size[2 - i] for i in range(3)}
        annotate(file.create_group("DataSetInfo/Image"), Unit="um", **shape, **ends)
        times = {"TimePoint1": "2024-01-01 10:00:00.000", "TimePoint2": "2024-01-01 10:01:30.000"}
        annotate(file.create_group("DataSetInfo/TimeInfo"), **times)
    return folder / "movie.ims"


def ilastik(folder, movie, size=SIZE):
    with h5py.File(folder / "movie.h5", "w") as file:
        chunks = (1, *map(min, CHUNKS, movie.shape[2:]), 1)
        dataset = file.create_dataset("exported_data", data=np.moveaxis(movie, 1, -1), chunks=chunks)
        dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "tzyxc"]})
        dataset.attrs["element_size_um"] = size
    return folder / "movie.h5"


def lif(folder, movie, size=SIZE):
    stored = np.ascontiguousarray(movie.swapaxes(1, 2))
    strides = dict(zip("TZCYX", stored.strides, strict=True))
    axes = zip((4, 3, 2, 1), "TZYX", np.delete(movie.shape, 1), (SECONDS, *(n * 1e-6 for n in size)), strict=True)
    dimensions = "".join(
        f'<DimensionDescription DimID="{i}" NumberOfElements="{n}" Origin="0" Length="{(n - 1) * step}" '
        f'Unit="{"s" if axis == "T" else "m"}" BytesInc="{strides[axis]}" BitInc="0"/>'
        for i, axis, n, step in axes
    )
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" Max="1" '
        f'Unit="" LUTName="{CHANNELS[c]}" IsLUTInverted="0" BytesInc="{c * strides["C"]}" BitInc="0"/>'
        for c in range(movie.shape[1])
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="Series001"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
        f'</Image></Data><Memory Size="{stored.nbytes}" MemoryBlockID="MemBlock_1"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 34, 0x2A, stored.nbytes, 0x2A, 10) + "MemBlock_1".encode("utf-16-le")
    (folder / "movie.lif").write_bytes(head + block + stored.tobytes())
    return folder / "movie.lif"


def czi(folder, movie, size=SIZE):
    def segment(name, data):
        return struct.pack("<16sqq", name, len(data), len(data)) + data

    distances = "".join(
        f'<Distance Id="{a}"><Value>{n * 1e-6}</Value></Distance>' for a, n in zip("ZYX", size, strict=True)
    )
    channels = "".join(f'<Channel Name="{name}"/>' for name in CHANNELS[: movie.shape[1]])
    xml = (
        f"<ImageDocument><Metadata><Information><Image><Dimensions><Channels>{channels}</Channels><T><Positions>"
        f"<Interval><Increment>{SECONDS}</Increment></Interval></Positions></T></Dimensions></Image></Information>"
        f"<Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    body, entries = bytearray(544) + segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml), []
    for index in np.ndindex(movie.shape[:3]):
        spans = zip("TCZYX", (*index, 0, 0), (1, 1, 1, *movie.shape[3:]), strict=True)
        axes = [struct.pack("<4siifi", axis.encode(), start, n, 0, n) for axis, start, n in spans]
        entries.append(struct.pack("<2siqii6xi", b"DV", 1, len(body), 0, 6, 5) + b"".join(axes[::-1]))
        data = b"\3\1\1" + imagecodecs.zstd_encode(movie[index].reshape(-1, 1).view(np.uint8).T.tobytes())
        body += segment(
            b"ZISRAWSUBBLOCK", (struct.pack("<iiq", 0, 0, len(data)) + entries[-1]).ljust(256, b"\0") + data
        )
    body[:544] = segment(b"ZISRAWFILE", struct.pack("<ii40xiqqiq432x", 1, 0, 0, len(body), 544, 0, 0))
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    (folder / "movie.czi").write_bytes(body + directory)
    return folder / "movie.czi"


WRITERS = {
    "OME-Zarr 0.5": ome_zarr,
    "OME-Zarr 0.5, sharded": partial(ome_zarr, chunks=(16, 32, 32), shards=(32, 128, 128)),
    "OME-Zarr 0.4": partial(ome_zarr, version="0.4"),
    "N5, gzip": n5,
    "ImageJ TIFF": imagej_tiff,
    "ImageJ TIFF, LZW": partial(imagej_tiff, compression="lzw", rowsperstrip=7),
    "OME BigTIFF, tiled, deflate": partial(ome_tiff, tile=(32, 32), compression="zlib", predictor=True),
    "TIFF per frame, deflate": partial(tiff_per_frame, compression="zlib"),
    "TIFF per plane": tiff_per_plane,
    "BigDataViewer HDF5, gzip": bdv,
    "BigDataViewer HDF5, scale-offset and gzip": partial(bdv, scaleoffset=0),
    "BigDataViewer N5": partial(bdv, loader="n5"),
    "Imaris, shuffle and gzip": imaris,
    "ilastik HDF5": ilastik,
    "LIF": lif,
    "CZI, zstd": czi,
}
