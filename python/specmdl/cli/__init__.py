"""The `specmdl` command. Commands import what they need when they run, so that help comes at once."""

from __future__ import annotations

import io
import re
import sys
import warnings
from typing import Any, NoReturn

import click

from specmdl import __version__
from specmdl.cli.demo import demo
from specmdl.cli.denoise import denoise
from specmdl.cli.reproduce import reproduce
from specmdl.cli.select import select
from specmdl.cli.stokes import stokes
from specmdl.cli.threshold import threshold

_BAD_INPUT = (ValueError, TypeError, IndexError, OverflowError, OSError, ImportError, MemoryError)


class _Program(click.Group):
    """Reports bad input as one line, with exit status 2."""

    def main(self, *args: Any, **options: Any) -> NoReturn:
        options["standalone_mode"] = False
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the terminal's encoding lacks must not fail a run that is done.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: _tell("warning", str(message))
                sys.exit(super().main(*args, **options))
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            sys.exit(0)
        except click.Abort:
            sys.exit(130)
        except click.ClickException as error:
            _tell("error", error.format_message())
            sys.exit(2)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except _BAD_INPUT as error:
            command = self.commands[context.invoked_subcommand or ""]
            raise click.ClickException(_with_flags(str(error) or type(error).__name__, command)) from error


def _tell(kind: str, message: str) -> None:
    click.echo(f"specmdl: {kind}: {' '.join(message.split())}", err=True)


def _with_flags(message: str, command: click.Command) -> str:
    """`message` with the keywords that it suggests, such as `max_components=3`, spelled as flags."""
    flags = {flag for parameter in command.params for flag in parameter.opts}

    def spelled(match: re.Match[str]) -> str:
        flag = f"--{match[1].replace('_', '-')}"
        return f"{flag} " if flag in flags else match[0]

    return re.sub(r"(?<= )([a-z_]+)=(?:True(?: \(--[a-z-]+\))?)?", spelled, message).replace(" ,", ",")


@click.group(
    "specmdl",
    cls=_Program,
    commands=[select, denoise, stokes, demo, threshold, reproduce],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="specmdl")
def main() -> None:
    """Find the simplest model that each spectrum supports, by Minimum Description Length.

    To see it work, run: specmdl demo
    """
