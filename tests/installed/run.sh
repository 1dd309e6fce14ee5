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
