"""The block types that a diagram file may name."""

from blockident.blocks.arithmetic import Gain, Product, Sum
from blockident.blocks.block import Block
from blockident.blocks.boundary import Inport, Outport
from blockident.blocks.delays import Delay, TappedDelay, UnitDelay
from blockident.blocks.dynamics import ARX, FIR
from blockident.blocks.estimators.arx import RecursiveARX
from blockident.blocks.estimators.rls import RKF, RLS
from blockident.blocks.noise import WhiteNoise
from blockident.blocks.routing import Convert, Mux, Select
from blockident.blocks.sinks import Display, Scope
from blockident.blocks.sources import Constant, FromArray, FromFile, Ramp, Sine, Step

FAMILIES: dict[str, list[type[Block]]] = {
    "Sources": [Constant, Step, Ramp, Sine, WhiteNoise, FromArray, FromFile, Inport],
    "Arithmetic": [Gain, Sum, Product],
    "Routing": [Mux, Select, Convert],
    "Delays": [UnitDelay, Delay, TappedDelay],
    "Plants": [FIR, ARX],
    "Estimators": [RLS, RKF, RecursiveARX],
    "Sinks": [Scope, Display, Outport],
}

BLOCK_TYPES = {block.__name__: block for family in FAMILIES.values() for block in family}
