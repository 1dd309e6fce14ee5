import pytest

from skrank._core.extras import import_extra


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        import_extra("not_installed.pyplot", "plot")
