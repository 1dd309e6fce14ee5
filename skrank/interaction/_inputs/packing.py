"""Read X once, a tile of columns at a time, into bit planes."""

from dataclasses import dataclass

import numpy as np

from skrank._core.progress import progress
from skrank._core.threads import Threads
from skrank.interaction._counting.bits import TILE
from skrank.interaction._counting.planes import Planes, count_codes, join_tiles, pack_tile
from skrank.interaction._inputs.curves import Curve, category_curve, number_curve
from skrank.interaction._inputs.levels import (
    GENOTYPE,
    Coding,
    as_calls,
    learn_category,
    learn_numbers,
    sorted_present,
)
from skrank.interaction._inputs.source import Source

_COLUMNS_AT_ONCE = 32


@dataclass(frozen=True)
class Packed:
    """X's columns, numbered as they were packed. Those with merged levels keep their `curves`."""

    planes: Planes
    codings: list[Coding]
    curves: dict[int, Curve]

    def curve(self, column: int) -> Curve:
        if column in self.curves:
            return self.curves[column]
        return Curve(self.planes.slots(column).astype(np.float32), self.planes.bits.shape[2] + 1)


def pack(source: Source, order: np.ndarray, n_bins: int, threads: Threads, verbose: bool) -> Packed:
    """Pack the columns in this `order`."""
    codings, curves = [GENOTYPE] * len(order), {}

    def learn(start: int, stop: int, codes: np.ndarray) -> None:
        found = []
        for place, values in enumerate(source.columns(order[start:stop]), start):
            codings[place], curve = learn_column(values, source, order[place], n_bins)
            found.append(codings[place].codes(values))
            if curve is not None:
                curves[place] = curve
        codes[:, start % TILE : start % TILE + len(found)] = np.array(found).T

    def one_tile(start: int) -> Planes:
        columns = order[start : start + TILE]
        codes = np.zeros((source.shape[0], TILE), np.uint8)
        block = source.block(columns) if n_bins >= 3 else None
        if block is not None and as_calls(block, codes[:, : len(columns)]):
            counts = count_codes(codes, 3)
            if counts.sum(dtype=np.int64) == codes.size:
                return pack_tile(codes, counts)
        stop = start + len(columns)
        firsts = range(start, stop, _COLUMNS_AT_ONCE)
        list(threads.map(lambda at: learn(at, min(at + _COLUMNS_AT_ONCE, stop), codes), firsts))
        return pack_tile(codes, count_codes(codes, n_bins))

    starts = range(0, len(order), TILE)
    tiles = list(progress(threads.map(one_tile, starts), "Packing", verbose, len(starts)))
    return Packed(join_tiles(tiles), codings, curves)


def learn_column(
    values: np.ndarray, source: Source, column: int, n_bins: int
) -> tuple[Coding, Curve | None]:
    """Return a column's levels, and its curve if the levels lose anything."""
    if column in source.schema.levels:
        coding = learn_category(values, source.schema, column, n_bins)
        return coding, category_curve(values) if coding.is_merged else None
    ordered = sorted_present(values)
    kind = "duration" if column in source.durations else source.schema.kinds[column]
    coding = learn_numbers(ordered, kind, n_bins)
    return coding, number_curve(values, ordered) if coding.is_merged else None
