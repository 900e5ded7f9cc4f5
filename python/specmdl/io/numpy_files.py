"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

from __future__ import annotations

import math
import struct
import zipfile
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from specmdl.io.variables import Variable, assemble

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from specmdl.io.request import Request
    from specmdl.spectra import Spectra

_MOST_BYTES_UNPACKED = 2**25
_MOST_DEFLATED = 1032


def read_npy(path: Path, request: Request) -> Spectra:
    """Map one array."""
    with path.open("rb") as file:
        *_, dtype = _describe(file, path.stat().st_size)
    if dtype.kind not in "fiub":
        raise ValueError(f"it holds {dtype} values; save a plain array of real numbers")
    array = Variable("", np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)))
    return assemble([array], request._replace(variable=None), usual="numpy")


def read_npz(path: Path, request: Request) -> Spectra:
    """Read the spectra among the arrays of an archive."""
    with zipfile.ZipFile(path) as archive:
        members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        arrays = [Variable(info.filename[:-4], _Member(path, archive, info)) for info in members]
    plain = [array for array in arrays if not array.values.dtype.hasobject]
    return assemble(plain, request, usual="numpy")


class _Member:
    """An array in an archive, which is mapped or unpacked when first used."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        self._path, self._info = path.absolute(), info
        self._values: NDArray[Any] | None = None
        with archive.open(info) as file:
            self.shape, _, self.dtype = _describe(
                file, min(info.file_size, _MOST_DEFLATED * path.stat().st_size)
            )

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        # Unpacking also tests the checksum, which is worth more than the memory of a small array.
        if self._values is None and self._info.file_size > _MOST_BYTES_UNPACKED:
            self._values = mapped(self._path, self._info)
        if self._values is None:
            with np.load(self._path, allow_pickle=False) as archive:
                values = archive[self._info.filename]
            values.setflags(write=False)
            self._values = values
        return self._values[index]


def mapped(path: Path, member: zipfile.ZipInfo) -> NDArray[Any] | None:
    """A view of an array in an archive, unless it is compressed. It need not be aligned."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    with path.open("rb") as file:
        # A member's header ends with the lengths of the name and the extra field that follow it.
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        shape, is_fortran, dtype = _describe(file, path.stat().st_size)
        if dtype.hasobject or 0 in shape:
            return None
        return np.asarray(np.memmap(path, dtype, "r", file.tell(), shape, "F" if is_fortran else "C"))


def _describe(file: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if not dtype.hasobject and file.tell() + math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"an array of {shape} {dtype} does not fit in {size:,} bytes; it is truncated")
    return shape, is_fortran, dtype
