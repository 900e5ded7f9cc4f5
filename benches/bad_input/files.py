"""Small files of each kind that the package parses itself, and seeded damage to them."""

import io
import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import specmdl
from specmdl.stokes.sir import control

from . import Attempt, Trial

NUMERALS = re.split(" ", "0 -1 1 2 1e308 -1e308 1e-320 nan inf 4294967296 99999999999999999999 0.5 1,5 1e")
MARKS = [*(bytes([byte]) for byte in b"\0\n\r\t ,;:|\"'#$={}()[]-+.?%*\xff\xb5"), b"\xef\xbb\xbf", b"##"]

TABLES = [
    "Wavelength (nm),soil,leaf,fwhm\n400,0.1,0.04,9\n410,0.2,0.08,9\n420,0.26,0.06,9\n430,0.3,0.5,9\n",
    'Run 7\nname;class;400;410;420\n"a;b";soil;0,1;0,3;0,2\nc;leaf;1.200,5;2;NA\nd;leaf;3;1;2\nEnd\n',
    "# X units: cm-1\n# wn %T\n1000.5 1.0E+01\n999.5 9.5D+01\n998.5 40\n997.5 55\n",
    "400\t410\t420\t430\t440\n1\t3\t2\t4\t1\n5\t2\t7\t1\t1\n",
]
_JCAMP = "##TITLE=gas\n##XUNITS=1/CM\n##YFACTOR=0.01\n##FIRSTX=109\n##LASTX=100\n##NPOINTS=10\n{}\n##END=\n"
JCAMPS = [
    _JCAMP.format("##XYDATA=(X++(Y..Y))\n109 10 1.0E+01 20 21 22 $$ plain\n104 23-5-5,-5+50"),
    _JCAMP.format("##XYDATA=(X++(Y..Y))\n109A0%J0JU\n104B3k8%TN5\n100E0"),
    _JCAMP.format("##XYPOINTS=(XY..XY)\n" + "; ".join(f"{109 - n}, {n * n}" for n in range(10))),
]
_ENVI = (
    "ENVI\nheader offset = 8\nbyte order = 0\nwavelength units = nm\nwavelength = {400, 410,\n 420, 430}\n"
    "fwhm = {9, 9, 9, 9}\nbbl = {1, 1, 0, 1}\nreflectance scale factor = 100\ndata ignore value = 0\n"
)
HEADERS = [
    _ENVI + "samples = 3\nlines = 2\nbands = 4\ndata type = 2\ninterleave = bil\n"
    "data gain values = {1, 2, 1, 1}\n"
    "map info = {UTM, 1, 1, 5e5, 4e6, 30, 30, 11, North, WGS-84, rotation=9}\n",
    _ENVI + "samples = 4\nlines = 2\nbands = 1\ndata type = 4\nfile type = ENVI Spectral Library\n"
    "spectra names = {soil, leaf}\n",
]
SIR = {
    "a.per": "".join(f"1 {20 * n - 40} 0.9 0.001 0.002 -0.01\n" for n in range(5)),
    "a.mod": "1.0 1.0 5.0\n"
    + "".join(f"{1 - n} {7000 - 500 * n} 1.5e1 1e5 500 2e4 30 60\n" for n in range(5)),
    "a.grid": "line : start, step, end\n--------\n1,2 : -40, 20, 40\n",
    "lines": "1=FE 1 6301.5012 1.0 3.654 -0.718 5P 2.0- 5D 2.0 0.243 2.3e-14\n"
    "2=FE 1 6302.4936 1.0 3.686 -1.236 5P 1.0- 5D 0.0\n",
    "abundances": "".join(f"{n} {12 / n:.2f}\n" for n in range(1, 93)),
    "a.psf": "-20 0.2\n0 1\n20 0.2\n",
}


def damaged(content: bytes, generator: random.Random) -> bytes:
    """`content` after one to three slips of a disk, a transfer or a hand."""
    for _ in range(generator.choice([1, 1, 2, 3])):
        start = generator.randint(0, len(content))
        end = start + generator.choice([0, 1, 1, 3, 20])
        kind = generator.randrange(8)
        pattern = rb"\d+(?:\.\d+)?" if kind < 2 else rb".*\n"
        if kind < 4 and (spans := [found.span() for found in re.finditer(pattern, content)]):
            start, end = generator.choice(spans)
        other = generator.randint(0, len(content))
        new = [
            *[generator.choice(NUMERALS).encode()] * 2,
            b"",
            content[start:end] * generator.choice([2, 2, 300]),
            generator.choice(MARKS) * generator.choice([1, 1, 1, 2, 5000]),
            generator.randbytes(end - start),
            content[other : other + 30],
            None,
        ][kind]
        content = content[:start] if new is None else content[:start] + new + content[end:]
    return content


