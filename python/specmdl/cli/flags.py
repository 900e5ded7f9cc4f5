"""Flags that several commands share. They carry the names of the Python options."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from specmdl.extras import require

if TYPE_CHECKING:
    from specmdl.spectra import Spectra

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path, readable=False)
_SECONDS_TO_CONNECT = 10
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def together(*decorators: Decorator) -> Decorator:
    """One decorator that adds all these flags, in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def ranges(
    context: click.Context, flag: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[float, float]]:
    """Parse ranges such as 400-1300,1450-1800."""
    found = []
    for text in ",".join(texts).split(",") if texts else ():
        if not (match := re.fullmatch(rf"\s*({_NUMBER})\s*[-:]\s*({_NUMBER})\s*", text)):
            raise click.BadParameter(f"{text!r} is not a range; give LOW-HIGH, as in 400-1300,1450-1800")
        found.append((float(match[1]), float(match[2])))
    return found


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options whose flags were given. The others keep the defaults of the Python functions."""
    return {
        key: value for key, value in options.items() if value is not False and value not in (None, (), [])
    }


def report(summary: dict[str, Any], text: str, *, as_json: bool) -> None:
    """Print what a command found."""
    click.echo(json.dumps(summary, indent=2, allow_nan=False) if as_json else text)


@contextmanager
def on_cluster(address: str | None, spectra: Spectra) -> Iterator[Spectra]:
    """`spectra`, to be worked on by the Dask scheduler at `address` if there is one."""
    if address is None:
        yield spectra
        return
    from concurrent.futures import CancelledError

    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            warnings.warn(f"the scheduler at {address} has no workers yet; waiting for one", stacklevel=1)
        try:
            yield spectra.on_dask()
        except (distributed.KilledWorker, CancelledError) as error:
            cause = (
                "workers keep dying on one block"
                if isinstance(error, distributed.KilledWorker)
                else "it was lost"
            )
            raise OSError(
                f"the cluster at {address} failed: {cause}; with -o, --resume goes on from here"
            ) from error


as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace existing outputs. Inputs are never replaced."
)
plot = click.option("--plot", type=PATH, metavar="FILE", help="Save a figure: .png, .pdf or .svg.")
threads = click.option("--threads", type=int, metavar="N", help="The default is all usable cores.")
long_run = together(
    click.option("--resume", is_flag=True, help="Go on from the finished blocks of an interrupted run."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run on a Dask cluster, whose workers see the same files."
    ),
)

model = together(
    click.option(
        "--search",
        type=click.Choice(["auto", "exact", "stepwise"]),
        help="The default, auto, is exact where that is affordable.",
    ),
    click.option("--max-components", type=int, metavar="N", help="The most components, beside --always."),
    click.option("--nonnegative", is_flag=True, help="Allow only models whose amounts are all positive."),
    click.option("--groups", is_flag=True, help="At most one component from each of the library's classes."),
    click.option("--group-labels", metavar="A,A,B,...", help="The same, with a label for each candidate."),
    click.option(
        "--always", multiple=True, metavar="NAME", help="A component in every model. May be repeated."
    ),
    click.option(
        "--baseline",
        metavar="DEGREE|FILE",
        help="A polynomial in every model (0: an intercept), or a file of terms.",
    ),
)
