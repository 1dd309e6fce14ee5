import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")
# OpenMP's threads would spin for a core that another test process holds.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

DATA = Path(os.environ.get("SKRANK_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data. Without it a test is skipped, or fails if the data is required."""
    if not DATA.is_dir():
        stop = pytest.fail if os.environ.get("SKRANK_REQUIRE_DATA") else pytest.skip
        stop(f"no real data in {DATA}; set SKRANK_DATA")
    return DATA


@pytest.fixture(scope="session")
def real_counts(data_folder):
    """Load a count set by name, as an AnnData that tests share and must not change."""
    import anndata

    return cache(lambda name: anndata.read_h5ad(data_folder / f"{name}.h5ad"))


def run_python(code, cwd=None, **environment):
    """Return the words that `code` prints in a new process."""
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()
