"""Right-angled wires between boxes that are already in place, by A* search on the grid.

A node is a point of the grid together with a direction, across or down. Each belongs to at most one
signal, so two signals may cross, but never share a line or a corner. A branch may begin at any node
that its signal already has.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from blockident.compiler.routines import BoundRoutine
from blockident.diagrams.wires import Terminal
from blockident.numerics.kernel_types import Counts
from blockident.views.layout import GRID, Box, Connection, Point, Route

MARGIN = 12  # steps of the grid, around all the boxes
MAX_NODES = 2**23
LEAD = 2  # steps in front of a port that are kept for its wire
BOX, BESIDE_BOX = -1, -2  # in place of a signal's number, which is positive
# The costs. The last two are paid only where boxes are so crowded that there is no other way.
STEP, HUGGING, CROSSING, BEND, SHARING, THROUGH_BOX = 10, 15, 30, 50, 5_000, 50_000


class Search(NamedTuple):
    """A node's number is 2 (row * columns + column), plus 1 for the direction down."""

    columns: int
    owner: Counts
    cost: Counts  # of the best way to each node
    parent: Counts
    visit: Counts  # the number of the last search that reached each node
    heap: Counts  # its size, and then for each entry the estimate * MAX_NODES + the node
    job: Counts  # the search's number, the signal, the target, and how many nodes are in `nodes`
    nodes: Counts  # those to start from, and afterwards the way from the target back


def find_way(s: Search) -> None:
    target, s.heap[0] = s.job[2], 0
    for i in range(s.job[3]):
        _reach(s, s.nodes[i], -1, 0)
    node = _pop(s.heap) % MAX_NODES
    while node != target:
        if s.visit[node] == s.job[0]:
            s.visit[node], stride = -s.job[0], 2 * s.columns if node % 2 else 2
            _reach(s, node ^ 1, node, BEND)
            _reach(s, node + stride, node, STEP)
            _reach(s, node - stride, node, STEP)
        node = _pop(s.heap) % MAX_NODES
    count = 0
    while node >= 0:
        s.nodes[count], count, node = node, count + 1, s.parent[node]
    s.job[3] = count


