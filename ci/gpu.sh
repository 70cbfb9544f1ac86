#!/usr/bin/env bash
# The checks that need a GPU. They run from the checkout, install nothing and use no network.
# Tests that need netCDF4, Dask or igraph are skipped where those are missing.
#
#   ci/gpu.sh                    all stages
#   ci/gpu.sh tests memcheck     only these; each has a timeout of under eight minutes
#   ci/gpu.sh --list             print the names of the stages
#
# PYTHON is the interpreter, OUT the directory for logs and benchmark results, and JOBS the number
# of test processes.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
output_directory=${OUT:-out/gpu}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

stages=(headline tests slow memcheck racecheck synccheck)
for file in benchmarks/cases/[a-z]*.py; do stages+=("benchmarks-$(basename "$file" .py)"); done

pytest=("$python" -m pytest -q -n "${JOBS:-auto}")

run_with_timeout() { timeout --kill-after 10 440 "$@"; }

# A sanitizer that is missing or does not support the device fails its stage.
run_sanitizer() {
    GPUREC_TEST_UNPOOLED=1 run_with_timeout compute-sanitizer --tool "$1" --error-exitcode 1 \
        --target-processes all "${pytest[@]}" -m "cuda and not slow and not data"
}

# Results are saved after each case, and gpurec's time before the baseline starts.
run_benchmarks() {
    run_with_timeout "$python" -m benchmarks "$@" --backend cuda --timeout 120 \
        --merge --out "$output_directory"
}

run_stage() {
    case $1 in
    headline) run_benchmarks --headline ;;
    tests) run_with_timeout "${pytest[@]}" -m "not emulated and not slow and not data" ;;
    slow) run_with_timeout "${pytest[@]}" -m "cuda and (slow or data)" ;;
    *check) run_sanitizer "$1" ;;
    benchmarks-*) run_benchmarks "${1#*-}." ;;
    esac
}

[ "${1:-}" != --list ] || { printf '%s\n' "${stages[@]}"; exit 0; }
[ $# -gt 0 ] || set -- "${stages[@]}"
for stage; do
    [[ " ${stages[*]} " == *" $stage "* ]] || { echo "The stages are: ${stages[*]}" >&2; exit 2; }
done

mkdir -p "$output_directory"
# Without this check, a GPU that does not work would let the tests pass on the CPU alone.
GPUREC_BACKEND=cuda "$python" -m gpurec info | tee "$output_directory/info.log" || exit 1
failed=()
for stage; do
    echo "=== $stage"
    run_stage "$stage" 2>&1 | tee "$output_directory/$stage.log" || failed+=("$stage")
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed: ${failed[*]}" >&2; exit 1; }
