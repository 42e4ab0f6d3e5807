"""The kinds of model that can be asked for by name, and `fit`."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from blockident.analysis.fitting import arx, block_oriented, prediction_error
from blockident.analysis.fitting.family import ModelFamily, OrderOptions
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.grey_box import GreyBoxFamily
from blockident.analysis.fitting.named_signals import named_record
from blockident.analysis.records import Seconds, checked_record, with_names
from blockident.analysis.selection import search
from blockident.blocks.physical.equations import Equations
from blockident.errors import listing, refuse
from blockident.settings import Settings

MODEL_FAMILIES: dict[str, type[ModelFamily]] = {
    "auto": search.AutoFamily,
    "any": search.AnyFamily,
    "process": search.ProcessFamily,
    "ss": search.StateSpaceFamily,
    "fir": search.FIRFamily,
    "regularised-arx": search.RegularisedARXFamily,
    "narx": search.NARXFamily,
    "arx": arx.ARXFamily,
    "armax": prediction_error.ARMAXFamily,
    "oe": prediction_error.OutputErrorFamily,
    "bj": prediction_error.BoxJenkinsFamily,
    "hammerstein": block_oriented.HammersteinFamily,
    "wiener": block_oriented.WienerFamily,
    "hammerstein-wiener": block_oriented.HammersteinWienerFamily,
}


def _known_kind(name: str) -> str:
    kind = name.lower().replace("_", "-").replace("regularized", "regularised")
    if kind not in MODEL_FAMILIES:
        raise ValueError(f"must be one of {', '.join(MODEL_FAMILIES)}")
    return kind


class FitOptions(Settings):
    model: Annotated[str, AfterValidator(_known_kind)]
    intercept: bool
    degree: int | None = Field(ge=1, le=10)
    dt: Seconds | None

    @classmethod
    def of(cls, model: Any, intercept: bool, degree: int | None, dt: float | None) -> "FitOptions":
        if not isinstance(model, Equations):
            return cls(model=model, intercept=intercept, degree=degree, dt=dt)
        if degree is not None or intercept is not True:
            name = "intercept" if degree is None else "degree"
            raise refuse(name, "is not for Equations. Write the term into them instead.")
        return cls(model="any", intercept=False, degree=None, dt=dt)

    def family(self, orders: dict[str, Any]) -> ModelFamily:
        given = {name: order for name, order in orders.items() if order is not None}
        name = self.model
        if name == "auto" and given.keys() & OrderOptions.model_fields:  # they are an ARX model's
            name = "arx"
        if name in ("auto", "any") and given:
            order = next(iter(given))
            if kinds := [own for own, kind in MODEL_FAMILIES.items() if order in kind.order_names]:
                raise refuse(
                    order,
                    f"is for one kind of model. Give model (--model) as one of {listing(kinds)}.",
                )
        return MODEL_FAMILIES[name](name, given, self.intercept, self.degree)


def fit(
    u: Any,
    y: Any,
    model: str | Equations = "arx",
    *,
    intercept: bool = True,
    degree: int | None = None,
    dt: float | None = None,
    **orders: Any,
) -> Fit:
    """Fit a model to a whole record.

    The polynomial models are A(q) y = B(q)/F(q) u + intercept + C(q)/D(q) e, by the
    prediction-error method (PEM) of Ljung (1999), "System Identification: Theory for the User".

    u: the inputs, with a column for each. NaN is a missing sample.
    y: the output or, for a linear model, several outputs.
    model: arx, any other kind that `identify` takes, or Equations for a grey-box fit. Then u and y
        may be mappings by the names in those, u may be None, and both may be lists of logs.
    intercept: whether to estimate a constant term.
    degree: the degree of a nonlinear model's polynomials.
    dt: the sample time. Series with a time index have their own, and are aligned by it.
    orders: those of the model, such as na, nb and nk. Any that are left out are chosen. For
        Equations, `estimate` names the parameters to fit, which by default are all, and
        `known_initial` the states whose first values are not to be fitted.

    Example:
        >>> log = bi.read_log("heater.csv")
        >>> fit = bi.fit(log["power (%)"], log["temperature (°C)"])
        >>> fit.orders
        {'na': 2, 'nb': 1, 'nk': 2}
        >>> fit.model.A.round(2).tolist()
        [1.0, -1.41, 0.46]
    """
    options = FitOptions.of(model, intercept, degree, dt)
    if isinstance(model, Equations):
        record = named_record(model, u, y, options.dt)
        return GreyBoxFamily.of(model, record.input_names, record.output_names, **orders).fit(
            record
        )
    record = with_names(checked_record("fit", u, y, options.dt, several_outputs=True), u, y)
    return options.family(orders).fit_outputs(record)