def _reach(s: Search, node: int, parent: int, move: int) -> None:
    if not 0 <= node < len(s.owner) or s.visit[node] == -s.job[0]:
        return
    owner, other, column = s.owner[node], s.owner[node ^ 1], node // 2 % s.columns
    cost = move + (s.cost[parent] if parent >= 0 else 0)
    cost += THROUGH_BOX * (owner == BOX) + HUGGING * (owner == BESIDE_BOX)
    cost += SHARING * (0 < owner != s.job[1]) + CROSSING * (0 < other != s.job[1])
    if column > 0 and (s.visit[node] != s.job[0] or cost < s.cost[node]):
        s.visit[node], s.cost[node], s.parent[node] = s.job[0], cost, parent
        across = abs(column - s.job[2] // 2 % s.columns)
        down = abs(node // 2 // s.columns - s.job[2] // 2 // s.columns)
        # A slight overestimate keeps it from trying each of the many ways that are equally long.
        _push(s.heap, (cost + (STEP + 1) * (across + down)) * MAX_NODES + node)


def _push(heap: Counts, entry: int) -> None:
    heap[0] += 1
    place = heap[0]
    while place > 1 and heap[place // 2] > entry:
        heap[place], place = heap[place // 2], place // 2
    heap[place] = entry


def _pop(heap: Counts) -> int:
    least, last, place = heap[1], heap[heap[0]], 1
    heap[0] -= 1
    while 2 * place <= heap[0]:
        child = 2 * place + (2 * place < heap[0] and heap[2 * place + 1] < heap[2 * place])
        if heap[child] >= last:
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return int(least)


def route(boxes: dict[str, Box], wires: list[Connection]) -> list[list[Point]]:
    """Give each wire's corners, from its output to its input. The boxes are on the grid."""
    ends = [(boxes[a.block].outlet(a.port), boxes[b.block].inlet(b.port)) for a, b in wires]
    if not wires:
        return []
    spans = np.array([[[b.x, b.y], [b.x + b.width, b.y + b.height]] for b in boxes.values()])
    origin = spans.min(axis=(0, 1)) - MARGIN * GRID
    columns, rows = ((spans.max(axis=(0, 1)) - origin) / GRID).astype(int) + MARGIN
    if 2 * columns * rows > MAX_NODES:  # the boxes are strewn too far apart for a search
        return [[a, ((a[0] + b[0]) / 2, a[1]), ((a[0] + b[0]) / 2, b[1]), b] for a, b in ends]
    owner = np.zeros((rows, columns, 2), dtype=np.int64)
    for (left, top), (right, bottom) in ((spans - origin) / GRID).astype(int):
        owner[top - 1 : bottom + 2, left - 1 : right + 2] = BESIDE_BOX
        owner[top : bottom + 1, left : right + 1] = BOX
    owner, cells = owner.ravel(), ((np.array(ends) - origin) / GRID).astype(int)
    outlets, inlets = 2 * (cells[..., 1] * columns + cells[..., 0]).T
    numbers = {source: i for i, (source, _) in enumerate(wires, 1)}
    signals = np.array([numbers[source] for source, _ in wires])
    for step in range(1, LEAD + 1):
        owner[outlets + 2 * step] = owner[inlets - 2 * step] = signals

    sizes = [len(owner)] * 3 + [4 * len(owner), 4, len(owner)]
    search = Search(int(columns), owner, *(np.zeros(size, dtype=np.int64) for size in sizes))
    find, trees, ways = BoundRoutine(find_way, [search]), defaultdict[int, list[Counts]](list), {}
    shortest_first = np.argsort(abs(cells[:, 0] - cells[:, 1]).sum(axis=1), kind="stable")
    for job, i in enumerate(shortest_first, 1):
        tree = trees[signals[i]]
        # A branch begins clear of the arrowheads.
        starts = np.unique(np.concatenate([[outlets[i] + 2], *(way[:-3] for way in tree)]))
        search.job[:] = job, signals[i], inlets[i] - 2, len(starts)
        search.nodes[: len(starts)] = starts
        find()
        branch = search.nodes[: search.job[3]][::-1].copy()
        owner[branch] = np.where(owner[branch] == BOX, BOX, signals[i])
        trunks = (way[: np.argmax(way == branch[0])] for way in tree if branch[0] in way)
        ways[i] = np.concatenate([next(trunks, branch[:0]), branch])
        tree.append(ways[i])

    def corners(way: Counts) -> list[Point]:
        turns = way[1:][np.diff(way // 2) == 0] // 2
        points = origin + GRID * np.column_stack([turns % columns, turns // columns])
        return [(x, y) for x, y in points.tolist()]

    return [[start, *corners(ways[i]), end] for i, (start, end) in enumerate(ends)]


def as_routes(wires: list[Connection], ways: list[list[Point]]) -> dict[Terminal, Route]:
    """Gather the wires of each output, and find the points at which they part."""
    routes = defaultdict[Terminal, Route](Route)
    earlier = defaultdict[Terminal, list[list[Point]]](list)
    for (source, _), way in zip(wires, ways, strict=True):
        routes[source].lines += itertools.pairwise(way)
        if earlier[source]:
            routes[source].dots.append(max(_parting(way, other) for other in earlier[source])[2])
        earlier[source].append(way)
    return dict(routes)


def _parting(one: list[Point], other: list[Point]) -> tuple[int, float, Point]:
    """Find where two wires of one output part, after the corners and the length that they share."""
    shared = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    last, a, b = (np.array(point) for point in (one[shared - 1], one[shared], other[shared]))
    along = min(abs(a - last).sum(), abs(b - last).sum()) if (a - last) @ (b - last) > 0 else 0.0
    x, y = (last + along * np.sign(a - last)).tolist()
    return shared, along, (x, y)
