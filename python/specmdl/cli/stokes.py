"""`specmdl stokes`."""

from __future__ import annotations

import json
import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from specmdl.cli import flags

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from specmdl.spectra import Spectra
    from specmdl.stokes import Fit, Inverter, Setup

_RESULT, _SUMMARY = "result.npz", "summary.json"


def _counts(context: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any] | None:
    """Parse counts such as temperature=1-7, field=1,2,4 or velocity=2."""
    nodes: dict[str, Any] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        name = name.lower().replace("-", "_")
        if re.fullmatch(r"-1|\d{1,3}", value):
            nodes[name] = int(value)
        elif flag.name == "scan" and re.fullmatch(r"(\d{1,3}(-\d{1,3})?(,|$))+", value):
            spans = ([int(end) for end in item.split("-")] for item in value.strip(",").split(","))
            nodes[name] = [count for span in spans for count in range(span[0], span[-1] + 1)]
        else:
            raise click.BadParameter(f"{text!r} is not of the form {flag.metavar}")
    return nodes or None


def _numbers(context: click.Context, flag: click.Parameter, text: str | None) -> list[float] | None:
    try:
        numbers = None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        numbers = []
    if numbers is not None and len(numbers) not in (1, 4):
        raise click.BadParameter(f"{text!r} is not one number, or four for I,Q,U,V")
    return numbers


