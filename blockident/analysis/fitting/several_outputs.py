"""One model of several outputs, from a linear model of each."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.records import Record
from blockident.structures.state_space import StackedStructure


def stacked(fits: list[Fit], record: Record) -> Fit:
    """Join the fits to each output of a record. Their errors are taken to be independent."""
    named = dict(zip(record.output_names, fits, strict=True))
    details: dict[str, Any] = {}
    if all("candidates" in fit.details for fit in fits):
        tables = {name: fit.details["candidates"] for name, fit in named.items()}
        joined = pd.concat(tables, names=["output"]).reset_index(level=0).reset_index(drop=True)
        details |= {"candidates": joined, "search": fits[0].details["search"]}
    return Fit(
        kind=fits[0].kind,
        orders={name: fit.orders for name, fit in named.items()},
        structure=StackedStructure(tuple(fit.structure for fit in fits), record.output_channels),
        parameters=np.concatenate([fit.parameters for fit in fits]),
        noise_variance=np.array([fit.noise_variance for fit in fits]),
        samples=min(fit.samples for fit in fits),
        record=record,
        size=sum(fit.size or len(fit.parameters) for fit in fits),
        assess=partial(_joint_uncertainty, fits),
        remarks=tuple(dict.fromkeys(remark for fit in fits for remark in fit.remarks)),
        details=details,
    )


def _joint_uncertainty(fits: list[Fit]) -> Uncertainty:
    axes, unknown, freedom, _ = zip(*(fit.uncertainty for fit in fits), strict=True)
    stderr = np.concatenate([fit.stderr for fit in fits])
    return Uncertainty(block_diag(*axes), np.concatenate(unknown), min(freedom), stderr)
