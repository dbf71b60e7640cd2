#!/usr/bin/env bash
# A run through a real one-node SLURM, whose worker jobs and driver job all reach their wall time midway.
#
#     sudo benchmarks/slurm_drill.sh FOLDER [PYTHON]
#
# Needs Debian's slurm-wlm, munge and iproute2. All runs in a network namespace that has only loopback.
set -euo pipefail
[[ ${IN_NAMESPACE:-} ]] || IN_NAMESPACE=1 exec unshare --net --uts "$0" "$@"
root=$(cd "$(dirname "$0")/.." && pwd)
python=${2:-$root/.venv/bin/python}
mkdir -p "$1" && cd "$1"
ip link set lo up && hostname localhost
# Without some address besides 127.0.0.1, getaddrinfo as SLURM calls it finds none at all.
ip address add 127.0.0.2/8 dev lo

slurm=$(mktemp -d) && chmod 755 "$slurm"
export SLURM_CONF=$slurm/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=drill
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$slurm/munge.socket
StateSaveLocation=$slurm/state
SlurmdSpoolDir=$slurm/spool
SlurmctldPidFile=$slurm/slurmctld.pid
SlurmdPidFile=$slurm/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
echo 'CgroupPlugin=cgroup/v1' >"$slurm/cgroup.conf"
(umask 077 && head -c 1024 /dev/urandom >"$slurm/munge.key")
daemons=()
trap 'scancel --me || true; sleep 2; kill "${daemons[@]}"; wait; rm -rf "$slurm"' EXIT
munged --foreground --force --socket "$slurm/munge.socket" --key-file "$slurm/munge.key" \
    --pid-file "$slurm/munged.pid" --seed-file "$slurm/munge.seed" &>munged.log & daemons+=($!)
sleep 1
slurmctld -D &>slurmctld.log & daemons+=($!)
slurmd -D &>slurmd.log & daemons+=($!)
timeout 60 bash -c 'until sinfo -h -o %T 2>/dev/null | grep -qx idle; do sleep 1; done'

movie=$(PYTHONPATH=$root/benchmarks:${PYTHONPATH:-} "$python" -c "
import pathlib, movies
print(movies.repeated(movies.simulated(pathlib.Path.cwd(), 'dense', (4, 32, 256, 256), 1), ${FRAMES:-160}))")
cat >cluster.toml <<CONF
system = "slurm"
host = "127.0.0.1"
jobs = 1
cores = 1
memory = "3GB"
walltime = "00:01:00"
CONF
printf '#!/bin/sh\nexec %q -m bigcell "$@"\n' "$python" >bigcell && chmod +x bigcell
rm -rf out
job=$(BIGCELL=$PWD/bigcell sbatch --parsable --time=3 --signal=B:USR1@60 --output=driver.log \
    "$root/scripts/driver.sbatch" "$movie" out --cluster cluster.toml --quiet)
while [[ $(squeue -h -j "$job" -o %T) ]]; do
    # SLURM holds a requeued job for two minutes.
    [[ $(squeue -h -j "$job" -o %r) == BeginTime ]] && scontrol update JobId="$job" StartTime=now
    sleep 3
done

"$python" "$root/benchmarks/same_result.py" "$movie" out
drivers=$(grep -c 'starts on' out/run.log) workers=$(grep -l 'Registered to' out/workers/*.log | wc -l)
echo "$drivers driver jobs, $workers worker jobs, $(grep -l 'lifetime' out/workers/*.log | wc -l) of them retired"
((drivers > 1 && workers > drivers))
