"""The rows that Python prepares for the compiled loop: noise, stored data and inputs."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Feed
from blockident.blocks.contract.boundary import Inport
from blockident.compiler.arguments import KernelCall
from blockident.compiler.fingerprints import is_own
from blockident.compiler.loop import PAGE, TICK
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory, SignalBuffer
from blockident.errors import refuse
from blockident.numerics.kernel_types import Const, Indices, Matrix, Vector
from blockident.numerics.vectors import copy

MAX_CHUNK_TICKS = 4096
MAX_BUFFERED_VALUES = 1 << 20

Word = Annotated[int, Field(ge=0, lt=2**64)]
HalfWord = Annotated[int, Field(ge=0, lt=2**32)]


class StreamState(NamedTuple):
    """The state of NumPy's SFC64 generator."""

    words: tuple[Word, Word, Word, Word]
    has_uint32: bool = False
    uinteger: HalfWord = 0


class FeedPosition(NamedTuple):
    """All that is needed to refill the buffer: its first tick, and each stream's state there."""

    start: Annotated[int, Field(ge=0)]
    streams: dict[str, StreamState]


class RowsDigest(NamedTuple):
    """A digest of the first so many rows that a feed put into the buffer."""

    rows: Annotated[int, Field(ge=0)]
    sha256: str


def random_stream(seed: int, name: str) -> np.random.Generator:
    """Make a stream from a seed and a name alone, so that no block changes another's noise."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=_key(name))))


@functools.lru_cache(maxsize=1024)
def _key(name: str) -> tuple[Any]:
    """Give a name's digest as the words that NumPy would make of it, which is slow."""
    words = np.frombuffer(hashlib.sha256(name.encode()).digest()[15::-1], "<u4")
    return (np.trim_zeros(words, "b").astype(np.uint32),)


def _state_of(stream: np.random.Generator) -> StreamState:
    state = stream.bit_generator.state
    words = tuple(state["state"]["state"].tolist())
    return StreamState(words, bool(state["has_uint32"]), state["uinteger"])


def _set_state(stream: np.random.Generator, to: StreamState) -> None:
    words = {"state": np.array(to.words, dtype=np.uint64)}
    half = {"has_uint32": to.has_uint32, "uinteger": to.uinteger}
    stream.bit_generator.state = {"bit_generator": "SFC64", "state": words, **half}


def has_users_feed(plan: Plan) -> bool:
    return any(not is_own(type(feed).fill) for feed in plan.blocks_of(Feed).values())


def play(cursor: Indices, rows: Const[Matrix], signal: Vector) -> None:
    copy(rows[cursor[TICK] - cursor[PAGE]], signal)


def _playing(memory: Memory, terminal: Terminal, rows: Floats) -> KernelCall:
    given = [("cursor", memory.cursor), (f"rows of {terminal}", rows), memory.named(terminal)]
    clock = memory.clock(memory.plan.periods[terminal.block])
    return memory.call(terminal.block, play, given)._replace(gates=(clock,))


