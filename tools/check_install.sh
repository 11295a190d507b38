#!/bin/sh
# Installs the package into clean environments outside the checkout, and sweeps in each.
# Usage: tools/check_install.sh [sdist] [wheel] [git]     (all three by default)
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --sdist --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }

for route in ${*:-sdist wheel git}; do
    case $route in
        sdist) source=$(echo dist/*.tar.gz) ;;
        wheel) tools/bin/pip wheel -q --no-deps -w dist dist/*.tar.gz && source=$(echo dist/*.whl) ;;
        git) source="git+file://$root" ;;
        *) echo "unknown route $route: choose from sdist, wheel, git" >&2 && exit 2 ;;
    esac
    "${PYTHON:-python3}" -m venv "$route"
    "$route/bin/pip" install -q "$source"
    "$route/bin/python" - "$route" <<'PYTHON'
import sys
from pathlib import Path

import hyperkernels as hk

package = Path(hk.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists() and (package / "_kernels/core.pyi").exists()
regions = hk.sweep(hk.Neuron(hk.hyperbolic(1, 2.4)), (-1, 1, -1, 1))
assert regions.labels[[0, -1]][:, [0, -1]].tolist() == [[0, 2], [1, 3]]
print(f"{sys.argv[1]}: {regions} on {hk.build_info()['simd']}")
PYTHON
done
