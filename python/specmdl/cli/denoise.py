"""`specmdl denoise`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

import specmdl
from specmdl.cli import flags, inputs
from specmdl.cli.outputs import Outputs, output_flags

if TYPE_CHECKING:
    from pathlib import Path


@click.command()
@click.argument("cube_path", metavar="CUBE", type=flags.PATH)
@output_flags
@click.option(
    "--code",
    type=click.Choice(["gaussian", "threshold"], case_sensitive=False),
    help="The default, gaussian, learns the noise. threshold is the paper's.",
)
@click.option(
    "--threshold",
    type=float,
    multiple=True,
    metavar="X",
    help="For that code, in the data's units. If repeated, the first chooses the rank and all are plotted.",
)
@click.option("--word", type=int, metavar="32|64", help="The bits of a real in that code.")
@click.option("--rank", type=int, metavar="K", help="Keep this many components instead.")
@click.option("--noise", metavar="auto|white|FILE", help="The noise model, or a file of relative sigmas.")
@click.option("--shrink/--no-shrink", default=None, help="Whether weak components count for less.")
@click.option("--stokes", is_flag=True, help="Take (..., 4, m) as four cubes, each with its own rank.")
@click.option("--basis", type=flags.PATH, metavar="FILE", help="Apply the basis of an earlier result.")
@flags.threads
@flags.long_run
@inputs.reader_flags()
def denoise(
    cube_path: Path,
    output: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    resume: bool,
    scheduler: str | None,
    basis: Path | None,
    threads: int | None,
    **options: Any,
) -> None:
    """De-noise spectra by principal components, with the rank and the noise chosen by code length.

    CUBE is a cube, a table of spectra or a folder of them.
    """
    outputs = Outputs(output, plot, overwrite, resume)
    outputs.check([cube_path])
    cube = inputs.read(specmdl.read_spectra, cube_path, inputs.reader_options(options))
    given = {key: value for key, value in options.items() if value not in (None, ())}
    if not given["stokes"]:
        del given["stokes"]
    files = [*cube.files, *inputs.read_sigmas(given, cube)]
    if len(given.get("threshold", ())) == 1:
        (given["threshold"],) = given["threshold"]
    run: Any = specmdl.denoise
    if basis is not None:
        if given:
            raise click.UsageError(f"--{next(iter(given))} is for learning, but --basis is already learnt")
        if not isinstance(earlier := specmdl.load(basis), specmdl.Denoised):
            raise click.UsageError(f"{basis} is not a result of specmdl denoise")
        run, files = earlier.apply, [*files, basis]
    outputs.check(files)

    start = time.perf_counter()
    with flags.on_cluster(scheduler, cube) as spectra:
        result = run(spectra, threads=threads, **outputs.streaming(), **given).compute()
    seconds, summary = time.perf_counter() - start, result.summary()
    lines = [*_describe(summary), f"Time: {seconds:.3g} s", *outputs.finish(result, cube)]
    flags.report(summary | {"seconds": seconds}, "\n".join(lines), as_json=as_json)


def _describe(summary: dict[str, Any]) -> list[str]:
    lines = [f"{summary['n_spectra']:,} spectra of {summary['n_channels']:,} channels"]
    for cube in summary["cubes"]:
        name, counts = f"Stokes {cube['name']}: rank" if cube["name"] else "Rank", cube["status"]
        lines.append(f"{name} {cube['rank']}; noise of {cube['sigma']:.3g}, {cube['noise']}")
        notes = {
            "flagged, since more than noise was removed": counts["flagged"],
            "flagged, and left with the signal that the components miss": counts["kept"],
            "with no data": counts["no_data"],
        }
        lines += [f"  {count:,} {note}" for note, count in notes.items() if count]
        if count := cube["unchanged_channels"]:
            lines.append(
                f"  {count:,} of the channels left unchanged: constant, marked bad or mostly missing"
            )
    return lines
