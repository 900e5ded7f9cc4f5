"""MATLAB files: the classic format, and version 7.3, which is HDF5."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl.extras import require
from specmdl.io import labels
from specmdl.io.variables import Variable, assemble
from specmdl.spectra import transposed

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from numpy.typing import NDArray

    from specmdl.io.request import Request
    from specmdl.spectra import Spectra


def read(path: Path, request: Request) -> Spectra:
    """Read the spectra among the variables of a .mat file, and the fields of its structures."""
    scipy_io = require("scipy.io", "io")
    if scipy_io.matlab.matfile_version(path)[0] == 2:
        variables = _hdf5(require("h5py", "io").File(path, "r"))
    else:
        content = scipy_io.loadmat(path)
        variables = (v for name in content if name[:2] != "__" for v in _classic(name, content[name]))
    return assemble(list(variables), request, usual="matlab")


def _classic(name: str, value: Any) -> Iterator[Variable]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for field in value.dtype.names if value.size == 1 else ():
            yield from _classic(f"{name}/{field}", value[field].item())
    elif value.dtype.hasobject:
        if all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in value.flat):
            yield Variable(name, np.array(["".join(cell.flat) for cell in value.flat]))
    elif value.dtype == np.uint8 and value.ndim == 2 and labels.role(name) == "name" and value.min() > 8:
        yield Variable(name, _characters(value))
    else:
        value.setflags(write=False)
        yield Variable(name, value)


def _hdf5(group: Any) -> Iterator[Variable]:
    for key, item in group.items():
        if key.startswith("#") or item.attrs.get("MATLAB_empty") or "MATLAB_sparse" in item.attrs:
            continue
        name, kind = item.name[1:], item.attrs.get("MATLAB_class")
        if hasattr(item, "items"):
            yield from _hdf5(item)
        elif kind == b"char":
            yield Variable(name, _characters(item[()].T))
        elif kind == b"cell":
            cells = [group.file[reference] for reference in item[()].T.flat]
            if all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells):
                yield Variable(name, np.array([_characters(cell[()].reshape(1, -1))[0] for cell in cells]))
        elif item.dtype.kind in "fiu" and "MATLAB_object_decode" not in item.attrs:
            # MATLAB writes column by column, so HDF5 sees its dimensions reversed.
            yield Variable(name, transposed(item, tuple(reversed(range(item.ndim)))))


def _characters(codes: NDArray[Any]) -> NDArray[np.str_]:
    return np.array(["".join(map(chr, row)) for row in codes])
