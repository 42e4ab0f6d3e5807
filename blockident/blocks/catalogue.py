"""The block types that a diagram file may name."""

from collections.abc import Callable
from typing import get_origin

from blockident.blocks.arithmetic import Gain, MatrixProduct, MatrixSolve, Product, Sum
from blockident.blocks.conditioning import Backlash, FillGaps, RateLimiter
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.boundary import Inport, Outport
from blockident.blocks.controllers import PID, Integrator, PolePlacement, VaryingPID
from blockident.blocks.conversion import ToStateSpace
from blockident.blocks.delays import Delay, Hold, TappedDelay, UnitDelay
from blockident.blocks.estimators.arx import RecursiveAR, RecursiveARX
from blockident.blocks.estimators.cararma import RecursiveCARARMA
from blockident.blocks.estimators.iml import IML
from blockident.blocks.estimators.miesg import MIESG
from blockident.blocks.estimators.rls import RKF, RLS
from blockident.blocks.estimators.rpem import (
    RecursiveARMA,
    RecursiveARMAX,
    RecursiveBJ,
    RecursiveOE,
)
from blockident.blocks.excitation import PRBS, Chirp, Multisine, RandomBinary
from blockident.blocks.file_sink import ToFile
from blockident.blocks.free_run import FreeRun
from blockident.blocks.logic import Compare, Logic, Switch
from blockident.blocks.monitors import CUSUM, RunningVariance, WhitenessMonitor
from blockident.blocks.noise import ARMANoise, WhiteNoise
from blockident.blocks.nonlinearities import (
    Abs,
    BasisExpansion,
    DeadZone,
    LookupTable,
    Polynomial,
    Quantizer,
    Relay,
    Saturation,
    Tanh,
)
from blockident.blocks.physical.derived import Derived
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.linear_filter import KalmanFilter
from blockident.blocks.physical.nonlinear_filters import EKF, UKF
from blockident.blocks.plants.block_oriented import Hammerstein, HammersteinWiener, Wiener
from blockident.blocks.plants.narx import NARX
from blockident.blocks.plants.polynomial import ARX, FIR, PolynomialPlant, VaryingARX
from blockident.blocks.plants.state_space import StateSpace, TransferFunction, VaryingStateSpace
from blockident.blocks.regressors import Regressors
from blockident.blocks.routing import Convert, Mux, Select
from blockident.blocks.sinks import Display, Scope
from blockident.blocks.sources import Constant, FromArray, FromFile, Pulse, Ramp, Sine, Step
from blockident.errors import refuse, shown

FAMILIES: dict[str, list[type[Block]]] = {
    "Sources": [Constant, Step, Ramp, Pulse, Sine, FromArray, FromFile, Inport],
    "Noise and excitation": [WhiteNoise, ARMANoise, PRBS, RandomBinary, Multisine, Chirp],
    "Arithmetic": [Gain, Sum, Product, MatrixProduct, MatrixSolve],
    "Routing": [Mux, Select, Convert],
    "Delays": [UnitDelay, Delay, TappedDelay, Hold],
    "Logic": [Compare, Logic, Switch],
    "Control": [Integrator, PID, VaryingPID, PolePlacement],
    "Actuators and sensors": [RateLimiter, Backlash, FillGaps],
    "Nonlinearities": [
        Polynomial,
        BasisExpansion,
        Saturation,
        DeadZone,
        Relay,
        LookupTable,
        Quantizer,
        Abs,
        Tanh,
    ],
    "Plants": [
        FIR,
        ARX,
        PolynomialPlant,
        VaryingARX,
        StateSpace,
        VaryingStateSpace,
        TransferFunction,
        Hammerstein,
        Wiener,
        HammersteinWiener,
        NARX,
    ],
    "Estimators": [
        RLS,
        RKF,
        RecursiveAR,
        RecursiveARX,
        RecursiveARMA,
        RecursiveARMAX,
        RecursiveOE,
        RecursiveBJ,
        MIESG,
        RecursiveCARARMA,
        IML,
    ],
    "Physical models": [Equations, KalmanFilter, EKF, UKF, Derived],
    "Around estimators": [
        Regressors,
        ToStateSpace,
        FreeRun,
        RunningVariance,
        WhitenessMonitor,
        CUSUM,
    ],
    "Sinks": [Scope, Display, ToFile, Outport],
}

BLOCK_TYPES = {block.__name__: block for family in FAMILIES.values() for block in family}
_BUILT_IN = frozenset(BLOCK_TYPES) | {"Subsystem"}


def function_parameters(block: type[Block]) -> list[str]:
    """List the parameters of a block type that hold functions, which no file can store."""
    fields = block.model_fields.items()
    return [name for name, f in fields if (get_origin(f.annotation) or f.annotation) is Callable]


def register(block: type[Block]) -> type[Block]:
    """Let diagram files and checkpoints name a block type of your own. It serves as a decorator.

    block: the class, which files then name by its own name. It is returned unchanged.

    Example:
        >>> @bi.register
        ... @bi.block
        ... def Cube(u):
        ...     return u**3
        >>> d = bi.Diagram()
        >>> cube = d.add("cube", Cube(), u=d.add("u", bi.Ramp()))
        >>> d.save("cube.json")
        >>> bi.Diagram.load("cube.json")["cube"]
        Cube()
    """
    if not (isinstance(block, type) and issubclass(block, Block)):
        raise refuse("register", f"expected a block class; got {shown(block)}.")
    if block.__name__ in _BUILT_IN:
        raise refuse("register", f"{block.__name__} is the name of a built-in block. Rename yours.")
    if functions := function_parameters(block):
        problem = f"the {functions[0]} of {block.__name__} is a function, which no file can hold."
        raise refuse("register", f"{problem} Build its diagram in Python.")
    BLOCK_TYPES[block.__name__] = block
    return block
