"""From a file or a folder to spectra or a library, with the caller's options applied."""

from __future__ import annotations

import codecs
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np

from specmdl import axes
from specmdl.io import ReadOptions, formats, transmittance
from specmdl.io.request import ChoiceError, Request
from specmdl.library import Library, check_size, combine, unique_names
from specmdl.spectra import Source, Spectra, whole

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NOT_DATA = r"(?i)[.~].*|(readme|source|licen[cs]e|notes?|copying|changelog)(\.\w+)?"


def spectra(path: str | os.PathLike[str], options: ReadOptions) -> Spectra:
    """The spectra of a file, or of a folder's files stacked."""
    path = formats.as_path(path)
    parts, is_folder = _parts(path, options, library=False)
    found = _stacked(parts) if is_folder else parts[0]
    return found.changed(source=Source(path.absolute(), options, found.stored))


def _stacked(parts: list[Spectra]) -> Spectra:
    first = parts[0]
    for part in parts:
        _check_alike(part, first, same_grid=True)
    blocks = [np.asarray(part).reshape(-1, part.shape[-1]) for part in parts]
    good = [part.good_channels for part in parts if part.good_channels is not None]
    return Spectra(
        np.concatenate(blocks),
        axis=first.axis,
        unit=first.unit,
        fwhm=first.fwhm,
        good_channels=np.logical_and.reduce(good) if good else None,
        names=unique_names([name for part in parts for name in _names_in_folder(part)]),
        files=tuple(file for part in parts for file in part.files),
    )


def library(path: str | os.PathLike[str], options: ReadOptions) -> Library:
    """The library in a file, or in a folder's files, which may each have their own grid."""
    parts, is_folder = _parts(formats.as_path(path), options, library=True)
    if not is_folder:
        names = parts[0].names or ((parts[0].files[0].stem,) if math.prod(parts[0].shape[:-1]) == 1 else None)
        return _library(parts[0], names)
    for part in parts:
        _check_alike(part, parts[0], same_grid=False)
    libraries = [_library(part, _names_in_folder(part)) for part in parts]
    return combine(libraries, [name for one in libraries for name in one.names])


