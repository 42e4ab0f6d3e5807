"""Comparisons, logic and switching."""

from typing import Any, Literal, get_args

import numpy as np

from blockident.blocks.contract.block import Block
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import PortCount
from blockident.blocks.contract.ports import Input, Output, Signals
from blockident.numerics.kernel_types import Const, Matrix, Vector

Relation = Literal["<", "<=", "==", "!=", ">=", ">"]
Operation = Literal["and", "or", "xor", "not"]


class Compare(Block):
    """A comparison of u1 with u2, channel by channel. It is false where a sample is missing."""

    relation: Relation
    """The relation to test: one of <, <=, ==, !=, >= and >."""

    u1 = Input()
    u2 = Input()
    y = Output(like=(u1, u2), kind="boolean")

    def memory(self, signals: Signals) -> dict[str, Any]:
        unequal = self.relation == "!="
        return {
            "below": "<" in self.relation or unequal,
            "equal": "=" in self.relation and not unequal,
            "above": ">" in self.relation or unequal,
        }

    @kernel
    def compare(below: bool, equal: bool, above: bool, u1: Vector, u2: Vector, y: Vector) -> None:
        for i in range(len(y)):
            if u1[i] < u2[i]:
                y[i] = below
            elif u1[i] > u2[i]:
                y[i] = above
            else:
                y[i] = equal * (u1[i] == u2[i])


class Logic(Block):
    """A logic gate: the and, or or xor of u1, u2, ..., or the negation of u."""

    operation: Operation
    """The operation: one of "and", "or", "xor" and "not"."""
    count: PortCount = 2
    """The number of inputs. The operation "not" always has one."""

    u = Input(kind="boolean", count="numbered")
    y = Output(like=u, kind="boolean")

    @property
    def numbered(self) -> int | None:
        return None if self.operation == "not" else self.count

    def unused_parameters(self) -> dict[str, str]:
        return {"count": "not has one input"} if self.operation == "not" and self.count > 1 else {}

    def memory(self, signals: Signals) -> dict[str, Any]:
        """Tabulate the output for each number of true inputs."""
        n = self.numbered or 1
        answers = [(k == n, k > 0, k % 2 == 1, k == 0) for k in range(n + 1)]
        return {"answers": np.array(answers)[:, get_args(Operation).index(self.operation)]}

    @kernel
    def decide(answers: Const[Vector], u: Matrix, y: Vector) -> None:
        for i in range(len(y)):
            true = 0
            for j in range(len(u)):
                true += int(u[j, i] != 0.0)
            y[i] = answers[true]


class Switch(Block):
    """A two-way switch: y = if_true where `condition` is true, and if_false elsewhere."""

    condition = Input(kind="boolean")
    if_true = Input()
    if_false = Input()
    y = Output(like=(if_true, if_false, condition))

    @kernel
    def choose(condition: Vector, if_true: Vector, if_false: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = if_true[i] if condition[i] else if_false[i]
