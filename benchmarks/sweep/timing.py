"""Time a family's cases through each interface and at each size, beside their peers."""

import gc
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache, partial
from io import StringIO
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
from matplotlib import pyplot as plt
from numba.core import event

from benchmarks.harness import Table, cpu_seconds, measure
from benchmarks.sweep.names import NAMES

GOAL = 2
LEGEND = (
    "In each table, a cell is the peer's time over ours, for the small / the large input. It is "
    f"bold if under {GOAL}. A peer in italics does other work, and is only a yardstick. A peer "
    "gets the input on which it is fastest, or ours where the output takes the input's form. Both "
    "get the best CPU time of up to five warm runs on one thread. ms is ours through the first "
    "interface, and MB the most memory beyond the large input through any."
)


class Peer(NamedTuple):
    """The fastest of `statements` on any of `interfaces` counts. With none, it gets ours."""

    name: str
    statements: tuple[str, ...]
    interfaces: tuple[str, ...] = ()
    is_yardstick: bool = False  # It does other work, and gives only a scale.


class Case(NamedTuple):
    """A statement, which is also its label. Later ones see what it assigns."""

    statement: str
    peer: Peer
    interfaces: tuple[str, ...] = ()  # By default, all of the family's.


@dataclass(frozen=True)
class Family:
    """``inputs(size, folder)`` gives the variables of each interface, and `data` describes them."""

    title: str
    data: str
    inputs: Callable
    sizes: tuple[int, int]
    interfaces: tuple[str, ...]
    cases: list[tuple]


def timed(statement, variables):
    """Measure a statement, and again if it had to load a module or a kernel."""
    call = partial(exec, compile(statement, "<case>", "exec"), variables)
    for _ in range(2):
        n_modules = len(sys.modules)
        with event.install_recorder("numba:compiler_lock") as loading, redirect_stderr(StringIO()):
            found = measure(call, repeats=5, budget=0.1, clock=cpu_seconds)
        plt.close("all")
        if not loading.buffer and len(sys.modules) == n_modules:
            break
    return found


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def sweep(family):
    """Return a family's table."""
    with TemporaryDirectory() as folder:
        scopes = {
            (interface, size): NAMES | variables
            for size in family.sizes
            for interface, variables in family.inputs(size, folder).items()
        }
        gc.freeze()  # Or collecting before each timing would take longer than most calls.
        time_peer = cache(lambda statement, *where: timed(statement, scopes[where]).seconds)
        rows = [_row(Case(*case), family, scopes, time_peer) for case in family.cases]
        gc.unfreeze()
    small, large = family.sizes
    method = f"{family.data} Small is {small:,}, and large is {large:,}."
    return Table(family.title, method, pd.DataFrame(rows))


def _row(case, family, scopes, time_peer):
    peer, cells, runs = case.peer, dict.fromkeys(family.interfaces, ""), []
    for interface in case.interfaces or family.interfaces:
        runs.append([timed(case.statement, scopes[interface, size]) for size in family.sizes])
        ratios = []
        for size, ours in zip(family.sizes, runs[-1], strict=True):
            theirs = min(
                time_peer(statement, given, size)
                for statement in peer.statements
                for given in peer.interfaces or [interface]
            )
            ratio = theirs / ours.seconds
            is_short = ratio < GOAL and not peer.is_yardstick
            ratios.append(f"**{figure(ratio)}**" if is_short else figure(ratio))
        cells[interface] = " / ".join(ratios)
    return {
        "Call": f"`{case.statement}`",
        "Beside": f"*{peer.name}*" if peer.is_yardstick else peer.name,
        **cells,
        "ms": " / ".join(figure(1000 * each.seconds) for each in runs[0]),
        "MB": round(max(large.extra_mb for _, large in runs)),
    }