def _parts(path: Path, options: ReadOptions, *, library: bool) -> tuple[list[Spectra], bool]:
    """What each file holds, with all axes in one unit, and whether `path` is a folder of files."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; use {', '.join(ReadOptions.__annotations__)}")
    unit, scale = axes.as_unit(options.get("unit")), options.get("scale")
    asked: dict[str, Any] = {key: value for key, value in options.items() if key in Request._fields}
    request = Request(library, **asked)
    _check_options(request, scale)
    with formats.blaming(path):
        formats.check_exists(path)
        is_folder = path.is_dir() and formats.reader_of(path) is None
        files = _listing(path) if is_folder else [path]
    parts: list[Spectra] = []
    seen: set[Path] = set()
    for file in files:
        if file.absolute() not in seen:
            with formats.blaming(file):
                parts.append(_read_file(file, request))
            seen.update(parts[-1].files)
    some_marked = any(map(transmittance.is_marked, parts))
    common_unit = unit or next((part.unit for part in parts if part.unit), None)
    for index, part in enumerate(parts):
        with formats.blaming(part.files[0] if is_folder else path):
            part = _in_unit(part, common_unit)
            if scale is not None:
                part = replace(part, scale=part.scale * scale, offset=part.offset * scale)
            if transmittance.is_marked(part) or not some_marked:
                part = transmittance.resolve(part, options.get("transmittance"))
        parts[index] = part
    return parts, is_folder


def _read_file(path: Path, request: Request) -> Spectra:
    """Of the arrays in a de-noised file, the cube is meant."""
    try:
        return formats.read_file(path, request)
    except ChoiceError as error:
        from specmdl.io import results

        if error.keyword != "variable" or request.variable or results.find_setup(path, "denoising") is None:
            raise
    return formats.read_file(
        path, request._replace(variable="DATA" if path.suffix.lower() == ".fits" else "data")
    )


def _check_options(request: Request, scale: float | None) -> None:
    for name, kinds, accepted in (
        ("variable", str, "the name of an array"),
        ("spectral_axis", int | np.integer, "the number of a dimension"),
        ("n_channels", int | np.integer, "a number of channels"),
        ("has_axis", bool, "True or False"),
    ):
        if (value := getattr(request, name)) is not None and not isinstance(value, kinds):
            raise TypeError(f"{name} is {value!r}; give {accepted}")
    if request.decimal not in (None, ".", ","):
        raise ValueError(f"decimal is {request.decimal!r}; give '.' or ','")
    if request.delimiter is not None and not (
        isinstance(request.delimiter, str) and re.fullmatch(r"[\t !#-/:-~]", request.delimiter)
    ):
        raise ValueError(
            f"delimiter is {request.delimiter!r}; give one character such as ';', or ' ' for any spaces"
        )
    if scale is not None and not (isinstance(scale, int | float | np.number) and 0 < abs(scale) < math.inf):
        raise ValueError(f"scale is {scale!r}; give a finite number other than 0")
    try:
        codecs.lookup(request.encoding or "utf-8")
    except LookupError:
        raise ValueError(f"encoding is {request.encoding!r}; give a name such as 'cp1252'") from None


def _listing(folder: Path) -> list[Path]:
    """The readable files of a folder, in natural order: scan2 before scan10."""
    readers = {
        f: formats.reader_of(f) for f in folder.absolute().iterdir() if not re.fullmatch(_NOT_DATA, f.name)
    }
    files = [
        f for f, reader in readers.items() if reader and (reader != "envi.read" or f.suffix.lower() == ".hdr")
    ]
    if not files:
        raise ValueError("the folder holds no file in a known format")
    return sorted(files, key=lambda f: (re.sub(r"\d+", lambda n: n[0].zfill(20), f.name.lower()), f.name))


def _in_unit(part: Spectra, unit: str | None) -> Spectra:
    if part.axis is None or part.unit in (None, unit):
        return part if part.unit == unit else replace(part, unit=unit)
    fwhm = None if part.fwhm is None else axes.convert_width(part.fwhm, part.axis, part.unit, unit)
    return replace(part, axis=axes.convert(part.axis, part.unit, unit), unit=unit, fwhm=fwhm)


def _check_alike(part: Spectra, first: Spectra, *, same_grid: bool) -> None:
    if part.axis is None or first.axis is None:
        alike = part.axis is first.axis and part.shape[-1] == first.shape[-1]
    else:
        alike = not same_grid or axes.same_axis(first.axis, part.axis)
    if not alike or part.ndim > 2:
        need = "share one axis" if same_grid else "all have an axis, or all the same channels"
        raise ValueError(f"a folder's files must be spectra or tables that {need}, unlike {first} and {part}")


def _names_in_folder(part: Spectra) -> tuple[str, ...]:
    stem, count = part.files[0].stem, math.prod(part.shape[:-1])
    return (stem,) if count == 1 else part.names or tuple(f"{stem}_{row}" for row in range(count))


def _library(part: Spectra, names: tuple[str, ...] | None) -> Library:
    with formats.blaming(part.files[0]):
        if sum(size > 1 for size in part.shape[:-1]) > 1:
            raise ValueError(f"it holds a cube of shape {part.shape}; a library is a list of spectra")
        check_size(math.prod(part.shape[:-1]), part.shape[-1])
        if part.stored.dtype.kind != "f":
            # Scaled integers are exact to double precision if they never pass through single.
            part = replace(part, stored=whole(part.stored).astype(np.float64))
        values = np.asarray(part).reshape(-1, part.shape[-1])
        if names and _ends_in_total(values, names, part.axis):
            values, names = values[:-1], names[:-1]
            part = replace(part, groups=part.groups and part.groups[:-1])
        if names and (empty := np.isnan(values).all(axis=1)).any():
            raise ValueError(f"the spectrum {names[empty.argmax()]!r} has no values; remove it")
        return Library(
            values if part.good_channels is None else np.where(part.good_channels, values, np.nan),
            names and unique_names([normalize("NFC", name) for name in names]),
            axis=part.axis,
            unit=part.unit,
            groups=part.groups and _classes(part.groups),
            fwhm=part.fwhm,
            files=part.files,
        )


def _ends_in_total(values: NDArray[Any], names: tuple[str, ...], axis: NDArray[Any] | None) -> bool:
    """Whether the last spectrum is a spreadsheet's sum of the others, which is no candidate."""
    is_named_so = len(names) > 2 and re.fullmatch(r"(?i)(grand )?totals?:?|sum(me)?:?", names[-1])
    # A spreadsheet's automatic sum takes in a heading that is a number.
    headings = (0,) if axis is None else (0, axis)
    return bool(is_named_so) and any(
        np.allclose(np.nansum(values[:-1], 0) + h, values[-1], 1e-3, 0) for h in headings
    )


def _classes(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Each class in its first spelling. Case counts only in two letters, as in CO and Co."""
    first: dict[str, str] = {}
    composed = (normalize("NFC", label) for label in labels)
    return tuple(first.setdefault(label if len(label) < 3 else label.casefold(), label) for label in composed)
