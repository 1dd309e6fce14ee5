#!/usr/bin/env bash
# Install from the wheel and from a git URL, outside the checkout, and run with no extras.
set -euo pipefail
python=$1
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$checkout/tests/installed/smoke.py" .
for source in "$checkout"/dist/*.whl "git+file://$checkout"; do
    "$python" -m uv venv -q --clear --python "$python" env
    "$python" -m uv pip install -q --python env "$source"
    env/bin/python smoke.py
done

# A real upgrade, to a release that changes only the lanes. pip leaves the old machine code behind.
product="
import numpy as np
from skrank._core.matrix.block import as_block
from skrank.decomposition._kernels import lanes, sparse
factor = lanes.padded(np.array([[5.0]]))
print(sparse.products(as_block([[3.0]]), factor, factor)[0][0, 0])"
test "$(env/bin/python -c "$product")" = 15.0
git clone -q "$checkout" later
sed -i.old 's/"fmul"/"fsub"/' later/skrank/decomposition/_kernels/lanes.py
sed -i.old 's/^__version__ = "/&1!/' later/skrank/__init__.py
"$python" -m pip --python env/bin/python install -q --upgrade ./later
test "$(env/bin/python -c "$product")" = -17.0
echo "An upgrade replaced the cached kernels."
