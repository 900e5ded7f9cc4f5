"""`specmdl reproduce`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from specmdl.cli import flags

if TYPE_CHECKING:
    from pathlib import Path

# A module of that name in `specmdl.experiments` has NAME(threads), which returns an `Outcome`, and one in
# `specmdl.plots` has NAME(table), which draws it.
_EXPERIMENTS = {
    "glrt": ("nmdl_paper", "the criterion against the GLRT, with both tails: Fade's figure 1"),
    "criteria": ("nmdl_paper", "correct-model rate and amount error for each criterion"),
    "false-alarms": ("nmdl_paper", "the rate obtained against the rate asked"),
    "roc": ("nmdl_paper", "detection against false alarms"),
    "sinusoids": ("two_part_paper", "the order of a Fourier series, by the threshold and Gaussian codes"),
    "pca": ("two_part_paper", "the threshold code against rank, for Stokes V of two infrared lines"),
    "node-fits": ("node_scans", "infrared Stokes profiles and their fit: Asensio Ramos's figure 4"),
    "node-scans": ("node_scans", "code length against temperature and field nodes: his figure 5"),
}
_DESIGN = (
    "These experiments follow the aims of Fade (2015) and Asensio Ramos (2006). "
    "The simulated data and all settings are our own design."
)


@click.command(epilog="\b\n" + "\n".join(f"{name:19}{about}" for name, (_, about) in _EXPERIMENTS.items()))
@click.argument("name", type=click.Choice(list(_EXPERIMENTS)), required=False, metavar="[NAME]")
@click.option(
    "-o", "--output", type=flags.PATH, required=True, metavar="OUTDIR", help="The folder to write in."
)
@flags.overwrite
@flags.as_json
@flags.threads
def reproduce(name: str | None, output: Path, overwrite: bool, as_json: bool, threads: int | None) -> None:
    """Run experiments after Fade (2015) and Asensio Ramos (2006), and write a table and a figure for each.

    Without a name, all are run. The simulated data and all settings are our own design.
    """
    from specmdl.io.atomic import atomic_output, check_output
    from specmdl.io.results.text import write_table
    from specmdl.plots import canvas

    paths = {
        one: (output / f"{one}.csv", output / f"{one}.png") for one in ([name] if name else _EXPERIMENTS)
    }
    if output.exists() and not output.is_dir():
        raise click.UsageError(f"{output} is a file; give a folder to write in")
    output.mkdir(parents=True, exist_ok=True)
    for table_path, figure_path in paths.values():
        check_output(table_path, overwrite=overwrite)
        canvas.check(figure_path, overwrite=overwrite)
    summary: dict[str, Any] = {"design": _DESIGN}
    lines = [_DESIGN]
    for one, (table_path, figure_path) in paths.items():
        function = one.replace("-", "_")
        module = _EXPERIMENTS[one][0]
        outcome = getattr(import_module(f"specmdl.experiments.{module}"), function)(threads)
        draw = getattr(import_module(f"specmdl.plots.{module}"), function)
        with atomic_output(table_path, overwrite=overwrite) as fresh:
            write_table(outcome.table.items(), fresh)
        canvas.save(draw(outcome.table), figure_path, overwrite=overwrite)
        summary[one] = {"finding": outcome.finding, "table": str(table_path), "figure": str(figure_path)}
        lines += ["", f"{one}: {outcome.finding}", f"Wrote {table_path} and {figure_path}"]
    flags.report(summary, "\n".join(lines), as_json=as_json)
