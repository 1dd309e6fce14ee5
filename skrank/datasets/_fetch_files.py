"""Find a public file on this machine, or download it once."""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from sklearn.datasets import fetch_file, get_data_home

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class PublicFile:
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def locate(file: PublicFile, data_home: Folder, download_if_missing: bool) -> Path:
    """Return a verified copy: from SKRANK_DATA, from the cache, or downloaded into the cache."""
    shared = os.environ.get("SKRANK_DATA")
    if shared and (path := Path(shared).expanduser() / file.name).is_file():
        return _verified(path, file)
    folder = Path(get_data_home(), "skrank") if data_home is None else Path(data_home).expanduser()
    if (folder / file.name).is_file():
        return _verified(folder / file.name, file)
    remedy = f"Put a copy of {file.url} in {folder}, or in the folder that SKRANK_DATA names."
    if not download_if_missing:
        raise FileNotFoundError(f"{file.name} is missing, and downloading is off. {remedy}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return fetch_file(file.url, folder, file.name, file.sha256, n_retries=0)
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()  # It holds the connection open.
        raise OSError(f"Could not download {file.name}: {error}. {remedy}") from error


def _verified(path: Path, file: PublicFile) -> Path:
    if hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
        raise OSError(
            f"{path} is not the published file: its SHA256 checksum differs. Delete it, or "
            f"replace it with an unchanged copy of {file.url}."
        )
    return path
