#!/usr/bin/env bash
# A run with the scheduler and two workers in three network namespaces, as if on three hosts.
#
#     sudo benchmarks/hosts_drill.sh FOLDER [PYTHON]
#
# Needs iproute2. The namespaces reach only each other. A stand-in for sbatch starts each job in the next one,
# so this is the path of --cluster: TLS across hosts, with fresh keys.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${2:-$root/.venv/bin/python}
mkdir -p "$1/queue" && cd "$1"
host=bigcell-$$-host
trap 'for n in 0 1 2; do ip netns delete "$host$n"; done' EXIT
for n in 0 1 2; do ip netns add "$host$n" && ip -n "$host$n" link set lo up; done
ip -n "${host}0" link add lan type bridge
for n in 1 2; do
    ip -n "${host}0" link add "port$n" type veth peer name lan netns "$host$n"
    ip -n "${host}0" link set "port$n" master lan up
done
for n in 0 1 2; do ip -n "$host$n" address add "10.77.0.1$n/24" dev lan && ip -n "$host$n" link set lan up; done

: >queue/ids
cat >queue/sbatch <<SCRIPT
#!/bin/bash
cp "\$1" "$PWD/queue/\$\$.sh"
setsid ip netns exec "$host\$((\$(wc -l <"$PWD/queue/ids") % 2 + 1))" bash "$PWD/queue/\$\$.sh" &>/dev/null &
echo \$! | tee -a "$PWD/queue/ids"
SCRIPT
printf '#!/bin/bash\ncat %q\n' "$PWD/queue/ids" >queue/squeue
printf '#!/bin/bash\nkill -9 -- -"$1"\n' >queue/scancel
chmod +x queue/s*
printf '%s\n' 'system = "slurm"' 'interface = "lan"' 'jobs = 2' 'cores = 1' 'memory = "3GB"' 'walltime = "1h"' >cluster.toml

movie=$(PYTHONPATH=$root/benchmarks:${PYTHONPATH:-} "$python" -c "
import pathlib, movies
print(movies.repeated(movies.simulated(pathlib.Path.cwd(), 'dense', (4, 32, 256, 256), 1), 12))")
rm -rf out
PATH=$PWD/queue:$PATH ip netns exec "${host}0" "$python" -m bigcell run "$movie" out --cluster cluster.toml --quiet
"$python" "$root/benchmarks/same_result.py" "$movie" out
for n in 1 2; do grep -h "Start worker at: *tls://10.77.0.1$n" out/workers/*.log; done
