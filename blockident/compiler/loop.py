"""The one loop that runs every diagram, compiled or not."""

from blockident.compiler.support import invoke
from blockident.numerics.kernel_types import Counts, IndexMatrix, Indices, Vector

# The first places among the signals.
TIME, DT, ALWAYS, CLOCKS = range(4)
# The cursor: this tick, the tick at which to stop, the call under way, the first buffered tick.
TICK, STOP, CALL, PAGE = range(4)


def run(
    routines: IndexMatrix, gates: IndexMatrix, periods: Indices, signals: Vector, cursor: Counts
) -> None:
    """Run ticks up to the cursor's STOP. If a routine halts, the cursor says where.

    Each row of `routines` is a routine, its row of arguments, and the number of its first call. It
    runs if both the signals in its row of `gates` are true: its clock, and its enable.
    """
    for tick in range(cursor[TICK], cursor[STOP]):
        signals[TIME] = tick * signals[DT]
        for c in range(len(periods)):
            signals[CLOCKS + c] = tick % periods[c] == 0
        for i in range(len(routines)):
            if signals[gates[i, 0]] * signals[gates[i, 1]] != 0.0:
                cursor[CALL] = routines[i, 2]
                invoke(routines[i, 0], routines[i, 1])
        cursor[TICK] = tick + 1
