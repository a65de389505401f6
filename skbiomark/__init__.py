"""Estimators that turn raw assay data into biomarkers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .multiplex import MultiplexConcentrationModel
    from .qindex import NonlinearQIndex, QuantileIndexRegressor
    from .quantico import QuanticoRegressor
    from .titer import CensoredTiterRegressor

__all__ = [
    "CensoredTiterRegressor",
    "MultiplexConcentrationModel",
    "NonlinearQIndex",
    "QuanticoRegressor",
    "QuantileIndexRegressor",
]

_SUBPACKAGES = ["cells", "qindex", "multiplex", "titer", "quantico", "datasets", "plot"]
_PART_OF = dict(zip(__all__, ["titer", "multiplex", "qindex", "quantico", "qindex"], strict=True))


def __getattr__(name: str) -> Any:
    # A part is imported on first use, so that nobody waits for the other four.
    if name in _PART_OF:
        return getattr(import_module(f".{_PART_OF[name]}", __name__), name)
    if name in _SUBPACKAGES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
