"""Results as .npz: the parts as they are, and the record."""

from __future__ import annotations

import math
import os
import struct
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import datasets, layout
from specmdl.io import numpy_files
from specmdl.io.results import record

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from specmdl.result import Result

_CHANNELS = "input/"
_ALIGNMENT, _PADDING_FIELD = 64, 0xD935
# A member's own header, its ZIP64 field, and the head of the padding field.
_FIXED_HEADER_BYTES = 30 + 20 + 4
_WRITTEN_BYTES = 2**22


def write_npz(result: Result[Any], path: Path) -> None:
    """Write the parts in the leading shape, uncompressed so that they can be mapped."""
    entries: dict[str, Any] = {
        name: part if name in result.listed else part.reshape(result.shape + part.shape[1:])
        for name, part in result._parts.items()
    }
    if any(array.is_spectral for array in layout.of(result).values()):
        unit = f" ({result._frame.unit})" if result._frame.unit else ""
        for name, values in datasets.channel_vectors(result).items():
            entries[_CHANNELS + name + ("" if values.dtype == bool else unit)] = values
    entries[record.NAME] = np.frombuffer(record.to_bytes(result), np.uint8)
    with (
        path.open("wb") as file,
        ThreadPoolExecutor(1, "specmdl-flusher") as flusher,
        zipfile.ZipFile(file, "w") as archive,
    ):
        flushes: list[Future[None]] = []
        for name, values in entries.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # An extra field of zeros moves the values to where a mapped array is aligned.
            padding = -(file.tell() + _FIXED_HEADER_BYTES + len(member.filename.encode())) % _ALIGNMENT
            member.extra = struct.pack(f"<HH{padding}x", _PADDING_FIELD, padding)
            with archive.open(member, "w", force_zip64=True) as content:
                flat = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
                header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
                np.lib.format.write_array_header_1_0(content, header)
                for start in range(0, len(flat), _WRITTEN_BYTES):
                    content.write(flat[start : start + _WRITTEN_BYTES].data)
                    # The disk takes what is written so far while the rest is, instead of all at the end.
                    if len(flat) > _WRITTEN_BYTES and (not flushes or flushes[-1].done()):
                        flushes.append(flusher.submit(os.fsync, file.fileno()))
        for flush in flushes:
            flush.result()


def read_npz(path: Path, *, is_mapped: bool = False) -> Result[Any]:
    """Read what `write_npz` wrote. A large file is always mapped."""
    if not zipfile.is_zipfile(path):
        raise ValueError("it is truncated, or not a result that specmdl saved")
    with np.load(path, allow_pickle=False) as archive:
        if record.NAME not in archive:
            raise ValueError(record.NOT_A_RESULT)
        saved, parts = record.Record(archive[record.NAME].tobytes()), {}
        is_mapped = is_mapped or path.stat().st_size > record.MOST_BYTES_READ
        for name in archive:
            if name != record.NAME and not name.startswith(_CHANNELS):
                mapped = _mapped(path, archive.zip.getinfo(f"{name}.npy")) if is_mapped else None
                part = archive[name] if mapped is None else mapped
                count, rank = math.prod(saved.shape), len(saved.shape)
                is_shaped = name not in saved.kind.listed and part.shape[:rank] == saved.shape
                parts[name] = part.reshape(count, *part.shape[rank:]) if is_shaped else part
    return saved.with_parts(parts)


def find_npz(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    with np.load(path, allow_pickle=False) as archive:
        return archive[record.NAME].tobytes() if record.NAME in archive else None


def _mapped(path: Path, member: zipfile.ZipInfo) -> NDArray[Any] | None:
    """An array that lies in the archive as it would in memory."""
    found = numpy_files.mapped(path, member)
    return found if found is not None and found.flags.aligned and found.flags.c_contiguous else None
