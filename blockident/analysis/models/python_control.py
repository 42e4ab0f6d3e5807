"""What every export to python-control shares."""

from typing import Any

from blockident.errors import refuse


def control_module() -> Any:
    try:
        import control
    except ImportError:
        raise refuse("to_control", "needs python-control. Run: pip install control") from None
    return control


def signal_names(inputs: tuple[str, ...], outputs: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the keywords that name a system's channels. python-control allows no dot in a name."""
    named = {"inputs": inputs, "outputs": outputs}
    return {
        key: [name.replace(".", "_") for name in names] for key, names in named.items() if names
    }
