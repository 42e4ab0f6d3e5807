"""The kind and the orders of a model, in words."""

from typing import Any


def kind_in_words(kind: str) -> str:
    """Name a kind of model, as a heading does."""
    names = {"process": "Process model", "ss": "State space", "regularised-arx": "Regularised ARX"}
    names["equations"] = "Grey-box model"
    return names.get(
        kind, kind.title() if "hammerstein" in kind or kind == "wiener" else kind.upper()
    )


def orders_in_words(orders: dict[str, Any]) -> str:
    """List orders as in "na=2, nb=1". Those of several outputs come output by output."""
    if any(isinstance(own, dict) for own in orders.values()):
        return "; ".join(f"{name}: {orders_in_words(own)}" for name, own in orders.items())
    shown = (
        name for name, order in orders.items() if order or name not in ("zeros", "integrators")
    )
    return ", ".join(f"{name}={orders[name]}" for name in shown)
