#!/bin/sh
# One job on all of this machine's GPUs, one rank each: workstation.sh CONFIG [OPTIONS]
# RANKS overrides their number. For many separate jobs, write `batch` in place of `run`.
set -eu
ranks=${RANKS:-$(ptyforge devices | grep -c ' free$' || true)}
if [ "$ranks" -le 1 ]; then
    exec ptyforge run "$@"
fi
# Left to itself, mpirun binds each rank to one core. Unbound, the ranks share the cores out.
exec mpirun -n "$ranks" --bind-to none ptyforge run "$@"
