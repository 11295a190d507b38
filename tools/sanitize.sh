#!/bin/sh
# Runs the kernel tests under AddressSanitizer and UBSan, on a build of their own. Needs GCC.
# That build puts guards between the pieces of scratch: see _kernels/base/memory.pxi.
set -eu
cd "$(dirname "$0")/.."
python="$PWD/.venv/bin/python"
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

cp -r pyproject.toml setup.py MANIFEST.in README.md src "$build"
# Instrumented, the optimised and fully inlined kernels would be very slow to compile.
sed -i 's/"-O3"/"-O1"/; /always_inline/d' "$build/setup.py"
flags="-fsanitize=address,undefined -fno-sanitize-recover=all"
CXXFLAGS="$flags" LDFLAGS="$flags" \
    "$python" -m pip install -q --no-deps --target "$build/site" "$build"

# These would repeat the same paths for a long time.
skipped='not the_defaults_train and not _learn and not most_ and (not auto_equals_dense or hyperbolic)'
# These hold to half a second, which instrumented code cannot.
timed=ctrl_c

# Python itself is not instrumented: the runtimes must load first, and its own leaks are not ours.
PYTHONPATH="$build/site" PYTHONMALLOC=malloc \
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    "$python" -m pytest -q --capture=sys tests/algebras tests/activations tests/networks \
    tests/boundaries tests/test_odd_inputs.py tests/test_torch_layers.py \
    -k "$skipped and not $timed" "$@"
