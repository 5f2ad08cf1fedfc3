#!/bin/sh
# A series of scans with one config's settings: tomography.sh CONFIG DATAFILE...
# The config must use the loader Auto, with its "file" on one line. Each scan gets a copy in jobs/,
# named after it. Set LAUNCHER to, say, "mpirun -n 4 --bind-to none" to use several GPUs.
set -eu
config=$1
shift
mkdir -p jobs
for file in "$@"; do
    shift
    name=$(basename "$file")
    quoted=$(realpath "$file" | sed 's/[\\"]/\\&/g; s/[\\&|]/\\&/g')
    sed "0,/\"file\":[[:space:]]*\"[^\"]*\"/ s|\"file\":[[:space:]]*\"[^\"]*\"|\"file\": \"$quoted\"|" "$config" \
        >"jobs/${name%.*}.json"
    set -- "$@" "jobs/${name%.*}.json"
done
exec ${LAUNCHER:-} ptyforge batch "$@"
