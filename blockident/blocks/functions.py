"""Blocks made from the user's functions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.kernels import kernel, python_kernel
from blockident.blocks.contract.parameters import Array
from blockident.blocks.contract.ports import Input, Output, Signal
from blockident.errors import refuse
from blockident.numerics.kernel_types import Halt

Function = Callable[..., Any]


@overload
def block(function: Function, /) -> type[Block]: ...
@overload
def block(
    *, compiled: bool = True, shape: tuple[int, ...] | None = None
) -> Callable[[Function], type[Block]]: ...
def block(
    function: Function | None = None,
    /,
    *,
    compiled: bool = True,
    shape: tuple[int, ...] | None = None,
) -> Any:
    """Make a block type from a function, whose value is the output y. It serves as a decorator.

    If it has an argument y itself, the output is named `out`.

    function: the function. Its arguments without a default are inputs, those with a default are
        parameters, and `t` is the time.
    compiled: with True it is compiled, and is called on numbers, channel by channel. With False it
        stays ordinary Python, and is called once a sample on whole signals.
    shape: the shape of the output, if it is not that of the inputs. This needs compiled=False.

    Example:
        >>> @bi.block
        ... def Drag(speed, area=2.0):
        ...     return area * speed * abs(speed)
        >>> bi.simulate(Drag(area=3), inputs={"speed": [1, -2]})["y"].tolist()
        [3.0, -12.0]
    """
    if function is None:
        return functools.partial(block, compiled=compiled, shape=shape)
    title, arguments = function.__name__.strip("<>"), inspect.signature(function).parameters
    defaults = {name: a.default for name, a in arguments.items() if a.default is not a.empty}
    ports = [name for name in arguments if name != "t" and name not in defaults]
    out = "out" if "y" in arguments else "y"
    for name, argument in arguments.items():
        plain = argument.kind is argument.POSITIONAL_OR_KEYWORD
        if not plain or name in (out, "dt") or hasattr(Block, name):
            problem = f"cannot have the argument {argument}."
            raise refuse(title, f"{problem} Give it another, plain name.")
    if compiled and shape is not None:
        raise refuse(title, "shape is for compiled=False. Compiled, it acts channel by channel.")
    body: dict[str, Any] = {"__doc__": function.__doc__ or title, "__module__": function.__module__}
    body |= {
        "__annotations__": dict.fromkeys(defaults, Array),
        **defaults,
        **{port: Input() for port in ports},
    }
    if compiled:
        values = ", ".join("t[0]" if name == "t" else f"{name}[i_]" for name in arguments)
        body[out] = Output(like=(*ports, *defaults))
        loop = f"for i_ in range(len({out})): {out}[i_] = function_({values})"
        body["emit"] = kernel(_written(function, [*arguments, out], loop))
    else:
        body[out] = Output(like=tuple(ports) if shape is None else ())
        body["emit"] = _python_kernel(function, list(arguments), out)
        if shape is not None:
            signal = Signal(tuple(np.atleast_1d(shape).astype(int).tolist()))
            body["signals"] = lambda self, inputs: {out: signal}
        body["channelwise"] = lambda self: {}
    return type(title, (Block,), body)


def _written(function: Function, names: Any, statement: str, **more: Any) -> Any:
    """Generate a kernel of one statement. It is built from text, as its argument names matter."""
    scope = {"function_": function, "__name__": function.__module__, **more}
    text = f"def emit({', '.join(names)}):\n    {statement}"
    exec(text, scope)
    scope["emit"].__qualname__, scope["emit"].source_text = function.__name__, text
    return scope["emit"]


def _python_kernel(function: Function, names: list[str], out: str) -> Any:
    """Wrap a function on whole signals as a Python kernel that checks what it returns."""

    def call(y: Floats, *values: Floats) -> None:
        result = function(*(value.copy()[()] for value in values))
        if result is None:
            raise Halt("the function returned nothing. Return the block's output.")
        if np.size(result) != y.size:
            raise Halt(f"the function must return {y.size} values. Give its shape= in bi.block.")
        y[...] = np.reshape(result, y.shape)

    statement = f"call_({', '.join([out, *names])})"
    return python_kernel(_written(function, [*names, out], statement, call_=call))
