# Sourced by the scripts that need packages from conda-forge.

# conda_packages FOLDER [PACKAGE...]: installs them there, unless that has been done.
conda_packages() {
    [[ $(cat "$1/wanted" 2>/dev/null) != "${*:2}" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba, to install from conda-forge: ${*:2}" >&2
        return 1
    fi
    rm -rf "$1"
    local log # for --quiet would hide the reason for a failure too
    if ! log=$(micromamba create --yes --override-channels --channel conda-forge --prefix "$1" "${@:2}" 2>&1); then
        echo "$log" >&2
        return 1
    fi
    echo "${*:2}" >"$1/wanted"
}
