#!/usr/bin/env bash
# `make gpu-check`: builds in place, tests on the GPU, benchmarks, and runs compute-sanitizer.
# It installs nothing. Every stage after the build runs even if another has failed, and the whole
# ends within ten minutes.
#
# Usage: gpu_check.sh PYTHON FOLDER_FOR_LOGS gpu|runner     (runner rehearses it without a GPU)
set -uo pipefail
python=$1 out=$2 target=$3
mkdir -p "$out"
# Unbuffered, so that the log of a stage that runs out of time shows where it stood.
export SEGACIL_CUDA=1 SEGACIL_TEST_TARGET=$target PYTHONUNBUFFERED=1
export HF_HUB_OFFLINE=1
failed=()

# The stages share one deadline. Each has a limit too, so that a hang leaves time for the others.
deadline=570 longest=240

# stage LOG COMMAND...
stage() {
  local log=$1 began=$SECONDS left=$((deadline - SECONDS))
  local limit=$((left < 1 ? 1 : left < longest ? left : longest))
  echo "== $log"
  timeout --verbose --kill-after=5 "$limit" "${@:2}" 2>&1 | tee "$out/$log" || failed+=("$log")
  echo "== $log took $((SECONDS - began)) s of at most $limit"
}

pytest=("$python" -m pytest -q -p no:cacheprovider)

stage build.log "$python" setup.py --quiet build_ext --inplace
if ((${#failed[@]} == 0)); then
  stage tests.log "${pytest[@]}" tests/cuda/test_{kernels,head,gpu}.py
  if [[ $target == gpu ]]; then
    stage benchmark.md "$python" -m benchmarks.gpu.table
    # Without torch's cache each tensor is its own allocation, so memcheck knows where it ends.
    # Libraries probe the driver with calls that may fail; the kernels' own calls raise if they do.
    for tool in memcheck racecheck synccheck; do
      stage "$tool.log" env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
        compute-sanitizer --tool "$tool" --kernel-name kns=segacil --error-exitcode 1 \
        --report-api-errors no "${pytest[@]}" tests/cuda/test_kernels.py -k "not large"
    done
  else
    stage benchmark.md "$python" -m benchmarks.gpu.table --rehearse
    echo "A rehearsal: nothing ran on a GPU, and compute-sanitizer was left out."
  fi
fi

if ((${#failed[@]})); then
  echo "FAILED: see ${failed[*]} in $out"
  exit 1
fi
echo "Passed. The logs are in $out."
