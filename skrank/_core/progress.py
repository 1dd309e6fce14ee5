"""Progress bars."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(
    items: Iterable[Item], description: str, verbose: bool, total: int | None = None
) -> Iterable[Item]:
    """Yield `items`, behind a progress bar if `verbose`."""
    if not verbose:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=description, total=total)
