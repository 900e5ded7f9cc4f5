"""A run into a file: blocks go to a journal as they finish, and the file appears once all have."""

from __future__ import annotations

import errno
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from specmdl.io import results
from specmdl.io.results import archive, record
from specmdl.io.results.journal import Journal
from specmdl.pipeline import identity, progress

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from pathlib import Path

    from specmdl.pipeline import Target
    from specmdl.pipeline.job import Feed, Job, Mapper
    from specmdl.result import Parts, Result

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def run(job: Job[Any], feed: Feed, example: Result[Any], target: Target, mapped: Mapper) -> Result[Any]:
    """Apply `job` by `mapped(work, start)`, and give the result that is backed by the disk."""
    path, resume, overwrite, inputs = target
    results.check_holds(path, example, feed.shape)
    with _advice_on_room(path), Journal(path, example._parts) as journal:
        fingerprint = identity.of(job, example, feed, mapped)
        origin = feed.origin() | {"_run": fingerprint, "_threads": example._threads}
        if (earlier := journal.identity() if resume else None) is not None:
            _refuse_changes(earlier, fingerprint, path)
            journal.recover()
        elif resume and (finished := _finished(path, fingerprint)) is not None:
            vars(finished).update(origin)
            return finished
        results.check(path, overwrite=overwrite, inputs=(*inputs, *example._inputs))
        if earlier is None:
            journal.start(fingerprint)
        _fill(journal, mapped(job, journal.done), feed.pixels)
        parts = journal.pile.mapped()
        results.save(job.kind(parts, feed.shape, job.setup, **origin), path, overwrite=overwrite, run=journal)
        journal.finish()
        result: Result[Any] = job.kind(_kept(parts, path), feed.shape, job.setup, **origin)
    return result


@contextmanager
def _advice_on_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _OUT_OF_ROOM:
            raise
        advice = "make room, and go on from the finished blocks with resume=True (--resume)"
        raise OSError(error.errno, f"there is no room left to write {path}; {advice}") from error


def _refuse_changes(earlier: dict[str, str], fingerprint: dict[str, str], path: Path) -> None:
    for name, digest in fingerprint.items():
        if earlier.get(name) != digest:
            raise ValueError(
                f"cannot resume {path}: {name} differs from that of the unfinished run; "
                "restore it, or start afresh with overwrite=True (--overwrite) and without resuming"
            )


def _finished(path: Path, fingerprint: dict[str, str]) -> Result[Any] | None:
    """The output, if the same run has already written it."""
    try:
        found = results.load(path)
    except ValueError:
        return None
    return found if found._run == fingerprint else None


def _kept(parts: Parts, path: Path) -> Parts:
    """What the caller's result holds. Each mapping keeps a file open, and the journal's keeps its room."""
    if 8 * sum(part.nbytes for part in parts.values()) <= record.MOST_BYTES_READ:
        return {name: part.copy() for name, part in parts.items()}
    # Windows cannot replace a file that is mapped.
    if path.suffix.lower() == ".npz" and sys.platform != "win32":
        return archive.read_npz(path, is_mapped=True)._parts
    return parts


def _fill(journal: Journal, blocks: Generator[tuple[int, Parts]], count: int) -> None:
    """Each block is written while the next is computed."""
    with closing(progress.shown(blocks, count)) as steps, ThreadPoolExecutor(1, "specmdl-writer") as writer:
        writing: Future[None] | None = None
        for stop, parts in steps:
            if writing is not None:
                writing.result()
            writing = writer.submit(journal.add, parts, stop)
        if writing is not None:
            writing.result()
