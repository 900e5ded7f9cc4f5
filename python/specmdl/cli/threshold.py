"""`specmdl threshold`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import specmdl
from specmdl.cli import flags, inputs
from specmdl.io import read_library

if TYPE_CHECKING:
    from pathlib import Path


@click.command()
@click.option("--pfa", type=float, required=True, metavar="P", help="The false-alarm probability.")
@click.option(
    "--library", "library_path", type=flags.PATH, metavar="FILE", help="Calibrate a search of this library."
)
@click.option("--channels", type=int, metavar="M", help="For one fixed model: the number of channels,")
@click.option("--candidates", type=int, metavar="K", help="the number of candidates,")
@click.option("--size", type=int, metavar="k", help="and the number of them in the model.")
@flags.as_json
@flags.model
@flags.threads
@inputs.reader_flags()
def threshold(
    pfa: float,
    library_path: Path | None,
    channels: int | None,
    candidates: int | None,
    size: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give the nMDL threshold, delta, for a false-alarm probability in white noise.

    With --library it holds for a whole search, under the flags from --search on. With --channels,
    --candidates and --size it is the paper's, which holds for one fixed model only.
    """
    reading = inputs.reader_options(options)
    if library_path is not None and channels is candidates is size is None:
        library = inputs.read(read_library, library_path, reading)
        options, _ = inputs.model_options(options, library, library)
        delta = float(specmdl.Selector(library, pfa=pfa, noise="white", **options).delta)
        summary: dict[str, Any] = {"n_candidates": len(library)}
        scope = f"a search of {len(library)} candidates"
    elif library_path is None and channels is not None and candidates is not None and size is not None:
        if unused := [*reading, *flags.given(options)]:
            raise click.UsageError(
                f"{inputs.flag_of(unused[0])} needs --library; a fixed model has no search"
            )
        delta = float(specmdl.nmdl.threshold(pfa, channels, size, candidates))
        low, high = map(float, specmdl.nmdl.glrt_bounds(delta, channels, size, candidates))
        summary = {
            "n_channels": channels,
            "n_candidates": candidates,
            "size": size,
            "glrt_bounds": [low, high],
        }
        scope = f"one fixed model,\nwhich is reported when its GLRT is under {low:.6g} or over {high:.6g}"
    else:
        raise click.UsageError("give either --library, or all of --channels, --candidates and --size")
    text = f"delta = {delta:.6g} nats\nThis gives pfa = {pfa:g} in white noise for {scope}."
    flags.report({"pfa": pfa, "delta": delta} | summary, text, as_json=as_json)