def _damaging(originals: list[tuple[Path, bytes]], read: Callable[[Path], object]) -> Attempt:
    for path, content in originals:
        path.write_bytes(content)
        read(path)

    def attempt(generator: random.Random) -> None:
        path, content = generator.choice(originals)
        path.write_bytes(damaged(content, generator))
        try:
            read(path)
        finally:
            path.write_bytes(content)

    return attempt


def _read(path: Path) -> None:
    spectra = specmdl.read_spectra(path, transmittance="keep")
    repr(spectra)
    if np.asarray(spectra).ndim < 3:
        repr(specmdl.read_library(path, transmittance="absorbance", unit="nm"))


def _texts(name: str, texts: list[str], folder: Path) -> Attempt:
    (folder / "a.img").write_bytes(np.arange(1, 15, dtype="f4").tobytes())
    return _damaging([(folder / name, text.encode()) for text in texts], _read)


def _arrays(folder: Path) -> Attempt:
    values = np.arange(12.0).reshape(3, 4) ** 2
    np.save(folder / "a.npy", values)
    np.savez(folder / "a.npz", spectra=values, wavelength=np.arange(400, 404), names=["a", "b", "c"])
    return _damaging([(path, path.read_bytes()) for path in sorted(folder.iterdir())], _read)


def sir_files(folder: Path) -> list[tuple[Path, bytes]]:
    """Write the control file a.trol and all that it names."""
    entries = {"cycles": 2, "observed": "a.per", "stray_profile": "a.per", "psf": "a.psf", "grid": "a.grid"}
    entries |= {"lines": "lines", "abundances": "abundances", "model": "a.mod", "temperature": "2,3", "mu": 1}
    control.write_control(folder / "a.trol", entries)
    texts = SIR | {"a.trol": re.sub(" +:", ":", (folder / "a.trol").read_text())}
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [(folder / name, text.encode()) for name, text in texts.items()]


def _sir(folder: Path) -> Attempt:
    def read(_: Path) -> None:
        setup = control.read_setup(folder / "a.trol")
        specmdl.stokes.synthesize(setup.guess, setup)

    return _damaging(sir_files(folder), read)


def _results(folder: Path) -> Attempt:
    """Checksums refuse most damage to a file, so the text of the record is also damaged inside it."""
    library = np.random.default_rng(0).random((3, 8))
    result = specmdl.select(library[[[0, 1], [2, 1]]] + 1, library, baseline=0, evidence=True)
    for name in ("a.npz", "b.hdr"):
        result.save(folder / name)
    with np.load(folder / "b.specmdl") as archive:
        record = dict(archive)

    def load(path: Path) -> None:
        if path.suffix == ".json":
            packed = io.BytesIO()
            np.savez(packed, **record | {"header": np.array(path.read_bytes())})
            (folder / "c.specmdl").write_bytes(packed.getvalue())
        try:
            loaded = specmdl.load(path if path.suffix == ".npz" else path.with_suffix(".hdr"))
        except ValueError as error:
            # Nobody writes a record by hand, so "damaged" explains whatever is missing from it.
            error.__cause__ = None
            raise
        repr(loaded), loaded.amounts, loaded.fitted()

    for name in ("hdr", "img"):
        (folder / f"c.{name}").write_bytes((folder / f"b.{name}").read_bytes())
    originals = [(path, path.read_bytes()) for path in (folder / "a.npz", *sorted(folder.glob("b.*")))]
    return _damaging([*originals, *[(folder / "c.json", record["header"].item())] * 3], load)


TRIALS: dict[str, Trial] = {
    "text tables": partial(_texts, "a.csv", TABLES),
    "JCAMP-DX": partial(_texts, "a.jdx", JCAMPS),
    "ENVI headers": partial(_texts, "a.hdr", HEADERS),
    ".npy and .npz": _arrays,
    "SIR's files": _sir,
    "saved results": _results,
}
