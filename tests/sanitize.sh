#!/usr/bin/env bash
# Usage: tests/sanitize.sh [CASES]
#
# Builds a copy of the ops with AddressSanitizer and UBSan, and makes CASES random calls (by default 50,000)
# for each instruction set. Run it in the environment that `./build.sh test` has prepared.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p build/sanitized
tar -c --exclude='*.so' cc tf_spline keras_models tests pyproject.toml | tar -x -C build/sanitized
cd build/sanitized

# g++ 12 cannot compile Abseil with the null checks. NDEBUG_SANITIZER keeps Abseil's containers as they are
# in TensorFlow's own binary.
NVCC='' CXXFLAGS="-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
  -fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute -DNDEBUG_SANITIZER \
  -D_GLIBCXX_ASSERTIONS" python cc/build.py

# Fresh memory is filled with NaN, so that reading it shows. oneDNN's allocator would hide the tensors' ends.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024
ASAN_OPTIONS+=:malloc_fill_byte=255:max_malloc_fill_size=100000000
export TF_ENABLE_ONEDNN_OPTS=0 TF_NUM_INTRAOP_THREADS=3
runtimes="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libubsan.so)"
sets=(avx2 baseline)
grep -q avx512bw /proc/cpuinfo && sets+=(avx512)
seed=0
for set in "${sets[@]}"; do
  TF_SPLINE_ISA=$set LD_PRELOAD=$runtimes \
    python -m pytest tests/cc/test_raw_ops.py -s --op-cases "${1:-50000}" --op-seed $((++seed))
done
