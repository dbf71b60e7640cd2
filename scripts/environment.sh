# Sourced by the other scripts: makes .venv/ and installs into it, unless it is up to date.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# install NAME TARGET: the stamp NAME records what the environment was last built from.
install() {
    local stamp=$venv/installed-$1 wanted
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    echo "Installing bigcell into $venv (once; this takes a few minutes)" >&2
    [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --constraint "$root/constraints.txt" --editable "$2" >&2
    echo "$wanted" >"$stamp"
}
