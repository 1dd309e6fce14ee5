"""A small tree over the earlier variables, within whose leaves a variable moves."""

import numpy as np

from skrank._core.jit import frozen, kernel

# The columns of a tree, which has a row per node. A row goes to the node CHILD if its level of
# VARIABLE is from LOW to HIGH, and otherwise to the next. A leaf has VARIABLE -1, and its number
# in CHILD. REGION is the node's ancestor at `_REGION_DEPTH`.
VARIABLE, LOW, HIGH, CHILD, REGION = range(5)
MIN_LEAF = 20
_REGION_DEPTH = 3
_CLASSES = 4
_MAX_BINS = 512


def grow_tree(
    levels: np.ndarray,
    sizes: np.ndarray,
    candidates: np.ndarray,
    sides: np.ndarray,
    counts: np.ndarray,
    max_leaves: int,
    bar: float,
) -> np.ndarray:
    """Split the rows for as long as that clearly changes how the target is distributed.

    `levels` and their `sizes` are those of the `candidates`, and last of the target.
    `sides` divides the groups in two, so that a split also pays
    if it changes the distribution in one of them alone. A split must gain `bar` times what chance
    would give the best of those tried.
    """
    rows = np.flatnonzero(levels[-1] >= 0)
    shifts = np.ceil(np.log2(sizes[:-1] / _MAX_BINS)).clip(0).astype(np.int32)
    bins = np.ascontiguousarray((levels[:-1] >> shifts[:, None]).T + 1, dtype=np.uint16)
    n_bins = ((sizes[:-1] - 1) >> shifts) + 2
    tree = np.zeros((2 * max_leaves - 1, 5), dtype=np.int32)
    n_nodes = _grow(
        bins,
        n_bins.astype(np.intp),
        frozen(levels[-1]),
        frozen(sides, np.intp),
        frozen(counts),
        rows,
        tree,
        np.zeros((len(tree), 3), dtype=np.intp),
        np.zeros(sizes[-1]),
        np.zeros((len(candidates), _MAX_BINS + 2, 2 * _CLASSES)),
        np.zeros((2, 2 * _CLASSES)),
        bar,
    )
    tree = tree[:n_nodes].copy()
    is_split = tree[:, VARIABLE] >= 0
    used = tree[is_split, VARIABLE]
    tree[is_split, LOW] = (tree[is_split, LOW] - 1) << shifts[used]
    tree[is_split, HIGH] = (tree[is_split, HIGH] << shifts[used]) - 1
    tree[is_split, VARIABLE] = candidates[used]
    tree[~is_split, CHILD] = np.arange(n_nodes - len(used))
    return tree


def leaf_regions(tree: np.ndarray) -> np.ndarray:
    """Number each leaf's region: a few large parts of the tree."""
    return np.unique(tree[tree[:, VARIABLE] < 0, REGION], return_inverse=True)[1]


