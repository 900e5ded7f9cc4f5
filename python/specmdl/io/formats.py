"""Picks the reader for a file, and turns whatever goes wrong in it into one clear error."""

from __future__ import annotations

import importlib
import math
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from specmdl import limits
from specmdl.io.request import ChoiceError, Request

if TYPE_CHECKING:
    from collections.abc import Iterator

    from specmdl.spectra import Spectra

_LONGEST_CAUSE = 600
_READERS = {
    "envi.read": ".hdr .sli .img .bsq .bil .bip",
    "numpy_files.read_npy": ".npy",
    "numpy_files.read_npz": ".npz",
    "matlab.read": ".mat",
    "tables.read": ".csv .tsv .txt .dat .tab .asc .prn .xy .xs .dpt",
    "jcamp_dx.read": ".jdx .dx .jcamp .jcm",
    "geotiff.read": ".tif .tiff",
    "fits.read": ".fits .fit .fts .fits.gz",
    "hierarchies.read_hdf5": ".h5 .hdf5 .he5 .hdf .nc .nc4 .cdf",
    "hierarchies.read_zarr": ".zarr",
}
_BY_ENDING = {ending: reader for reader, endings in _READERS.items() for ending in endings.split()}


def as_path(path: str | PathLike[str]) -> Path:
    """`path`, checked to be one."""
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path is {type(path).__name__}; give the path of a file or a folder")
    return Path(path).expanduser()


def check_exists(path: Path) -> None:
    """Raise unless `path` is a file or a folder. Reading a pipe or a device might never end."""
    if not (path.is_file() or path.is_dir()):
        raise ValueError("it is not a regular file" if path.exists() else "there is no such file")


def reader_of(path: Path) -> str | None:
    """The name of the reader for `path`, if there is one."""
    if path.is_dir():
        is_store = any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))
        return "hierarchies.read_zarr" if is_store else None
    name = path.name.lower()
    reader = _BY_ENDING.get(".fits" if name.endswith(".fits.gz") else path.suffix.lower())
    if reader is None or name.endswith(".dat"):
        from specmdl.io.envi import header_of

        return "envi.read" if header_of(path) else reader
    return reader


def read_file(path: Path, request: Request) -> Spectra:
    """The spectra in one file."""
    reader = reader_of(path)
    if reader is None:
        raise ValueError(f"its format is not known; use ENVI or one of {' '.join(_READERS.values())}")
    module, function = reader.split(".")
    spectra: Spectra = getattr(importlib.import_module(f"specmdl.io.{module}"), function)(path, request)
    limits.check(math.prod(spectra.shape), limits.FILE_VALUES, "values", "the header must be wrong")
    limits.check(spectra.shape[-1], limits.CHANNELS, "channels", "check which axis is the spectral one")
    return spectra.changed(files=tuple(file.absolute() for file in spectra.files or (path,)))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name `path` in any error. Libraries raise all kinds on a damaged file; they become ValueError."""
    try:
        yield
    except ChoiceError as error:
        raise ChoiceError(f"{path}: {error.problem}", error.keyword, error.choices) from None
    except ImportError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        if len(cause) > _LONGEST_CAUSE:
            cause = f"{cause[: _LONGEST_CAUSE // 2]} ... {cause[-_LONGEST_CAUSE // 2 :]}"
        if type(error) is not ValueError and not isinstance(error, PermissionError):
            cause += "; it may be truncated, damaged or in another format"
        raise ValueError(f"cannot read {path}: {cause}") from error
