"""The one loop that runs every diagram, compiled or not."""

from blockident.compiler.support import invoke
from blockident.numerics.kernel_types import Counts, IndexMatrix, Indices, Vector

# The first places among the signals.
TIME, DT, ALWAYS, CLOCKS = range(4)
# The cursor: this tick, the tick at which to stop, the call under way, the first buffered tick.
TICK, STOP, CALL, PAGE = range(4)
# A row of the loop's table: a routine, its row of arguments, the number of its first call, and the
# places of the two signals that must be true for it to run.
ROUTINE, ROW, FIRST_CALL, CLOCK, ENABLE = range(COLUMNS := 5)


def run(table: IndexMatrix, periods: Indices, signals: Vector, cursor: Counts) -> None:
    """Run ticks up to the cursor's STOP. If a routine halts, the cursor says where."""
    for tick in range(cursor[TICK], cursor[STOP]):
        signals[TIME] = tick * signals[DT]
        for c in range(len(periods)):
            signals[CLOCKS + c] = tick % periods[c] == 0
        for i in range(len(table)):
            if signals[table[i, CLOCK]] * signals[table[i, ENABLE]] != 0.0:
                cursor[CALL] = table[i, FIRST_CALL]
                invoke(table[i, ROUTINE], table[i, ROW])
        cursor[TICK] = tick + 1
