"""A job, and its input as the blocks that it is applied to."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specmdl import blocks
from specmdl.result import Frame, Result
from specmdl.spectra import Spectra

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Sequence

    from numpy.typing import NDArray

    from specmdl.result import Parts

type Work = Callable[..., Any]
"""Takes the number of a block's first pixel, the threads, the block, and what lies beside it."""
type Mapper = Callable[[Work, int], Generator[tuple[int, Any]]]
"""For each block from some pixel on, gives where it ends and what the work makes of it."""

_BLOCK_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Job[Kind: Result[Any]]:
    """What is done to each pixel, with all that was learnt frozen in it. It must pickle."""

    apply: Callable[..., Parts]
    """Takes a block (of no pixels too), the threads, and what lies beside the block."""
    kind: type[Kind]
    setup: Any
    seconds: float
    """A guess at one pixel's cost on one thread."""
    _: KW_ONLY
    threads: int | None = None
    item_ndim: int = 1
    """How many of the last axes belong to one pixel."""
    least: int = 1
    """The fewest pixels for each thread that are worth a block."""
    identity: Any = None
    """What must be the same to resume. None stands for the whole record of the setup."""

    def __call__(self, start: int, threads: int, block: NDArray[Any], *beside: NDArray[Any]) -> Parts:
        return self.apply(block, threads, *beside)

    def block_size(self, threads: int) -> int:
        """The pixels that take about half a second."""
        return threads * max(int(_BLOCK_SECONDS / max(self.seconds, 1e-12)), self.least, 1)


class Feed(NamedTuple):
    """The spectra, and any other arrays that share their leading `shape`."""

    batches: tuple[blocks.Batch, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, batch: blocks.Batch, beside: Sequence[Any], item_ndim: int) -> Feed:
        """The feed of spectra whose last `item_ndim` axes are a pixel's."""
        shape = batch.shape[:-item_ndim]
        others = tuple(one if isinstance(one, np.ndarray) else blocks.as_batch(one) for one in beside)
        for other in others:
            if other.shape[: len(shape)] != shape:
                raise ValueError(
                    f"an array of shape {other.shape} does not match the spectra's {batch.shape}"
                )
        return cls((batch, *others), shape)

    @property
    def pixels(self) -> int:
        """How many there are."""
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The numbers that are read for each pixel."""
        return sum(math.prod(batch.shape[len(self.shape) :]) for batch in self.batches)

    @property
    def is_lazy(self) -> bool:
        """Whether the work is left to Dask."""
        return blocks.is_lazy(self.batches[0])

    def needs_no_copy(self) -> bool:
        """Whether blocks of any size can be read where they lie."""
        arrays = [
            one.stored if isinstance(one, Spectra) and one.is_as_stored else one for one in self.batches
        ]
        return all(
            isinstance(one, np.ndarray)
            and blocks.is_native(one)
            and (len(self.shape) < 3 or one.flags.c_contiguous)
            for one in arrays
        )

    def is_mapped(self) -> bool:
        """Whether the spectra lie in a memory-mapped file."""
        return blocks.mapping_of(getattr(self.batches[0], "stored", self.batches[0])) is not None

    def is_in_memory(self) -> bool:
        """Whether a block takes no reading at all."""
        return self.needs_no_copy() and not any(map(blocks.files_of, self.batches))

    def read(self, box: blocks.Index = ()) -> list[NDArray[Any]]:
        """A block of each array."""
        return [as_block(_read(batch, box), batch.ndim - len(self.shape)) for batch in self.batches]

    def empty(self) -> list[NDArray[Any]]:
        """Blocks of no pixels, in the types that real ones have."""
        found = []
        for batch in self.batches:
            make = np.ma.empty if hasattr(batch, "mask") else np.empty
            found.append(blocks.read(make((0, *batch.shape[len(self.shape) :]), batch.dtype)))
        return found

    def origin(self) -> dict[str, Any]:
        """What a result keeps of the spectra's file or coordinates."""
        if not isinstance(batch := self.batches[0], Spectra):
            return {"files": files} if (files := blocks.files_of(batch)) else {}
        frame = Frame(*(getattr(batch, name) for name in Frame._fields))
        names = batch.names if len(batch.names or ()) == self.pixels else None
        return {
            "georeference": batch.georeference,
            "files": batch.files,
            "spectrum_names": names,
            "_frame": frame,
        }


def _read(batch: blocks.Batch, box: blocks.Index) -> NDArray[Any]:
    # Spectra keep their last axis whole, but a map beside them has no other.
    return blocks.read(
        np.asarray(batch) if len(box) == batch.ndim and isinstance(batch, Spectra) else batch, box
    )


def as_block(values: NDArray[Any], item_ndim: int) -> NDArray[Any]:
    """`values` with one or two leading axes."""
    rank = values.ndim - item_ndim
    return values if rank in (1, 2) else values.reshape(math.prod(values.shape[:rank]), *values.shape[rank:])
