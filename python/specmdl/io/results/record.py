"""The record of how a result was made, which every format that loads back carries.

It is a .npz archive of a JSON header and plain arrays, and each format keeps it as bytes.
"""

from __future__ import annotations

import io
import json
import math
import tempfile
import zipfile
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from specmdl import blocks, datasets, layout
from specmdl.io.results.raw import Pile
from specmdl.result import FORMAT_VERSION, Field, Frame, joined, kind_named
from specmdl.spectra import Georeference

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from numpy.typing import NDArray

    from specmdl.result import Parts, Result

NAME = "specmdl_record"
NOT_A_RESULT = "it is not a result as specmdl saved it; to read spectra use read_spectra"
MOST_BYTES_READ = 2**27
"""A larger result is loaded memory-mapped."""
_VECTORS = ("axis", "fwhm", "good_channels")


def to_bytes(result: Result[Any], *, with_hidden: bool = False) -> bytes:
    """What `write` writes."""
    write(result, buffer := io.BytesIO(), with_hidden=with_hidden)
    return buffer.getvalue()


def write(result: Result[Any], file: IO[bytes], *, with_hidden: bool) -> None:
    """The record, if need be `with_hidden`: the arrays that an image has no bands for."""
    arrays, frame, (setup, setup_arrays) = layout.of(result), result._frame, result._record()
    coords = None if frame.coords is None else datasets.plain(frame.coords)
    header = result._provenance() | {
        "shape": result.shape,
        "setup": setup,
        "arrays": {
            name: (field.dims, field.band, field.derived, shape, dtype.str)
            for name, (field, shape, dtype) in arrays.items()
        },
        "georeference": result.georeference,
        "spectrum_names": result.spectrum_names,
        "unit": frame.unit,
        "dims": frame.dims,
        "coords": None
        if coords is None
        else [(name, dims, attrs) for name, (dims, _, attrs) in coords.items()],
        "run": result._run,
    }
    entries = {"header": np.array(json.dumps(header).encode())}
    entries |= {name: getattr(frame, name) for name in _VECTORS}
    entries |= {f"setup.{name}": values for name, values in setup_arrays.items()}
    entries |= {f"coords.{number}": values for number, (_, values, _) in enumerate((coords or {}).values())}
    if with_hidden:
        entries |= {f"hidden.{name}": result._shown(name) for name in _hidden(arrays)}
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        for name, values in entries.items():
            if values is not None:
                # A library or a covariance would hardly shrink.
                is_measured = name.startswith("setup.") and np.asarray(values).dtype.kind == "f"
                archive.compression = zipfile.ZIP_STORED if is_measured else zipfile.ZIP_DEFLATED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def _hidden(arrays: layout.Layout) -> list[str]:
    return [
        name for name, (field, _, _) in layout.filled(arrays).items() if not (field.band or field.derived)
    ]