_fitting = flags.together(
    click.argument("control", type=flags.PATH),
    click.option(
        "-o", "--output", type=flags.PATH, required=True, metavar="OUTDIR", help="The folder to write in."
    ),
    click.option(
        "--engine", type=click.Choice(["lte", "sir"]), default="lte", help="lte, the default, is built in."
    ),
    click.option(
        "--cube",
        type=flags.PATH,
        metavar="FILE",
        help="A FITS or .npy map of shape (..., 4, wavelengths), in place of the control file's profiles.",
    ),
    click.option("--continuum", type=float, metavar="LEVEL", help="The quiet continuum, for raw counts."),
    click.option(
        "--sigma", callback=_numbers, metavar="S|I,Q,U,V", help="The noise. By default it is estimated."
    ),
    click.option(
        "--code",
        type=click.Choice(["tolerant", "gaussian", "threshold"]),
        help="The default, tolerant, allows for model error. threshold is the paper's.",
    ),
    click.option(
        "--threshold", callback=_numbers, metavar="T|I,Q,U,V", help="The relative errors that it allows."
    ),
    click.option("--program", metavar="PATH", help="sir.x. By default SPECMDL_SIR, or the one on the PATH."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The limit of one run of SIR (120)."),
    flags.plot,
    flags.overwrite,
    flags.as_json,
    flags.long_run,
    flags.threads,
)


@click.group()
def stokes() -> None:
    """Invert Stokes profiles, and choose the number of nodes."""


@stokes.command()
@click.option(
    "--nodes",
    multiple=True,
    callback=_counts,
    metavar="QUANTITY=N",
    help="Fit once with these counts and the true noise, in place of the cycles. May be repeated.",
)
@_fitting
def invert(**options: Any) -> None:
    """Run a SIR control file as it stands, and give the description length of each fit."""
    _fit("invert", **options)


@stokes.command()
@click.option(
    "--scan",
    multiple=True,
    callback=_counts,
    metavar="QUANTITY=LOW-HIGH",
    help="The counts on offer, as in temperature=1-7 or field=1,2,4. May be repeated. Quantities that are "
    "not named keep the counts of the last cycle.",
)
@click.option(
    "--search",
    type=click.Choice(["joint", "scan", "grid"]),
    help="joint, the default, adds and removes nodes while the code shortens. scan is the paper's way.",
)
@click.option(
    "--regions", metavar="all|FILE", help="One choice for all pixels, or for each label of an image."
)
@_fitting
def nodes(scan: dict[str, Any] | None, regions: str | None, **options: Any) -> None:
    """Choose each pixel's node counts by description length, for the set-up of a SIR control file."""
    _fit("select_nodes", nodes=scan, regions=regions, **options)


@stokes.command()
@click.argument("model", type=flags.PATH)
@click.argument("model2", type=flags.PATH, required=False)
@click.option("--grid", type=flags.PATH, required=True, metavar="FILE", help="The wavelength grid.")
@click.option("--lines", type=flags.PATH, required=True, metavar="FILE", help="The atomic data.")
@click.option("--abundances", type=flags.PATH, metavar="FILE", help="By default the built-in ones.")
@click.option("--psf", type=flags.PATH, metavar="FILE", help="The spectral point-spread function.")
@click.option("--stray-profile", type=flags.PATH, metavar="FILE", help="The profiles of stray light.")
@click.option("-o", "--output", type=flags.PATH, required=True, metavar="OUT.per", help="The file to write.")
@flags.overwrite
@flags.as_json
def synthesize(output: Path, overwrite: bool, as_json: bool, **paths: Any) -> None:
    """Compute the Stokes profiles of a SIR model, or of two components, with the built-in engine."""
    from specmdl import stokes as api
    from specmdl.io.atomic import atomic_output
    from specmdl.stokes.sir.control import assemble

    paths = flags.given(paths)
    setup = assemble(paths, None)
    with atomic_output(output, overwrite=overwrite, inputs=paths.values()) as fresh:
        profiles = api.synthesize(setup.guess, setup)
        api.write_profiles(fresh, api.Profiles(setup.line_numbers, setup.offsets, profiles))
    summary = {"wavelengths": setup.offsets.size, "continuum": profiles[0].max(), "output": str(output)}
    text = "Wrote {output}: {wavelengths} wavelengths, with Stokes I up to {continuum:.4f}".format(**summary)
    flags.report(summary, text, as_json=as_json)


def _fit(
    function: str,
    control: Path,
    output: Path,
    cube: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    resume: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    from specmdl import stokes as api
    from specmdl.io.atomic import atomic_output, check_output
    from specmdl.plots import canvas
    from specmdl.stokes import export
    from specmdl.stokes.sir.control import named_files
    from specmdl.stokes.summary import describe

    setup = api.read_setup(control)
    if not (setup.cycles or options["nodes"]):
        raise ValueError(f"{control} has no cycles to run (line 1); to synthesise, use stokes synthesize")
    inputs = [control, *named_files(control).values(), *([cube] if cube else [])]
    observed: Any = _read_cube(cube, setup) if cube else api.read_observed(control)
    if labels := options.get("regions"):
        options["regions"] = labels == "all" or _read_labels(labels, inputs)
    if cube is None and (resume or scheduler):
        raise click.UsageError("--resume and --scheduler are for maps; give --cube")
    # A finished run that is resumed writes its own files again.
    replaces = overwrite or (resume and (output / _RESULT).exists())
    names = (*export.file_names(setup, cube=cube is not None), _SUMMARY)
    with _folder(output), _orderly_termination():
        for name in (*names, _RESULT):
            check_output(output / name, overwrite=replaces, inputs=inputs)
        if plot is not None:
            canvas.check(plot, overwrite=replaces, inputs=inputs)
        inverter = _inverter(setup, *(options.pop(name) for name in ("engine", "program", "timeout")))
        options = flags.given(options)
        if cube is None:
            result = _usable(getattr(api, function)(observed, inverter, **options))
            result.save(output / _RESULT, overwrite=replaces)
        else:
            options |= {"out": output / _RESULT, "resume": resume, "overwrite": overwrite}
            with flags.on_cluster(scheduler, observed) as spread:
                result = _usable(getattr(api, function)(spread, inverter, **options).compute())
        summary = result.summary()
        with atomic_output(output / _SUMMARY, overwrite=replaces, inputs=inputs) as fresh:
            fresh.write_text(json.dumps(summary, indent=2))
            export.write(result, setup, fresh.parent, cube=cube is not None)
    if plot is not None:
        canvas.save(result.plot(observed), plot, overwrite=replaces)
    wrote = [f"Wrote {', '.join((*names, _RESULT))} in {output}", *([f"Wrote {plot}"] if plot else [])]
    flags.report(summary, "\n".join([*describe(summary), *wrote]), as_json=as_json)


def _inverter(setup: Setup, engine: str, program: str | None, timeout: float | None) -> Inverter:
    from specmdl import stokes as api

    given = flags.given({"program": program, "timeout": timeout})
    if engine == "sir":
        return api.SirInverter(setup, **given)
    if given:
        raise click.UsageError(f"--{next(iter(given))} is for --engine sir")
    return api.LteInverter(setup)


def _usable(result: Fit) -> Fit:
    summary = result.summary()
    if not summary["status"]["fitted"]:
        why = next(iter(summary["failures"]), "the profiles are empty, infinite or too short for these nodes")
        raise ValueError(f"nothing could be fitted: {why}")
    return result


def _read_cube(path: Path, setup: Setup) -> Spectra:
    """The cube with its Stokes and spectral axes last, wherever their lengths show them to be."""
    from specmdl import read_spectra

    cube, wanted = read_spectra(path, spectral_axis=-1), (4, setup.offsets.size)
    if cube.shape[-2:] == wanted:
        return cube
    if any(cube.shape.count(size) != 1 for size in wanted):
        raise ValueError(f"{path} has shape {cube.shape}, but the control file needs (..., 4, {wanted[1]})")
    last = [cube.shape.index(size) for size in wanted]
    order = (*(axis for axis in range(cube.ndim) if axis not in last), *last)
    return cube.transposed(order)


def _read_labels(name: str, inputs: list[Path]) -> Any:
    from specmdl import read_spectra

    labels = read_spectra(name, spectral_axis=-1)
    inputs += labels.files
    return labels[()]


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Make the folder, and take it away again if it is new and nothing was written."""
    if path.exists() and not path.is_dir():
        raise click.UsageError(f"{path} is a file; give a folder to write in")
    new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if new:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _orderly_termination() -> Iterator[None]:
    """Unwind on SIGTERM, which a batch system sends, so that SIR's processes and folders go too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
