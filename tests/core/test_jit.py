import shutil
from pathlib import Path

import numpy as np
import pytest

import skrank
from skrank._core.jit import frozen
from tests.conftest import run_python

PRODUCT = """
    import numpy as np
    from skrank._core.matrix.block import as_block
    from skrank.decomposition._kernels import lanes, sparse
    factor = lanes.padded(np.array([[5.0]]))
    result = sparse.products(as_block([[3.0]]), factor, factor)[0][0, 0]
    print(result, len(sparse._products.stats.cache_hits))
"""
RATE = """
    import numpy as np
    from skrank.fairness._transport import hulls, worst_case
    points, wrong = np.array([[0.0], [1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
    result = worst_case.worst_case_loss(points, wrong, np.array([0, 1]), None, [0])[0]
    print(result, len(hulls.trace_hulls.stats.cache_hits))
"""


@pytest.mark.parametrize("dtype", [None, np.float64])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[2:5], np.s_[::-1, ::-2], np.s_[:1], np.s_[:0]])
@pytest.mark.parametrize("order", "CF")
def test_a_frozen_array_has_the_same_values_in_any_layout(order, part, dtype):
    given = np.arange(2100, dtype=np.int32).reshape(7, 300).copy(order)[part]
    found = frozen(given, dtype)
    np.testing.assert_array_equal(found, np.array(given, dtype), strict=True)
    assert found.flags.c_contiguous and not found.flags.writeable and given.flags.writeable


def test_an_upgrade_of_an_intrinsic_or_a_constant_in_another_file_reaches_cached_kernels(tmp_path):
    package = tmp_path / "skrank"
    shutil.copytree(Path(skrank.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    options = {"cwd": tmp_path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python(PRODUCT + RATE, **options) == ["15.0", "0", "0.0", "0"]
    assert run_python(PRODUCT + RATE, **options) == ["15.0", "1", "0.0", "1"]
    for file, old, new in [  # Neither kernel's family imports the other's.
        (package / "decomposition/_kernels/lanes.py", b'"fmul"', b'"fsub"'),
        (package / "fairness/_transport/problem.py", b"= 1e-14", b"= 1e14"),
    ]:
        file.write_bytes(file.read_bytes().replace(old, new))
    assert run_python(PRODUCT + RATE, **options) == ["-17.0", "0", "1.0", "0"]


def test_without_the_jit_everything_imports_and_kernels_say_what_is_wrong():
    code = """
        import skrank
        [getattr(skrank, name) for name in skrank.__all__]
        print(skrank.ranking.jaccard_index("a b".split(), "a c d".split()))
        for estimator in (skrank.SampledNMF(1), skrank.RankCorrSelector()):
            try:
                estimator.fit([[1, 2], [3, 0]], [0, 1])
            except RuntimeError as error:
                print(str(error).split()[0])
    """
    assert run_python(code, NUMBA_DISABLE_JIT="1") == ["0.25", *["NUMBA_DISABLE_JIT"] * 2]


def test_kernels_compile_where_no_folder_can_hold_their_cache():
    code = """
        import tempfile
        def refuse(*args, **options):
            raise PermissionError
        tempfile.TemporaryFile = refuse  # How numba tries a folder. Permissions do not stop root.
        import skrank
        from skrank._core.matrix.normalize import _scale_rows
        result = skrank.LogNormalizer(target_sum=1, base=2).transform([[3]])
        print(result, _scale_rows.stats.cache_path)
    """
    assert run_python(code) == ["[[1.]]", "None"]
