"""Makes docs/images/embryo.jpg from a simulated movie.

.venv/bin/python scripts/readme_picture.py
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bigcell
from bigcell.overlay import ORANGE, grey, outlined
from bigcell.report.encoding import COLOURS, colour_of
from bigcell.report.stream import linked_frames
from bigcell.report.tree import Tree

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "embryo.jpg"
SHAPE, LEAVES = (16, 40, 208, 208), 28


def draw(movie: bigcell.Movie, result: bigcell.Result) -> Figure:
    figure = Figure(figsize=(9, 3.1), layout="constrained", facecolor="black")
    section, paths, branches = figure.subplots(1, 3)
    image, plane = movie.read(SHAPE[0] - 1), SHAPE[1] // 4
    section.imshow(outlined(image[plane], (result.labels[-1, plane].compute(), ORANGE), side=300))
    paths.imshow(grey(image.max(axis=0)), "gray", vmax=500)
    tree = Tree()
    for frame in linked_frames(result.cells_path):
        tree.add(frame)
        linked = frame.where(frame["gap"] > 0)
        steps = np.stack([linked["parent_point"], linked["point"]], axis=2) / np.array(movie.voxel_size)[:, None]
        for (_, y, x), colour in zip(steps, colour_of(linked["lineage"]), strict=True):
            paths.plot(x, y, color=COLOURS[colour], linewidth=1, scalex=False, scaley=False)
    drawing = {name: np.array(values) for name, values in tree.drawing().items()}
    for row, mother in enumerate(drawing["mother"]):
        start = (drawing["place"][mother], drawing["last"][mother]) if mother >= 0 else (drawing["place"][row], 0)
        x, t = [start[0], *[drawing["place"][row]] * 2], [start[1], start[1], drawing["last"][row]]
        branches.plot(x, t, color=COLOURS[colour_of(drawing["lineage"][row])], linewidth=1.2)
    branches.set(xlim=(-1, LEAVES - 0.5), ylim=(SHAPE[0] - 1, 0))
    for axes, title in zip(figure.axes, ("Nuclei, in one plane", "Tracks", "Lineages"), strict=True):
        axes.axis("off")
        axes.set_title(title, color="white")
    return figure


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = bigcell.simulate(Path(folder, "embryo"), workload="embryo", shape=SHAPE)
        figure = draw(bigcell.open_movie(path), bigcell.run(path, Path(folder, "out")))
    figure.savefig(PICTURE, dpi=100, pil_kwargs={"quality": 88, "subsampling": 0})


if __name__ == "__main__":
    main()