def find_leaves(tree: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each row's leaf."""
    leaves = np.zeros(levels.shape[1], dtype=np.intp)
    if len(tree) > 1:
        _descend(frozen(tree), frozen(levels), leaves)
    return leaves


@kernel
def _descend(tree: np.ndarray, levels: np.ndarray, nodes: np.ndarray) -> None:
    """Take a batch of rows down a step at a time, so that their memory reads overlap."""
    active = np.empty(256, dtype=np.uintp)
    for first in range(0, len(nodes), len(active)):
        n_active = min(len(active), len(nodes) - first)
        for a in range(n_active):
            active[a] = first + a
        while n_active:
            n_left = np.uintp(0)
            for i in active[:n_active]:
                node = np.uintp(nodes[i])
                level = levels[np.uintp(tree[node, VARIABLE]), i]
                is_outside = np.uint32(level - tree[node, LOW]) > tree[node, HIGH] - tree[node, LOW]
                nodes[i] = child = tree[node, CHILD] + is_outside
                active[n_left] = i
                n_left += np.uintp(tree[np.uintp(child), VARIABLE] >= 0)
            n_active = int(np.intp(n_left))
    for i in range(len(nodes)):
        nodes[i] = tree[nodes[i], CHILD]


@kernel(inline="always")
def _chi_squared(inside: np.ndarray, totals: np.ndarray, n_people: float) -> float:
    """Pearson's statistic for a split against the classes, added over the two sides."""
    statistic, n_inside = 0.0, 0.0
    for side in range(2):
        size, whole, squares = 0.0, 0.0, 0.0
        for c in range(side * _CLASSES, (side + 1) * _CLASSES):
            size += inside[c]
            whole += totals[c]
            squares += inside[c] ** 2 / (totals[c] + 1e-9)
        if size > 0.5 and whole - size > 0.5:
            statistic += (squares * whole - size**2) * whole / (size * (whole - size))
        n_inside += size
    return statistic if min(n_inside, n_people - n_inside) > MIN_LEAF - 1e-6 else 0.0


@kernel
def _grow(
    bins: np.ndarray,
    n_bins: np.ndarray,
    target: np.ndarray,
    sides: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    tree: np.ndarray,
    spans: np.ndarray,
    classes: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
    bar: float,
) -> int:
    """Fill `tree` breadth first, in terms of `bins` (rows by candidates); return its size.

    A node owns ``rows[start:stop]``, and `spans` holds those with its depth. Its rows' `target`
    is cut into classes of equal size, anew in each node, so that ties are followed to any detail.
    A split sets apart all bins up to one, or one bin alone.
    """
    totals, running = sums[0], sums[1]
    n_nodes, node = 1, -1
    spans[0, 1] = len(rows)
    while node + 1 < n_nodes:
        node += 1
        start, stop, depth = spans[node]
        tree[node, VARIABLE] = -1
        if n_nodes + 2 > len(tree) or not len(n_bins):
            continue
        classes[:] = 0
        n_people = 0.0
        for i in rows[start:stop]:
            classes[target[i]] += counts[i]
            n_people += counts[i]
        if n_people < 2 * MIN_LEAF:
            continue
        current, filled, left = 0, 0.0, n_people
        for level in range(len(classes)):
            size = classes[level]
            is_full = filled + size / 2 > left / (_CLASSES - current) + 1e-6
            if is_full and filled and size and current + 1 < _CLASSES:
                current, filled, left = current + 1, 0.0, left - filled
            classes[level] = current
            filled += size
        if not current:
            continue

        totals[:] = 0
        for f in range(len(n_bins)):
            histograms[f, : n_bins[f]] = 0
        for i in rows[start:stop]:
            kind, count = np.uintp(classes[target[i]] + _CLASSES * sides[i]), counts[i]
            totals[kind] += count
            for f in range(len(n_bins)):
                histograms[f, bins[np.uintp(i), f], kind] += count

        best, n_tried = 0.0, 1
        for f in range(len(n_bins)):
            running[:] = 0
            for b in range(n_bins[f]):
                size = 0.0
                for c in range(2 * _CLASSES):
                    running[c] += histograms[f, b, c]
                    size += histograms[f, b, c]
                if not size:
                    continue
                n_tried += 1
                low, gain = 0, _chi_squared(running, totals, n_people)
                if size >= MIN_LEAF:
                    alone = _chi_squared(histograms[f, b], totals, n_people)
                    if alone > gain + 1e-6:
                        low, gain = b, alone
                if gain > best + 1e-6:
                    best = gain
                    tree[node, VARIABLE], tree[node, LOW], tree[node, HIGH] = f, low, b
        if best < bar * (4 * current + 2 * np.log(n_tried) + 4):
            tree[node, VARIABLE] = -1
            continue

        middle = start
        for place in range(start, stop):
            i = rows[place]
            if tree[node, LOW] <= bins[i, tree[node, VARIABLE]] <= tree[node, HIGH]:
                rows[place], rows[middle] = rows[middle], i
                middle += 1
        tree[node, CHILD] = n_nodes
        for first, last in ((start, middle), (middle, stop)):
            spans[n_nodes, 0], spans[n_nodes, 1], spans[n_nodes, 2] = first, last, depth + 1
            tree[n_nodes, REGION] = n_nodes if depth < _REGION_DEPTH else tree[node, REGION]
            n_nodes += 1
    return n_nodes
