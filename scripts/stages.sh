# Sourced by .ci/run and scripts/release-check, each of which is a list of stages.

# run_stages "ALL STAGES" [CHOSEN...]: calls the function stage_NAME for each chosen stage, or for all.
# It stops at the first that fails, and prints the times of those that it has run.
run_stages() {
    local all=$1 name
    shift
    for name in "$@"; do
        if [[ " $all " != *" $name "* ]]; then
            echo "There is no stage \"$name\". The stages are: $all" >&2
            exit 2
        fi
    done
    stage_times=()
    trap print_stage_times EXIT
    for name in ${*:-$all}; do
        echo "== $name"
        running_stage=$name stage_start=$SECONDS
        "stage_$name"
        stage_times+=("$(time_line "$name" $((SECONDS - stage_start)))")
        running_stage=
        echo "== ${stage_times[-1]}"
    done
}

time_line() {
    printf '%-14s %3d min %02d s' "$1" $(($2 / 60)) $(($2 % 60))
}

print_stage_times() {
    if [[ $running_stage ]]; then
        stage_times+=("$(time_line "$running_stage" $((SECONDS - stage_start)))  FAILED")
    fi
    printf '%s\n' "" "${stage_times[@]}" "$(time_line total $SECONDS)"
}

# build_with_tests PRESET FOLDER [CMAKE OPTION...]
build_with_tests() {
    scripts/setup test
    cmake --preset "$1" -B "$2" -DPTYFORGE_TESTS=ON -DPTYFORGE_WERROR=ON \
        -DPTYFORGE_PYTHON="$(scripts/setup --print-python)" "${@:3}"
    cmake --build "$2" --parallel "$(nproc)"
}

# run_tests FOLDER [CTEST OPTION...], with as many side by side as in scripts/test
run_tests() {
    ctest --test-dir "$1" --parallel $(($(nproc) + 1)) --output-on-failure --no-tests=error "${@:2}"
}
