"""A checked set of equations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from blockident.structures.equations.expressions import JUMPS, Node, in_order, symbol

TIMES = ("t", "dt")


class Equation(NamedTuple):
    """The definition of a name, or of `der(x)` or `next(x)` for a state x."""

    source: str  # as it was written
    value: Node
    uses: tuple[str, ...]  # the names on its right side
    leaves: frozenset[str]  # the states, inputs, parameters and times that it comes from
    faults: list[tuple[Node, str]]  # each condition under which it has no value, and the message


@dataclass(frozen=True, eq=False)
class System:
    """Equations in the order of their text, each under the name on its left side."""

    text: str
    equations: dict[str, Equation]

    def _states(self, kind: str) -> tuple[str, ...]:
        own = (name for name in self.equations if name.startswith(f"{kind}("))
        return tuple(name[len(kind) + 1 : -1] for name in own)

    @cached_property
    def continuous(self) -> tuple[str, ...]:
        return self._states("der")

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        return self._states("next")

    @cached_property
    def states(self) -> tuple[str, ...]:
        return self.continuous + self.discrete

    @cached_property
    def rates(self) -> tuple[str, ...]:
        return tuple(f"der({state})" for state in self.continuous)

    @cached_property
    def updates(self) -> tuple[str, ...]:
        return tuple(f"next({state})" for state in self.discrete)

    @cached_property
    def assigned(self) -> tuple[str, ...]:
        return tuple(name for name in self.equations if name.isidentifier())

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return self.assigned + self.states

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The assigned names that no equation uses."""
        return tuple(name for name in self.assigned if name not in self._used)

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The inputs and the parameters, in the order in which they are first used."""
        defined = {*self.equations, *self.states, *TIMES}
        return tuple(name for name in self._used if name not in defined)

    @cached_property
    def uses_time(self) -> bool:
        return "t" in self._used

    @cached_property
    def _used(self) -> dict[str, None]:
        return dict.fromkeys(name for equation in self.equations.values() for name in equation.uses)

    def value(self, name: str) -> Node:
        return self.equations[name].value if name in self.equations else symbol(name)

    def needed_by(self, names: Iterable[str]) -> set[str]:
        """Return these names, and all that their values depend on within one sample."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.equations[name].uses if name in self.equations else ()
        return found

    def seen_through(self, outputs: Iterable[str]) -> set[str]:
        """Return all that some outputs depend on, at once or through the states."""
        found, fresh = set[str](), self.needed_by(outputs)
        while fresh:
            found |= fresh
            moves = zip(self.states, self.rates + self.updates, strict=True)
            fresh = self.needed_by(move for state, move in moves if state in fresh) - found
        return found

    def jumps_with(self, variables: Iterable[str]) -> bool:
        """Tell whether any value jumps as one of these moves, which its derivative cannot show."""
        moving = set(map(symbol, variables))
        for node in in_order(equation.value for equation in self.equations.values()):
            if not moving.isdisjoint(node.operands):
                if node.operation in JUMPS:
                    return True
                moving.add(node)
        return False
