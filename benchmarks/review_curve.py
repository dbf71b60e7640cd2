"""Errors left in a real C. elegans lineage against the share of its links that were reviewed.

    python benchmarks/review_curve.py MODELS --plot docs/review-curve.png

The reviewer is the curated truth. It is shown the cells that appear from nowhere, which count as links reviewed, and
then the least confident links. It answers each with the cell's true parent, and the answers go to `bigcell.track` as
corrections. Each embryo is tracked with costs that did not train on it, which are trained into the folder MODELS unless
they are there already.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from measure import show
from tracking_accuracy import FOLDS, model_without, read
from tracking_common import score

import bigcell

SHARES = (0.125, 0.25, 0.5, 1, 2)  # percent of the links, reviewed in all after each round


def review(truth: pd.DataFrame, model: Path, shares: tuple[float, ...], with_starts: bool) -> dict[float, int]:
    """Errors after each round. A round takes the least certain links of the latest result that are not yet answered."""
    points, answered, errors = truth.drop(columns="parent"), truth[:0], {}
    with tempfile.TemporaryDirectory() as folder:
        out, answers = Path(folder, "out"), Path(folder, "answers.csv")
        cells = bigcell.track(points, out, tracker=model, progress=False).cells
        links = (cells["parent"] != -1).sum()
        for share in (0, *shares):
            if share:
                left = cells[~cells["id"].isin(answered["id"]) & (cells["t"] > cells["t"].min())]
                left = left.fillna({"confidence": 0 if with_starts else 1})
                doubtful = left.nsmallest(int(links * share / 100) - len(answered), "confidence")
                answered = pd.concat([answered, truth[truth["id"].isin(doubtful["id"])]])
                answered[["id", "parent"]].assign(action="link").to_csv(answers, index=False)
                cells = bigcell.track(points, out, tracker=model, corrections=answers, progress=False).cells
            scores = score(truth, cells)
            errors[share] = int(scores["wrong_links"] + scores["missed_links"])
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("--embryos", nargs="+", default=["celegans-1", "celegans-2", "celegans-4", "celegans-5"])
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    figure, axes = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
    for embryo in arguments.embryos:
        truth, model = read(embryo), model_without(next(fold for fold in FOLDS if embryo in fold), arguments.models)
        rounds, last = review(truth, model, SHARES, True), SHARES[-1]
        at_once, links_only = (review(truth, model, (last,), starts)[last] for starts in (True, False))
        links = int((truth["parent"] != -1).sum())
        show(embryo=embryo, links=links, errors=rounds, one_round=at_once, one_round_without_starts=links_only)
        left = [100 * count / rounds[0] for count in rounds.values()]
        axes.plot(list(rounds), left, "o-", label=f"{embryo}, {rounds[0]} errors at first", clip_on=False)
    axes.set(xlabel="Links reviewed, least certain first (%)", ylabel="Errors left (%)", ylim=(0, 100))
    axes.legend(frameon=False)
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
