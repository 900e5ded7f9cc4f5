"""`specmdl select`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

import specmdl
from specmdl.cli import flags, inputs
from specmdl.cli.outputs import Outputs, output_flags

if TYPE_CHECKING:
    from pathlib import Path


def _delta(context: click.Context, flag: click.Parameter, text: str | None) -> float | str | None:
    try:
        return text if text is None or text == "estimated" else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number of nats nor 'estimated'") from None


@click.command()
@click.argument("spectra_path", metavar="SPECTRA", type=flags.PATH)
@click.argument("library_path", metavar="LIBRARY", type=flags.PATH)
@output_flags
@click.option(
    "--criterion",
    type=click.Choice(["nmdl", "aic", "aicc", "bic", "ric", "cp"], case_sensitive=False),
    help="The default is nmdl.",
)
@click.option("--pfa", type=float, metavar="P", help="The chance that a spectrum gets a component too many.")
@click.option("--delta", metavar="NATS|estimated", callback=_delta, help="The threshold, instead of --pfa.")
@flags.model
@click.option(
    "--channels",
    multiple=True,
    metavar="LOW-HIGH,...",
    callback=flags.ranges,
    help="The ranges of the axis to fit on. Without an axis, channels count from 0.",
)
@click.option("--axis", metavar="FILE", help="The position of each channel, where SPECTRA has none.")
@click.option("--noise", metavar="auto|white|FILE", help="The noise model, or a file of relative sigmas.")
@click.option("--shade", metavar="0|FILE", help="MESMA's shade, which makes the amounts up to a sum of one.")
@click.option("--amount-range", nargs=2, type=float, metavar="LOW HIGH", help="Limits on each amount.")
@click.option("--shade-range", nargs=2, type=float, metavar="LOW HIGH", help="Limits on the shade's amount.")
@click.option(
    "--shift", type=click.Choice(["shift", "stretch"]), help="Fit each spectrum's offset on the axis."
)
@click.option(
    "--max-shift", type=float, metavar="CHANNELS", help="The most of that offset. The default is 4."
)
@click.option("--reject-spikes", is_flag=True, help="Leave out outlying channels, such as cosmic rays hit.")
@click.option("--evidence", is_flag=True, help="Also compute the evidence for each component.")
@flags.threads
@flags.long_run
@inputs.reader_flags()
@inputs.reader_flags(inputs.LIBRARY, explained=False)
def select(
    spectra_path: Path,
    library_path: Path,
    output: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    resume: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Find which components each spectrum holds, and how much of each.

    SPECTRA is one spectrum, a table, a cube or a folder. LIBRARY holds the candidates, and is
    resampled to the axis of SPECTRA.
    """
    from specmdl.selection.summary import describe

    outputs = Outputs(output, plot, overwrite, resume)
    outputs.check([spectra_path, library_path])
    scene, library = inputs.scene_and_library(spectra_path, library_path, options)
    options, other_files = inputs.model_options(options, library, scene)
    outputs.check([*scene.files, *library.files, *other_files])
    start = time.perf_counter()
    with flags.on_cluster(scheduler, scene) as spectra:
        result = specmdl.select(spectra, library, **outputs.streaming(), **options).compute()
    seconds, summary = time.perf_counter() - start, result.summary()
    lines = [describe(summary), f"Time: {seconds:.3g} s", *outputs.finish(result, scene)]
    flags.report(summary | {"seconds": seconds}, "\n".join(lines), as_json=as_json)