class Record:
    """A record that has been read, and the ways to complete it to a result."""

    def __init__(self, content: bytes) -> None:
        if not zipfile.is_zipfile(io.BytesIO(content)):
            raise ValueError("it is truncated, or not a result that specmdl saved")
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            self._header = header = json.loads(archive["header"].item())
            if header["specmdl_format"] > FORMAT_VERSION:
                raise ValueError(
                    f"it is in format {header['specmdl_format']}, from specmdl {header['specmdl_version']}, "
                    f"and this version reads up to format {FORMAT_VERSION}; upgrade specmdl"
                )
            self._entries = dict(archive)
        self.shape = tuple(header["shape"])
        self.arrays = {
            name: layout.Array(Field(tuple(dims), band=band, derived=derived), tuple(shape), np.dtype(dtype))
            for name, (dims, band, derived, shape, dtype) in header["arrays"].items()
        }
        self.kind = kind_named(header["specmdl_kind"])
        self.setup = self.kind._restore(header["setup"], self._under("setup."))

    def with_parts(self, parts: Parts) -> Result[Any]:
        """The result, given its parts."""
        header, place, values = self._header, self._header["georeference"], self._under("coords.")
        coords = {
            name: (tuple(dims), values[str(number)], attrs)
            for number, (name, dims, attrs) in enumerate(header["coords"] or ())
        }
        frame = Frame(
            unit=header["unit"],
            dims=header["dims"] and tuple(header["dims"]),
            coords=None if header["coords"] is None else coords,
            **{name: self._entries.get(name) for name in _VECTORS},
        )
        result = self.kind(
            parts,
            self.shape,
            self.setup,
            georeference=place and Georeference(place[0], tuple(place[1]), place[2]),
            spectrum_names=header["spectrum_names"] and tuple(header["spectrum_names"]),
            _frame=frame,
            _run=header["run"],
        )
        if not result._is_consistent():
            raise ValueError("its arrays do not agree with each other; it was changed after it was saved")
        return result

    def with_cube(self, values: NDArray[Any]) -> Result[Any]:
        """The result, given the mapped values of an image that is a cube."""
        ((name, array),) = layout.bands(self.arrays).items()
        values = np.array(values) if values.nbytes <= MOST_BYTES_READ else np.asarray(values)
        shown = {name: values.reshape(math.prod(self.shape), *array.shape)} | self._under("hidden.")
        return self.with_parts(self._parts(shown, math.prod(self.shape)))

    def with_bands(self, read: Callable[[blocks.Index, list[int]], NDArray[Any]], size: int) -> Result[Any]:
        """The result, given a way to `read` some bands of an image, in a box of up to `size` pixels."""
        bands, hidden = layout.bands(self.arrays), self._under("hidden.")
        is_needed = [not array.field.derived for array in bands.values() for _ in range(array.size)]
        sizes = {name: array.size for name, array in bands.items() if not array.field.derived}
        numbers, ends = np.flatnonzero(is_needed).tolist(), np.cumsum([*sizes.values()])

        def shown(span: blocks.Span) -> Parts:
            stacks = np.split(read(span.box, numbers).reshape(len(numbers), -1), ends[:-1])
            found = {name: stack.T for name, stack in zip(sizes, stacks, strict=True)}
            return found | {name: values[span.start : span.stop] for name, values in hidden.items()}

        return self._assembled(shown, layout.image_shape(self.shape), size)

    def with_arrays(self, stored: Mapping[str, Any]) -> Result[Any]:
        """The result, given named arrays that can be read by slices, with the axes in the order of a file."""

        def shown(span: blocks.Span) -> Parts:
            found = {}
            for name, array in layout.filled(self.arrays).items():
                if array.is_spectral:
                    found[name] = np.asarray(stored[name][(*span.box, ...)])
                elif not array.field.derived:
                    maps = stored[name][(*(slice(None),) * len(array.shape), *span.box, ...)]
                    found[name] = np.asarray(maps).reshape(array.size, -1).T
            return found

        return self._assembled(shown, self.shape, layout.piece_size(self.arrays))

    def _under(self, prefix: str) -> Parts:
        return {
            key.removeprefix(prefix): values
            for key, values in self._entries.items()
            if key.startswith(prefix)
        }

    def _parts(self, shown: Parts, count: int) -> Parts:
        """The parts of `count` pixels, from arrays in any type. Those without numbers need not be given."""
        typed = {
            name: np.ascontiguousarray(shown[name] if count * math.prod(shape) else [], dtype).reshape(
                count, *shape
            )
            for name, (field, shape, dtype) in self.arrays.items()
            if not field.derived
        }
        return self.kind._parts_from(typed, self.setup)

    def _assembled(
        self, shown: Callable[[blocks.Span], Parts], shape: tuple[int, ...], size: int
    ) -> Result[Any]:
        count, empty = math.prod(shape), self._parts({}, 0)
        spans = blocks.spans(shape, size)
        pieces: Iterator[Parts] = (self._parts(shown(span), span.stop - span.start) for span in spans)
        if (
            count * sum(part.itemsize * math.prod(part.shape[1:]) for part in empty.values())
            <= MOST_BYTES_READ
        ):
            return self.with_parts(joined(chain([empty], pieces), count, self.kind.listed))
        with tempfile.TemporaryDirectory(prefix="specmdl-", ignore_cleanup_errors=True) as folder:
            pile = Pile(Path(folder), empty)
            for parts in pieces:
                pile.add(parts)
            return self.with_parts(pile.mapped())
