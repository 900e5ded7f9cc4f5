"""Reading spectra, libraries and saved results. Each reader is imported when it is first needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from specmdl.io.request import ChoiceError

if TYPE_CHECKING:
    from os import PathLike

    from specmdl.library import Library
    from specmdl.spectra import Spectra

__all__ = ["ChoiceError", "ReadOptions", "load", "read_library", "read_spectra"]


class ReadOptions(TypedDict, total=False):
    """The keywords of `read_spectra` and `read_library`."""

    variable: str | None
    spectral_axis: int | None
    n_channels: int | None
    unit: str | None
    scale: float | None
    transmittance: str | None
    has_axis: bool | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None


def read_spectra(path: str | PathLike[str], **options: Unpack[ReadOptions]) -> Spectra:
    """Open one spectrum, a table, a cube, or a folder of spectra. Cubes are read part by part.

    A file that can be read in several ways raises `ChoiceError`, naming the keyword that decides:

    variable: the array to read, in a file that has several.
    spectral_axis: the spectral dimension as stored; in a table, 0 means spectra in columns.
    n_channels: a hint, used only where the file does not settle those two.
    unit: the unit of the axis. An axis whose file states another unit is converted.
    scale: a factor for the values, on top of the file's own.
    transmittance: "absorbance" or "optical_depth" to convert transmittance, or "keep".
    has_axis: whether a table's first row or column is the axis, where its heading does not say.
    delimiter, decimal, encoding: how a text file is written.
    """
    from specmdl.io import reading

    return reading.spectra(path, options)


def read_library(path: str | PathLike[str], **options: Unpack[ReadOptions]) -> Library:
    """Read a library from a file or a folder, with the keywords of `read_spectra`.

    Repeated names are numbered, and channels that the file marks as bad are NaN.
    """
    from specmdl.io import reading

    return reading.library(path, options)


def load(path: str | PathLike[str]) -> Any:
    """Read back what `save` or `out=` wrote, in any format but CSV. Nothing is unpickled."""
    from specmdl.io import results

    return results.load(path)
