"""The result file and the figure that a command may be asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import click

from specmdl.cli import flags

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from numpy.typing import ArrayLike


output_flags = flags.together(
    click.option(
        "-o",
        "--output",
        type=flags.PATH,
        metavar="FILE",
        help="Save the result: .npz, .csv, .hdr (ENVI), .tif, .nc, .zarr or .fits.",
    ),
    flags.plot,
    flags.overwrite,
    flags.as_json,
)


class Outputs(NamedTuple):
    """The values of `output_flags` that concern files."""

    output: Path | None
    plot: Path | None
    overwrite: bool
    resume: bool = False

    def check(self, inputs: Sequence[Path] = ()) -> None:
        """Refuse what could not be written, before the work is done."""
        if self.resume and self.output is None:
            raise click.UsageError("--resume needs the -o of the run to go on with")
        if self.output is not None:
            from specmdl.io import results

            # Whether an existing file is this run's own shows once the input and options are known.
            results.check(self.output, overwrite=self.overwrite or self.resume, inputs=inputs)
        if self.plot is not None:
            from specmdl.plots import canvas

            canvas.check(self.plot, overwrite=self.overwrite, inputs=inputs)

    def streaming(self) -> dict[str, Any]:
        """The keywords with which a job writes the result file itself."""
        return {"out": self.output, "resume": self.resume, "overwrite": self.overwrite}

    def write(self, result: Any, spectra: ArrayLike) -> list[str]:
        """Save `result` if that was asked for, and `finish`."""
        if self.output is not None:
            result.save(self.output, overwrite=self.overwrite)
        return self.finish(result, spectra)

    def finish(self, result: Any, spectra: ArrayLike) -> list[str]:
        """Save the figure if one was asked for, and return a line about each file."""
        if self.plot is not None:
            from specmdl.plots import canvas, figure_of

            canvas.save(figure_of(result, spectra), self.plot, overwrite=self.overwrite)
        return [f"Wrote {path}" for path in (self.output, self.plot) if path is not None]
