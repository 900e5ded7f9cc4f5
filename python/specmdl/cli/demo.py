"""`specmdl demo`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import click

from specmdl.cli import flags
from specmdl.cli.outputs import Outputs, output_flags

if TYPE_CHECKING:
    from pathlib import Path

# The module of `specmdl.experiments` that has NAME(threads) and describe_NAME(summary), and a line of help.
_DEMOS = {
    "scene": ("demos", "an image of three gas plumes (the default)"),
    "gases": ("demos", "one spectrum of a mixture of gases"),
    "denoise": ("two_part_paper", "a noisy map of Stokes V, de-noised"),
    "nodes": ("node_demo", "a map of Stokes profiles, with each pixel's nodes chosen"),
}


@click.command(epilog="\b\n" + "\n".join(f"{name:9}{about}" for name, (_, about) in _DEMOS.items()))
@click.argument("name", type=click.Choice(list(_DEMOS)), default="scene")
@output_flags
@flags.threads
def demo(
    name: str, output: Path | None, plot: Path | None, overwrite: bool, as_json: bool, threads: int | None
) -> None:
    """Run on simulated data, and compare with the truth. Needs no files."""
    module = import_module(f"specmdl.experiments.{_DEMOS[name][0]}")
    outputs = Outputs(output, plot, overwrite)
    outputs.check()
    run = getattr(module, name)(threads)
    lines = getattr(module, f"describe_{name}")(run.summary)
    flags.report(run.summary, "\n".join([*lines, *outputs.write(run.result, run.spectra)]), as_json=as_json)
