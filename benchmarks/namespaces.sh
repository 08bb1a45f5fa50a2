#!/usr/bin/env bash
# Run one SVD with the scheduler and two workers each in a network namespace of its own, and
# compare it with a local run. Needs Linux, root and iproute2.
#
#     benchmarks/namespaces.sh MATRIX [K]
set -euo pipefail
matrix="$(realpath "$1")" k="${2:-100}" work="$(mktemp -d)" net="ritz$$" started=()

clean_up() {
    kill -KILL "${started[@]}" 2>/dev/null || true
    wait 2>/dev/null
    for host in switch 1 2 3 4; do ip netns delete "$net-$host" 2>/dev/null || true; done
    rm -rf "$work"
}
trap clean_up EXIT

ip netns add "$net-switch"
ip -n "$net-switch" link add bridge0 up type bridge
for host in 1 2 3 4; do
    ip netns add "$net-$host"
    ip -n "$net-switch" link add "port$host" up master bridge0 type veth peer eth0 netns "$net-$host"
    ip -n "$net-$host" address add "10.77.0.$host/24" dev eth0
    ip -n "$net-$host" link set eth0 up
    ip -n "$net-$host" link set lo up
done

ip netns exec "$net-1" dask scheduler --host 10.77.0.1 --dashboard-address 127.0.0.1:0 \
    2>"$work/scheduler.log" &
started+=($!)
for host in 2 3; do
    ip netns exec "$net-$host" dask worker tcp://10.77.0.1:8786 --host "10.77.0.$host" \
        --nthreads 1 --no-nanny --dashboard-address 127.0.0.1:0 2>"$work/worker$host.log" &
    started+=($!)
done

printf 'address: tcp://10.77.0.1:8786\nworkers: 2\ntimeout: 60s\n' >"$work/cluster.yaml"
ip netns exec "$net-4" ritz svd "$matrix" -k "$k" -o "$work/far.zarr" --cluster "$work/cluster.yaml"
ritz svd "$matrix" -k "$k" -o "$work/near.zarr" >/dev/null

python - "$work" <<'PYTHON'
import sys

import numpy as np
import ritz

far, near = (ritz.open(f"{sys.argv[1]}/{name}.zarr") for name in ("far", "near"))
differences = [np.abs(np.asarray(a) - np.asarray(b)).max() for a, b in zip(far, near)]
print("largest differences from the local run: u {:.1e}, s {:.1e}, vt {:.1e}".format(*differences))
assert far.report.workers == 2 and np.allclose(far.s, near.s, rtol=1e-7, atol=0)
PYTHON
