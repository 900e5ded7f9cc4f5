"""The simplest model that each spectrum supports, by Minimum Description Length."""

from importlib import import_module
from typing import TYPE_CHECKING

from specmdl._core import __version__, vector_width

if TYPE_CHECKING:
    from specmdl import codes, nmdl, stokes
    from specmdl.absorption import optical_depth
    from specmdl.denoising.basis import PixelStatus
    from specmdl.denoising.result import Denoised
    from specmdl.denoising.run import denoise
    from specmdl.io import load, read_library, read_spectra
    from specmdl.library import Library
    from specmdl.noise import Noise
    from specmdl.ranking import Ranking, compare
    from specmdl.selection.explanation import Explanation, Model
    from specmdl.selection.packed import Status
    from specmdl.selection.result import Selection
    from specmdl.selection.selector import Selector, select
    from specmdl.spectra import Spectra
else:
    # Everything loads on first use, so that a job pays only for itself, and `--help` not even for NumPy.
    _MODULES = ("codes", "io", "nmdl", "stokes")
    _NAMES = {
        "absorption": "optical_depth",
        "denoising.basis": "PixelStatus",
        "denoising.result": "Denoised",
        "denoising.run": "denoise",
        "io": "load read_library read_spectra",
        "library": "Library",
        "noise": "Noise",
        "ranking": "Ranking compare",
        "selection.explanation": "Explanation Model",
        "selection.packed": "Status",
        "selection.result": "Selection",
        "selection.selector": "Selector select",
        "spectra": "Spectra",
    }
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"specmdl.{name}")
        if name in _HOMES:
            return globals().setdefault(name, getattr(import_module(f"specmdl.{_HOMES[name]}"), name))
        raise AttributeError(f"module 'specmdl' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Denoised",
    "Explanation",
    "Library",
    "Model",
    "Noise",
    "PixelStatus",
    "Ranking",
    "Selection",
    "Selector",
    "Spectra",
    "Status",
    "__version__",
    "codes",
    "compare",
    "denoise",
    "load",
    "nmdl",
    "optical_depth",
    "read_library",
    "read_spectra",
    "select",
    "stokes",
    "vector_width",
]
