"""A PLINK 1 file set, whose genotypes stay on disk until some columns are asked for."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skrank._core.extras import import_extra

_MAGIC = b"\x6c\x1b\x01"
_BIM = ("chromosome", "name", "centimorgans", "position", "counted", "other")
_FAM = ("family", "sample", "father", "mother", "sex", "phenotype")


def is_path(X: Any) -> bool:
    if type(X).__name__ == "open_bed":
        raise TypeError("Pass the path of the .bed file as X, and not an open_bed.")
    return isinstance(X, str | PathLike)


class PlinkFile:
    """The files ``.bed``, ``.bim`` and ``.fam``, given the first one's path or their prefix."""

    def __init__(self, path: Any) -> None:
        self._open = import_extra("bed_reader", "plink").open_bed
        prefix = str(Path(path).expanduser()).removesuffix(".bed")
        self.path = Path(f"{prefix}.bed")
        if not self.path.is_file():
            raise FileNotFoundError(
                f"There is no file {self.path}. A path as X names a PLINK 1 .bed file; convert "
                "other genotype files with plink --make-bed, and load tables with pandas."
            )
        self.variants = _read_fields(Path(f"{prefix}.bim"), _BIM)
        self.samples = _read_fields(Path(f"{prefix}.fam"), _FAM)
        self.shape = len(self.samples), len(self.variants)
        self.names = self.variants["name"].to_numpy(dtype=object)
        self.positions = _numbers(self.variants["position"], f"{prefix}.bim")
        self._check_bed()

    def read(self, columns: np.ndarray, dtype: Any = np.int8) -> np.ndarray:
        """Return counts of each variant's first allele. Missing is -127, or NaN for floats."""
        with self._open(self.path, *self.shape, count_A1=True, num_threads=1) as bed:
            return bed.read(np.s_[:, columns], dtype=dtype)

    def phenotypes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that have a phenotype, and those, by PLINK's rules."""
        text = self.samples["phenotype"]
        text = text.mask(text.str.lower().isin(["na", "nan", "."]), "-9")
        values = _numbers(text, self.path.with_suffix(".fam"))
        is_status = np.isin(values, (-9, 0, 1, 2)).all()
        rows = np.flatnonzero(values > 0 if is_status else values != -9)
        if not len(rows):
            raise ValueError(
                f"{self.path.with_suffix('.fam')} has no phenotypes. Pass y, with one value for "
                "each of its lines."
            )
        return rows, values[rows].astype(np.int64) if is_status else values[rows]

    def _check_bed(self) -> None:
        with self.path.open("rb") as file:
            if file.read(3) != _MAGIC:
                raise ValueError(
                    f"{self.path} does not start as a variant-major PLINK 1 .bed file does. Write "
                    "it again with plink --make-bed."
                )
        size, expected = self.path.stat().st_size, 3 + -(-self.shape[0] // 4) * self.shape[1]
        if size != expected:
            raise ValueError(
                f"{self.path} has {size:,} bytes, but {self.shape[0]:,} samples and "
                f"{self.shape[1]:,} variants need {expected:,}. It is truncated, or does not "
                "belong with its .fam and .bim files. Copy or write all three again."
            )


def _read_fields(path: Path, names: tuple[str, ...]) -> pd.DataFrame:
    rule = f"Each line needs six fields, between spaces or tabs: {', '.join(names)}."
    try:
        fields = pd.read_csv(
            path,
            sep=r"\s+",
            header=None,
            dtype=object,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            encoding_errors="replace",
        )
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {str(error).strip()}. {rule}") from None
    if fields.shape[1] < len(names) or (fields[len(names) - 1] == "").any():
        raise ValueError(f"{path} has a short line. {rule}")
    if fields.shape[1] > len(names) and path.suffix == ".bim":  # A .fam may add phenotypes.
        raise ValueError(f"{path} has a line of {fields.shape[1]} fields. {rule}")
    return fields.iloc[:, : len(names)].set_axis(names, axis=1)


def _numbers(text: pd.Series, path: Any) -> np.ndarray:
    values = pd.to_numeric(text, errors="coerce").to_numpy(dtype=np.float64)
    if (is_bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"Record {is_bad.argmax() + 1} of {path} has the {text.name} "
            f"{text.iloc[is_bad.argmax()]!r}, which is no plain number. The file takes no header."
        )
    return values