class InputBuffer:
    """A row of every feed and Inport for each tick from `start` to `end`, at most `length`.

    Its `calls` copy the row of a tick to the signals.
    """

    def __init__(self, memory: Memory, seed: int, chunk: int | None) -> None:
        plan = memory.plan
        self.feeds, self._periods = plan.blocks_of(Feed), plan.periods
        # The rows of a user's feed might depend on how many are drawn at a time.
        self.has_only_own_feeds = not has_users_feed(plan)
        filled = [Terminal(name, "fed") for name in self.feeds]
        terminals = filled + [Terminal(name, "y") for name in plan.blocks_of(Inport)]
        width = sum(map(memory.size, terminals))
        self.length = chunk or min(MAX_CHUNK_TICKS, MAX_BUFFERED_VALUES // (width + 1) + 1)
        samples = SignalBuffer(memory, dict.fromkeys(terminals, self.length))
        self.calls = [_playing(memory, t, rows) for t, rows in samples.parts.items()]
        self.feed_calls = self.calls[: len(filled)]
        self.columns = {terminal.block: part for terminal, part in samples.parts.items()}
        self.rewind(seed)

    def rewind(self, seed: int, steps: int | None = None) -> None:
        """Go back to before the first tick, with the random streams of this seed.

        steps: the length of the run, if it is known, so that no noise is drawn in vain.
        """
        self._page = min(self.length, steps) if steps and self.has_only_own_feeds else self.length
        self._streams = {
            n: random_stream(seed, feed.stream_name() or n) for n, feed in self.feeds.items()
        }
        self.start = self.end = 0
        self.position = self._next = self._position(0)
        self._filled: dict[str, Floats] = {}

    def _position(self, tick: int) -> FeedPosition:
        states = {name: _state_of(stream) for name, stream in self._streams.items()}
        return FeedPosition(tick, states)

    def refill(self) -> None:
        """Have the feeds supply the next ticks, each at its rate. If one fails, nothing moves."""
        start, end, filled = self.end, self.end + self._page, {}
        for name in self.feeds:
            rows = self.columns[name][-start % self._periods[name] :: self._periods[name]]
            values = self._draw(name, self._next, end)
            filled[name] = rows[: len(values)]
            filled[name][:] = values
        self._filled, self.position = filled, self._next
        self.start, self.end = start, end
        self._next = self._position(end)

    def _draw(self, name: str, position: FeedPosition, end: int) -> Floats:
        """Return a feed's rows for the ticks from a position up to `end`, or until they end."""
        first = -(-position.start // self._periods[name])
        _set_state(self._streams[name], position.streams[name])
        return self._fill(name, first, -(-end // self._periods[name]) - first, self._streams[name])

    def draw_runs(self, seeds: Sequence[int], steps: int) -> list[tuple[Floats, Floats]]:
        """For each feed, draw a whole run for each seed. Also return where a run's values go."""
        drawn = []
        for name, feed in self.feeds.items():
            target, period = self.columns[name][:steps], self._periods[name]
            runs, stream = np.zeros((len(seeds), *target.shape)), feed.stream_name() or name
            for rows, seed in zip(runs[:, ::period], seeds, strict=True):
                rows[:] = self._fill(name, 0, len(rows), random_stream(seed, stream))
            drawn.append((runs.reshape(len(seeds), -1), target.reshape(-1)))
        return drawn

    def _fill(self, name: str, first: int, count: int, stream: np.random.Generator) -> Floats:
        feed, width = self.feeds[name], self.columns[name].shape[1]
        if not count:
            return np.zeros((0, width))
        values, length = np.asarray(feed.fill(first, count, stream)), feed.length()
        least = count if length is None else min(count, length - first)
        if not least <= len(values) <= count or values.size != len(values) * width:
            problem = f"its fill gave shape {values.shape} for {count:,} rows of {width} values."
            raise refuse(name, f"{problem} Give every row, or say with `length` where they end.")
        return values.reshape(-1, width)

    def write(self, tick: int, frames: Mapping[str, Floats], rows: slice) -> None:
        """Put some rows of the inputs into the buffer, from this tick on."""
        count = rows.stop - rows.start
        for name, frame in frames.items():
            self.columns[name][tick - self.start :][:count] = frame[rows].reshape(count, -1)

    def position_at(self, tick: int) -> FeedPosition:
        """Return the position of a buffer that would begin at this tick of the present one."""
        for name in self.feeds:
            self._draw(name, self.position, tick)
        return self._position(tick)

    def seek(self, position: FeedPosition) -> None:
        """Fill the buffer from a saved position."""
        self.end, self._next = position.start, position
        self.refill()

    def digests(self) -> dict[str, RowsDigest]:
        return {name: _digest(rows) for name, rows in self._filled.items()}

    def changed_feeds(self, digests: Mapping[str, RowsDigest]) -> list[str]:
        """List the feeds whose buffered rows no longer have these digests."""
        known = ((name, digests[name]) for name in self._filled if name in digests)
        return [name for name, old in known if _digest(self._filled[name][: old.rows]) != old]


def _digest(rows: Floats) -> RowsDigest:
    return RowsDigest(len(rows), hashlib.sha256(rows.tobytes()).hexdigest()[:16])
