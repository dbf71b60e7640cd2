"""A run taken apart: CPU seconds, wall seconds and peak memory of each stage, as JSON.

    .venv/bin/python benchmarks/stages.py MOVIE OUT

The stages run one at a time on one worker, so that every thread's time falls to the stage that caused it.
"""

import importlib
import json
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

# Where each function is looked up when it is called.
STAGES = {
    "read": ["movie.movie:Movie.read"],
    "diameter": ["pipeline.segmenting:Segmentation._estimate"],
    "survey": ["pipeline.segmenting:survey_frame"],
    "predict": ["segmentation.tasks:predict_block"],
    "network": ["models.integers:_Convolution.__call__", "models.network:Network.packed"],
    "flood": ["segmentation.tasks:flood_block"],
    "merge": ["pipeline.frame:merge_blocks", "segmentation.refine:drop_debris", "pipeline.segmenting:split_cells"],
    "write": ["segmentation.write:FrameWriter.write_finest", "pipeline.segmenting:measure_brightness"],
    "encode": ["store.labels:LabelStore.write_shard"],
    "pyramid": ["segmentation.write:FrameWriter.write_coarse"],
    "scheduling": ["blocks.workers:Workers.run"],
    "blocks": ["blocks.workers:_Once.__call__"],
    "motion": ["tracking.motion:_follow"],
    "link": ["pipeline.linking:_link"],
    "mend": ["repair.mend:Mender._mend_frame"],
    "export": ["pipeline.linking:write_cells", "exports.geff:write_geff"],
    "report": ["report.page:write_report"],
}
# Whatever these call counts as theirs.
WHOLE = ("diameter", "pyramid", "mend", "report")


class Clock:
    def __init__(self) -> None:
        self.stack, self.process = ["start-up"], psutil.Process()
        self.spent = defaultdict(lambda: {"cpu_s": 0.0, "wall_s": 0.0, "peak_gb": 0.0})
        self.last = 0.0, self.process.create_time()
        threading.Thread(target=self.sample, daemon=True).start()

    def sample(self) -> None:
        while True:
            spent = self.spent[self.stack[-1]]
            spent["peak_gb"] = max(spent["peak_gb"], self.process.memory_info().rss / 1e9)
            time.sleep(0.05)

    def book(self) -> None:
        now, spent = (time.process_time(), time.time()), self.spent[self.stack[-1]]
        spent["cpu_s"] += now[0] - self.last[0]
        spent["wall_s"] += now[1] - self.last[1]
        spent["peak_gb"] = max(spent["peak_gb"], self.process.memory_info().rss / 1e9)
        self.last = now

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.book()
        if name == "blocks":  # a block's time belongs to the stage that scheduled it
            name = self.stack[-2]
        self.stack.append(self.stack[-1] if self.stack[-1] in WHOLE else name)
        try:
            yield
        finally:
            self.book()
            self.stack.pop()


def main(movie: str, out: str) -> None:
    clock = Clock()
    import bigcell
    from bigcell.pipeline import sequence

    for name, places in STAGES.items():
        for module, path in (place.split(":") for place in places):
            *classes, attribute = path.split(".")
            owner = importlib.import_module(f"bigcell.{module}")
            owner = getattr(owner, classes[0]) if classes else owner
            setattr(owner, attribute, clock.stage(name)(getattr(owner, attribute)))
    sequence.frames_at_once = lambda *_: 1
    with clock.stage("other"):
        bigcell.segment(movie, out, workers=1, progress=False)
        bigcell.track(out, out, progress=False)
    print(json.dumps({name: clock.spent[name] for name in ("start-up", *STAGES, "other") if name != "blocks"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
