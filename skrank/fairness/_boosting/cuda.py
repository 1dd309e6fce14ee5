"""Find out, before any work, whether a GPU can be used."""

import ctypes
import sys
from importlib import import_module
from typing import Any

import numpy as np
import xgboost

_OLDEST_CUDA, _NEWEST_CUDA, _OLDEST_CUPY = 12, 13, 14
_REMEDY = 'or set device="cpu".'


def array_namespace(device: str) -> Any:
    """Return NumPy, or CuPy if the driver, XGBoost and CuPy can all use a GPU."""
    if device == "cpu":
        return np
    driver = driver_version()
    if driver < _OLDEST_CUDA:
        found = f"its driver has CUDA {driver}" if driver else "none was found"
        raise RuntimeError(
            f'device="cuda" needs an NVIDIA GPU whose driver has CUDA {_OLDEST_CUDA} or later, and '
            f"{found}. Check with nvidia-smi, {_REMEDY}"
        )
    built_for = xgboost.build_info().get("CUDA_VERSION", [None])[0]
    if built_for is None or built_for > driver:
        package = "xgboost-cu12" if driver == 12 else "xgboost"
        raise ImportError(
            f'device="cuda" needs an XGBoost that runs on CUDA {driver}, and this one does not. '
            f"Uninstall it and run pip install {package}, {_REMEDY}"
        )
    # The extra brings CUDA's libraries, which a driver alone does not have.
    install = f'pip install "cupy-cuda{min(driver, _NEWEST_CUDA)}x[ctk]>={_OLDEST_CUPY}"'
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise ImportError(f'device="cuda" needs CuPy. Run {install}, {_REMEDY}') from error
    if int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
        raise ImportError(
            f'device="cuda" needs CuPy {_OLDEST_CUPY} or later, and this is {cupy.__version__}. '
            f"Uninstall it and run {install}, {_REMEDY}"
        )
    return cupy


def driver_version() -> int:
    """Return the major version of CUDA that the driver has, or 0 without a driver or a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    has_failed = driver.cuInit(0) or driver.cuDriverGetVersion(ctypes.byref(version))
    return 0 if has_failed else version.value // 1000
