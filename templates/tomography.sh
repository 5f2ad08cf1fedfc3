#!/bin/sh
# A series of scans with one config's settings: tomography.sh CONFIG DATAFILE...
# The config must use the loader Auto, with its "file" on one line. Each scan gets a copy in jobs/,
# named after it. Set LAUNCHER to, say, "mpirun -n 4 --bind-to none" to use several GPUs. Run again,
# it skips the scans that are finished.
set -eu
config=$1
shift
mkdir -p jobs
taken=//
for file in "$@"; do
    shift
    name=$(basename -- "$file")
    job=jobs/${name%.*}.json
    case $taken in *"//$job//"*)
        echo "error: two data files would both have the job $job" >&2
        exit 2
    esac
    if [ "$(realpath -m -- "$job")" = "$(realpath -- "$config")" ]; then
        echo "error: the job for $file would replace $config" >&2
        exit 2
    fi
    taken=$taken$job//
    quoted=$(realpath -- "$file" | sed 's/[\\"]/\\&/g; s/[\\&|]/\\&/g')
    sed "0,/\"file\":[[:space:]]*\"[^\"]*\"/ s|\"file\":[[:space:]]*\"[^\"]*\"|\"file\": \"$quoted\"|" \
        <"$config" >"$job"
    set -- "$@" "$job"
done
exec ${LAUNCHER:-} ptyforge batch --resume "$@"
