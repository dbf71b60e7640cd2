#!/usr/bin/env bash
# Runs bigcell as a SLURM job that puts itself back in the queue until the run is done:
#
#     sbatch scripts/driver.sbatch MOVIE OUT --cluster cluster.toml
#
# With --cluster this job only hands out blocks, merges and tracks. Without it, ask for a whole node instead.
#SBATCH --job-name=bigcell
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

"${BIGCELL:-bigcell}" run "$@" &
driver=$!
# Shortly before the wall time: end the run tidily, which cancels its workers' jobs, and queue up again.
trap 'kill "$driver"; wait "$driver" || scontrol requeue "$SLURM_JOB_ID"' USR1
wait "$driver"
