"""The speed benchmark: bigcell beside its peers, stage by stage, and against workers and size.

    .venv/bin/python benchmarks/speed.py FOLDER [--parts headline peers ...] [--seed N]
    .venv/bin/python benchmarks/speed.py FOLDER --parts workers --workers 8 16 32 64 --cluster FILE

Writes FOLDER/speed.json and FOLDER/speed.png; a part that is run again replaces its own figures. FOLDER also keeps
the movies and the peers' environments, about 20 GB. All but `workers` with --cluster need Linux and an idle machine.
"""

import argparse
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import peer_speed
import yaml
from measure import AVX2, cpu_name, show, timed_process
from movies import as_tiff, repeated, simulated, voxels
from speed_plots import draw

import bigcell
from bigcell.config import read_config

HERE = Path(__file__).parent
SHAPES = {"dense": (4, 128, 768, 768), "embryo": (4, 160, 960, 960)}
SMALL = (1, 64, 256, 256)
PYTHON_CALL = "import sys, bigcell; bigcell.run(*sys.argv[1:3], workers=1, progress=False)"
PARTS = ("headline", "peers", "stages", "interfaces", "start", "workers", "sizes", "ceiling", "gpu", "projections")
Rows = Iterator[dict[str, object]]


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, results: dict) -> None:
        self.arguments, self.folder, self.results = arguments, arguments.folder, results
        self.out = self.folder / "out"

    def movie(self, workload: str, shape: tuple[int, ...] | None = None) -> Path:
        return simulated(self.folder, workload, shape or SHAPES[workload], self.results["seed"])

    def large(self, workload: str, gvoxel: float) -> Path:
        return repeated(self.movie(workload), math.ceil(gvoxel * 1e9 / math.prod(SHAPES[workload][1:])))

    def run(
        self, movie: Path, *options: object, environment: dict = AVX2, cores: int | None = None
    ) -> dict[str, float]:
        """Disk to disk, start-up included."""
        shutil.rmtree(self.out, ignore_errors=True)
        command = ["-m", "bigcell", "run", movie, self.out, "--quiet", *options]
        return self.rated(movie, timed_process(command, environment, cores=cores))

    def rated(self, movie: Path, cost: dict[str, float]) -> dict[str, float]:
        return {"mvoxel": voxels(movie) / 1e6, **cost, "mvoxel_per_cpu_s": voxels(movie) / 1e6 / cost["cpu_s"]}

    def warm_up(self) -> None:
        """Fills numba's cache, as any earlier run would have."""
        for workload in SHAPES:
            self.run(self.movie(workload, (4, 32, 256, 256)))

    def headline(self) -> Rows:
        """Both sides capped at AVX2, and natively if there is more. The better of two plain runs counts."""
        import torch

        caps = {"AVX2": AVX2} | ({} if torch.backends.cpu.get_cpu_capability() == "AVX2" else {"native": {}})
        for workload in SHAPES:
            baseline = [sys.executable, HERE / "plain_pipeline.py", self.movie(workload).parent]
            for instructions, environment in caps.items():
                before = peer_speed.printed(*baseline, environment=environment)
                cost = self.run(self.large(workload, self.arguments.gvoxel), "--workers", 1, environment=environment)
                plain = max(before, peer_speed.printed(*baseline, environment=environment)) / 1e6
                ratio = cost["mvoxel_per_cpu_s"] / plain
                yield show(workload=workload, instructions=instructions, **cost, plain=plain, ratio=ratio)

    def peers(self) -> Rows:
        ours = self.results["headline"][0]["mvoxel_per_cpu_s"]
        for peer, rate in peer_speed.on_images(self.folder, self.movie("dense")):
            yield show(peer=peer, mvoxel_per_cpu_s=rate and rate / 1e6, ratio=rate and ours / rate * 1e6)
        for cells in (1000, 10_000):
            rates = dict(peer_speed.on_points(self.folder, cells))
            for peer, rate in rates.items():
                yield show(peer=peer, cells=cells, detections_per_cpu_s=rate, ratio=rate and rates["bigcell"] / rate)

    def stages(self) -> Rows:
        for workload, shape in (("dense", SMALL), *SHAPES.items()):
            movie = self.movie(workload, shape)
            shutil.rmtree(self.out, ignore_errors=True)
            printed = subprocess.check_output([sys.executable, HERE / "stages.py", movie, self.out])
            for stage, cost in json.loads(printed).items():
                each = cost["cpu_s"] / voxels(movie) * 1e9
                yield show(workload=workload, mvoxel=voxels(movie) / 1e6, stage=stage, **cost, ns_per_voxel=each)

    def interfaces(self) -> Rows:
        for zarr in (self.movie("dense", SMALL), repeated(self.movie("embryo"), 2)):
            for source, movie in {"zarr": zarr, "TIFF": as_tiff(zarr)}.items():
                yield show(interface="command", source=source, **self.run(movie, "--workers", 1))
                shutil.rmtree(self.out)
                cost = timed_process(["-c", PYTHON_CALL, movie, self.out], AVX2)
                yield show(interface="Python", source=source, **self.rated(movie, cost))

    def start(self) -> Rows:
        """The median of five, with default settings."""
        helps = [timed_process(["-m", "bigcell", "--help"], {})["wall_s"] for _ in range(5)]
        runs = [self.run(self.movie("dense", SMALL), environment={})["wall_s"] for _ in range(5)]
        yield show(help_wall_s=statistics.median(helps), small_run_wall_s=statistics.median(runs))

    def workers(self) -> Rows:
        """Strong scaling keeps the movie; weak scaling gives each worker as much of it. With --cluster, a worker is
        one of the file's CPU jobs, and the wait in the queue counts."""
        counts, frames = self.arguments.workers, self.arguments.frames
        walls: dict[tuple[int, int], float] = {}
        for kind in ("strong", "weak"):
            for count in counts:
                case = count, frames * (max(counts) if kind == "strong" else count)
                movie = repeated(self.movie(self.arguments.workload), case[1])
                if case not in walls and self.arguments.cluster:
                    walls[case] = self.run(movie, "--cluster", self.cluster_file(count), environment={})["wall_s"]
                elif case not in walls:
                    walls[case] = self.run(movie, "--workers", count, cores=count)["wall_s"]
                yield show(scaling=kind, workers=count, mvoxel=voxels(movie) / 1e6, wall_s=walls[case])

    def cluster_file(self, jobs: int) -> Path:
        content, path = read_config(self.arguments.cluster), self.folder / "cluster.yaml"
        path.write_text(yaml.safe_dump(content | {"cpu": content.get("cpu", {}) | {"jobs": jobs}}))
        return path

    def sizes(self) -> Rows:
        """Tenfold steps, start-up included."""
        block, clip = self.movie("dense", (1, 32, 256, 256)), self.movie("dense", (4, 24, 128, 128))
        for tiles in ((3, 2, 2), (10, 3, 4)):
            yield show(growing="voxels", **self.run(repeated(block, 1, tiles), "--workers", 1))
        for frames in (50, 500):
            yield show(growing="frames", frames=frames, **self.run(repeated(clip, frames), "--workers", 1))
        for cells in (20_000, 200_000):
            table = peer_speed.points_table(self.folder, cells, 6)
            shutil.rmtree(self.out)
            yield show(
                growing="cells",
                cells=cells,
                **timed_process(["-m", "bigcell", "track", table, self.out, "--quiet"], {}),
            )

    def ceiling(self) -> Rows:
        yield show(**json.loads(subprocess.check_output([sys.executable, HERE / "ceiling.py"])))

    def gpu(self) -> Rows:
        import torch

        if not torch.cuda.is_available():
            print("There is no GPU here, so nothing is measured on one.", file=sys.stderr)
            return
        paper = peer_speed.printed(sys.executable, HERE / "plain_pipeline.py", "--gpu") / 1e9
        watch = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"]
        for workload in SHAPES:
            movie = self.large(workload, 10 * self.arguments.gvoxel)
            with subprocess.Popen(watch, stdout=subprocess.PIPE) as watching:
                try:
                    cost = self.run(movie, "--device", "cuda", environment={})
                finally:
                    watching.terminate()
                busy = statistics.mean(map(float, watching.communicate()[0].split())) / 100
            rates = {"gvoxel_per_s": cost["mvoxel"] / 1e3 / cost["wall_s"], "paper_network_gvoxel_per_s": paper}
            yield show(workload=workload, device=torch.cuda.get_device_name(), **cost, **rates, utilisation=busy)

    def projections(self) -> Rows:
        """Not measurements: the CPU time of `headline`, shared out. Tracking is one thread of the driver, and so
        sets a floor. GPUs are taken to make the network free, beside 128 cores for the rest, so theirs is a bound."""
        for workload in SHAPES:
            rate = next(row for row in self.results["headline"] if row["workload"] == workload)["mvoxel_per_cpu_s"]
            large = [row for row in self.results["stages"] if row["workload"] == workload and row["mvoxel"] > 100]
            each = {row["stage"]: row["ns_per_voxel"] for row in large}
            serial = sum(each[stage] for stage in ("motion", "link", "mend", "export", "merge", "scheduling"))
            for machine, shared in {
                "16 cores": 1e3 / rate / 16,
                "256 cores": 1e3 / rate / 256,
                "8 GPUs": (1e3 / rate - each["network"]) / 128,
            }.items():
                hours = max(shared, serial) * 1e-9 * 5e11 / 3600
                limit = "the driver" if serial > shared else "the cores"
                yield show(workload=workload, machine=machine, hours_1_tb=hours, hours_10_tb=10 * hours, limit=limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, help="a fresh one for each FOLDER if absent")
    parser.add_argument("--gvoxel", type=float, default=2, help="of the headline's movies")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--frames", type=int, default=7, help="for each worker")
    parser.add_argument("--workload", choices=SHAPES, default="embryo", help="for the part `workers`")
    parser.add_argument("--cluster", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    path = arguments.folder / "speed.json"
    results = json.loads(path.read_text()) if path.exists() else {"seed": random.randrange(10**6)}
    results |= {"cpu": cpu_name(), "version": bigcell.__version__}
    results["seed"] = results["seed"] if arguments.seed is None else arguments.seed
    benchmark = Benchmark(arguments, results)
    benchmark.warm_up()
    for part in arguments.parts:
        results[part] = list(getattr(benchmark, part)())
        path.write_text(json.dumps(results, indent=1))
    draw(results, arguments.folder / "speed.png")


if __name__ == "__main__":
    main()
