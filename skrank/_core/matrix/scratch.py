"""Arrays that wait in a temporary folder."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_REMEDY = "Set the environment variable TMPDIR, or Dask's temporary-directory, to a folder"
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a folder that is removed however the work ends, and explain a disk that fills up."""
    dask = sys.modules.get("dask")
    parent = (dask and dask.config.get("temporary-directory", None)) or tempfile.gettempdir()
    folder = None
    try:
        os.makedirs(parent, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="skrank-", dir=parent)).absolute()
        yield folder
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            error.errno,
            f"There is no room left in {parent} for skrank's scratch files, which take about a "
            f"third of the size of sparse counts. Free some. Or: {_REMEDY} on a larger disk.",
        ) from error
    finally:
        if folder is not None:
            with suppress(OSError):  # Under a new name, no task that still runs can add a file.
                folder = folder.rename(f"{folder}-done")
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class StoredArray:
    """A vector in a file. A slice of it is read into memory."""

    path: str
    offset: int
    dtype: np.dtype
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.length)
        values = np.empty(stop - start, self.dtype)
        with open(self.path, "rb") as file:
            file.seek(self.offset + start * values.itemsize)
            if file.readinto(values.data) != values.nbytes:
                raise OSError(f"The scratch file {self.path} was cut short. Run this again.")
        return values


def store(folder: Path | None, *arrays: np.ndarray) -> list[np.ndarray] | list[StoredArray]:
    """Write vectors to a new file in `folder` or, without one, leave them in memory."""
    if folder is None:
        return list(arrays)
    if not folder.is_dir():
        raise FileNotFoundError(
            f"A worker cannot see the scratch folder {folder}. {_REMEDY} that the client and all "
            "workers share."
        )
    handle, path = tempfile.mkstemp(dir=folder)  # A task that runs twice gets two files.
    stored = []
    with open(handle, "wb") as file:
        for array in arrays:
            stored.append(StoredArray(path, file.tell(), array.dtype, len(array)))
            file.write(np.ascontiguousarray(array).data)
    return stored
