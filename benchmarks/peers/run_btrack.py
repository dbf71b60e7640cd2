"""btrack on a table of points, with a constant-velocity model and its optimiser. Prints the CPU seconds.

python run_btrack.py POINTS.csv
"""

import sys
import time

import btrack
import numpy as np
import pandas as pd
from btrack.config import TrackerConfig
from btrack.models import HypothesisModel, MotionModel

PIXELS = 6  # per unit of the table; btrack's constants assume pixels
points = pd.read_csv(sys.argv[1])
points[["z", "y", "x"]] *= PIXELS
gain = np.array([[7.5] * 3 + [15] * 3])
motion = MotionModel(
    measurements=3,
    states=6,
    A=np.eye(6) + np.eye(6, k=3),
    H=np.eye(3, 6),
    P=150 * np.diag([0.1] * 3 + [1] * 3),
    G=gain,
    R=20 * np.eye(3),
    accuracy=7.5,
    max_lost=1,
    prob_not_assign=0.3,
)
hypotheses = HypothesisModel(
    hypotheses=["P_FP", "P_init", "P_term", "P_link", "P_branch"],
    lambda_time=5,
    lambda_dist=3,
    lambda_link=30,
    lambda_branch=50,
    eta=1e-10,
    theta_dist=20,
    theta_time=1,
    dist_thresh=5 * PIXELS,
    time_thresh=2,
    apop_thresh=5,
    segmentation_miss_rate=1e-20,
    apoptosis_rate=0.001,
    relax=True,
)
start = time.process_time()
with btrack.BayesianTracker(verbose=False) as tracker:
    tracker.configure(TrackerConfig(motion_model=motion, hypothesis_model=hypotheses))
    tracker.update_method, tracker.max_search_radius = btrack.constants.BayesianUpdates.APPROXIMATE, 5 * PIXELS
    tracker.append(points[["t", "z", "y", "x"]])
    tracker.volume = tuple((points[axis].min() - 100, points[axis].max() + 100) for axis in "xyz")
    tracker.track()
    tracker.optimize()
    assert tracker.tracks
print(time.process_time() - start)
