"""The markers that make a function one of a block's kernels.

A kernel is a plain function that runs once a tick. Its argument names say which ports, state and
parameters it touches, and their annotations say how it sees them, whatever their declared shape.
It may call other plain functions, which are compiled with it.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from blockident.numerics.kernel_types import Const, Counts, Work

__all__ = ["Binding", "Restorable", "is_python", "kernel", "python_kernel", "restore_state"]

NO_PORTS: Mapping[str, tuple[str, ...]] = {}

if TYPE_CHECKING:
    from builtins import staticmethod as kernel
else:

    class kernel(staticmethod):
        """Mark a function in a block's body as a kernel, which is compiled and runs once a tick.

        The names of its arguments pick the block's ports, state and parameters; `t` is the time and
        `dt` the sample time. An annotation says how it sees each: as a `float`, an `int`, a
        `Vector` (the default), a `Matrix`, `Counts` or a NamedTuple of these. It writes into its
        arrays, and returns nothing.

        Example:
            >>> class Square(bi.Block):
            ...     u = bi.Input()
            ...     y = bi.Output()
            ...
            ...     @bi.kernel
            ...     def emit(u, y):
            ...         y[0] = u[0] ** 2
            >>> bi.simulate(Square(), inputs={"u": [2, 3]})["y"].tolist()
            [4.0, 9.0]
        """

        def __reduce__(self) -> tuple[Any, ...]:
            return kernel, (self.__func__,)  # so that a user's block can go to a cluster


def python_kernel(function: Any) -> Any:
    """Mark a function as a kernel that stays ordinary Python, and so may call any library.

    The diagram's other kernels are still compiled. Unlike them, it sees each array in its own
    shape, so `y[...] = value` writes any output.

    function: the function, whose arguments are named as for `kernel`.

    Example:
        >>> class Median(bi.Block):
        ...     u = bi.Input()
        ...     y = bi.Output()
        ...
        ...     @bi.python_kernel
        ...     def emit(u, y):
        ...         y[...] = np.median(u)
        >>> bi.simulate(Median(), inputs={"u": [[1, 9, 2], [5, 4, 0]]})["y"].tolist()
        [2.0, 4.0]
    """
    function.stays_python = True
    return kernel(function)


def is_python(function: Any) -> bool:
    return hasattr(function, "stays_python")


class Binding(NamedTuple):
    """A kernel, and what its arguments stand for where their names cannot say that.

    It serves blocks whose ports are named by their user.

    inputs: for an argument, the input ports whose values it holds, one after another. Any of the
        block's `sensor_ports` is NaN at a tick at which its source gives no new sample.
    outputs: for an argument, the scalar output ports that get its values, as one row.
    formulas: the equations for an argument that is annotated as Formulas.
    is_independent: whether it may run before the block's earlier kernels, which are such too.
    """

    kernel: Callable[..., None]
    inputs: Mapping[str, tuple[str, ...]] = NO_PORTS
    outputs: Mapping[str, tuple[str, ...]] = NO_PORTS
    formulas: Any = None
    is_independent: bool = False


class Restorable(NamedTuple):
    """A request, in a block's `memory`, for each named state, such as `s.plant`, as raw words."""

    names: tuple[str, ...]
    copied: bool = False  # whether it is for copies from before the first tick


def restore_state(
    reset_is_due: Work[Counts], restored: Counts, first_values: Const[Counts]
) -> None:
    """The kernel that resets a block. It runs once for each state that is Restorable."""
    if reset_is_due[0]:
        for i in range(len(restored)):
            restored[i] = first_values[i]
