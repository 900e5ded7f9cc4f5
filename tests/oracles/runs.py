"""A small scene, a job that is simple enough to check by eye, and ways to compare and interrupt runs."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specmdl
from specmdl import blocks, pipeline
from specmdl.io.results.journal import Journal
from specmdl.result import Field, Result

AXIS = np.linspace(400, 700, 24)
LIBRARY = specmdl.Library(np.random.default_rng(1).random((5, 24)), list("abcde"), axis=AXIS, unit="nm")
ARRAYS = ("amounts", "errors", "selected", "baseline", "n_components", "code_length", "rss", "status")


def scene(*shape, seed=0):
    """Mixtures of `LIBRARY`, among them one without data and one with a gap."""
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(1, 2, (*shape, 5)) * (rng.random((*shape, 5)) < 0.4)
    cube = amounts @ LIBRARY.spectra + rng.normal(0, 0.01, (*shape, 24))
    flat = cube.reshape(-1, 24)
    if len(flat) > 8:
        flat[3], flat[7, 5] = np.nan, np.nan
    return cube


def write_envi(path, cube, interleave="bil", extra=""):
    """An ENVI file of float32, and the path of its header."""
    order = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}[interleave]
    cube.astype("<f4").transpose(order).tofile(path.with_suffix(".img"))
    lines, samples, bands = cube.shape
    path.with_suffix(".hdr").write_text(
        f"ENVI\nlines = {lines}\nsamples = {samples}\nbands = {bands}\ndata type = 4\nbyte order = 0\n"
        f"interleave = {interleave}\nwavelength units = nm\n"
        f"wavelength = {{{', '.join(map(str, AXIS))}}}\n{extra}"
    )
    return path.with_suffix(".hdr")


def assert_same(found, expected, names=ARRAYS):
    """The arrays agree bit for bit."""
    assert found.shape == expected.shape
    for name in names:
        assert_array_equal(
            np.asarray(getattr(found, name)), np.asarray(getattr(expected, name)), name, strict=True
        )


@contextmanager
def stopped_after(count):
    """Expect a run into a file to be stopped by Ctrl-C once it has finished `count` blocks."""
    add, calls = Journal.add, iter(range(count))

    def limited(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        add(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "add", limited)
        with pytest.raises(KeyboardInterrupt):
            yield


def python(code, *arguments, **options):
    """Start a Python that finds these modules."""
    folders = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)


class Centred(Result):
    """Spectra less their mean over all pixels, with a flag and a few numbers for each."""

    kind = "centred"
    pixelwise = {"data": ("stokes", "channel"), "is_bad": (), "extremes": ("end",)}  # noqa: RUF012
    shared = ("mean",)

    data = property(lambda self: self._shaped(self._parts["data"]))
    is_bad = property(lambda self: self._shaped(self._parts["is_bad"]))
    extremes = property(lambda self: self._shaped(self._parts["extremes"]))
    mean = property(lambda self: self._setup)

    def _record(self):
        return {}, {"mean": self._setup}

    @classmethod
    def _restore(cls, header, arrays):
        return arrays["mean"]

    def _layout(self):
        hidden = {"is_bad": Field(band=False), "extremes": Field(("end",), band=False)}
        return {"data": Field(("stokes", "channel"))} | hidden


CENTRED = ("data", "is_bad", "extremes", "mean")


def _sums(item, block, threads):
    # Whole numbers add up alike in any order.
    rows = np.rint(np.nan_to_num(block.reshape(-1, *item)) * 1024).astype(np.int64)
    return np.append(rows.sum(axis=0), len(rows))


def _centre(mean, block, threads):
    data = (block.reshape(-1, *mean.shape) - mean).astype(block.dtype)
    rows = data.reshape(len(data), mean.size)
    extremes = np.stack([rows.min(axis=1), rows.max(axis=1)], axis=1)
    return {"data": data, "is_bad": np.isnan(rows).any(axis=1), "extremes": extremes}


def centre(cube, *, item_ndim=1, out=None, resume=False, overwrite=False):
    """A job of two passes, as de-noising is."""
    batch = blocks.as_batch(cube)
    target, item = pipeline.target(out, resume, overwrite, batch), batch.shape[-item_ndim:]
    sums = pipeline.reduce(batch, partial(_sums, item), np.add, item_ndim=item_ndim)
    mean = sums[:-1].reshape(item) / 1024 / max(sums[-1], 1)
    job = pipeline.Job(partial(_centre, mean), Centred, mean, 1e-6, item_ndim=item_ndim)
    return pipeline.run(job, batch, target)
