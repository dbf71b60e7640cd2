"""The picture of speed.py's figures. A panel stays empty until its part has been run."""

from pathlib import Path

from matplotlib.figure import Figure


def draw(results: dict, path: Path) -> None:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for axes, panel in zip(figure.subplots(2, 2).ravel(), (peers, stages, workers, sizes), strict=True):
        if results.get(panel.__name__):
            panel(axes, results)
    figure.suptitle(f"bigcell {results['version']} on {results['cpu']}")
    figure.savefig(path, dpi=80)


def peers(axes, results: dict) -> None:
    dense, notes = results["headline"][0], {"Cellpose": " (network only)", "StarDist": " (network only)"}
    rates = {row["peer"] + notes.get(row["peer"], ""): row.get("mvoxel_per_cpu_s") for row in results["peers"]}
    rates |= {"bigcell run": dense["mvoxel_per_cpu_s"], "plain pipeline": dense["plain"]}
    names = sorted(filter(rates.get, rates), key=rates.get)
    axes.bar_label(axes.barh(names, [rates[name] for name in names], log=True), fmt=" %.2g")
    axes.set(xlabel="Mvoxel per CPU-second on dense")
    axes.margins(x=0.15)


def stages(axes, results: dict) -> None:
    for offset, workload in ((-0.2, "dense"), (0.2, "embryo")):
        rows = [row for row in results["stages"] if row["workload"] == workload and row["mvoxel"] > 100]
        axes.barh([i + offset for i in range(len(rows))], [row["ns_per_voxel"] for row in rows], 0.4, label=workload)
        axes.set_yticks(range(len(rows)), [row["stage"] for row in rows])
    axes.set(xlabel="CPU nanoseconds per voxel")
    axes.invert_yaxis()
    axes.legend()


def workers(axes, results: dict) -> None:
    for kind in ("strong", "weak"):
        rows = [row for row in results["workers"] if row["scaling"] == kind]
        counts, rates = [row["workers"] for row in rows], [row["mvoxel"] / row["wall_s"] for row in rows]
        axes.plot(counts, [rate / rates[0] for rate in rates], "o-", label=f"{kind} scaling")
    axes.plot(counts, [count / counts[0] for count in counts], ":", color="grey", label="in proportion")
    axes.set(xlabel="workers", ylabel="speed-up", xticks=counts)
    axes.legend()


def sizes(axes, results: dict) -> None:
    pairs = list(zip(results["sizes"][::2], results["sizes"][1::2], strict=True))
    for offset, (name, key) in zip((-0.2, 0.2), {"CPU time": "cpu_s", "peak memory": "peak_gb"}.items(), strict=True):
        bars = axes.bar([i + offset for i in range(len(pairs))], [b[key] / a[key] for a, b in pairs], 0.4, label=name)
        axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(range(len(pairs)), [f"10 x the {small['growing']}" for small, _ in pairs])
    axes.set(ylabel="times as much", ylim=(0, 13))
    axes.legend(ncols=2)
