"""From the files named on the command line to the arguments of the Python functions."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import click

import specmdl
from specmdl.cli import flags
from specmdl.io import ChoiceError, ReadOptions, read_library, read_spectra

if TYPE_CHECKING:
    from collections.abc import Callable

    from specmdl.library import Library
    from specmdl.spectra import Spectra


LIBRARY = "library_"
"""The prefix of the flags that say how to read the library."""
_HELP = {
    "variable": "The array to read, in a file that has several.",
    "spectral_axis": "The spectral dimension as stored; in a table, 0 means spectra in columns.",
    "n_channels": "A hint for those two.",
    "unit": "The unit of the axis: nm, um, angstrom or cm-1.",
    "scale": "A factor for the values.",
    "transmittance": "Convert transmittance to absorbance or optical_depth, or keep it.",
    "has_axis": "Whether a table's first row or column is the axis.",
    "delimiter": r"The character between a table's cells; \t is a tab.",
    "decimal": "A table's decimal mark.",
    "encoding": "The encoding of a text file.",
}


def reader_flags(prefix: str = "", *, explained: bool = True) -> flags.Decorator:
    """A flag for each keyword of the readers."""
    return flags.together(
        *(
            click.option(
                flag_of(prefix + key),
                type=get_args(hint)[0],
                help=_HELP.get(key) if explained else f"As {flag_of(key)}, for the library.",
            )
            for key, hint in get_type_hints(ReadOptions).items()
        )
    )


def reader_options(options: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Take the values of `reader_flags` out of `options`."""
    taken = {key: options.pop(prefix + key) for key in ReadOptions.__annotations__}
    if taken["delimiter"] == r"\t":
        taken["delimiter"] = "\t"
    return {key: value for key, value in taken.items() if value is not None}


def read[T](reader: Callable[..., T], path: Path, options: dict[str, Any], prefix: str = "") -> T:
    """Call a reader. Where it needs a choice, name the flag that makes it."""
    try:
        return reader(path, **options)
    except ChoiceError as error:
        raise click.UsageError(error.message(flag_of(prefix + error.keyword))) from None


def scene_and_library(
    scene_path: Path, library_path: Path, options: dict[str, Any]
) -> tuple[Spectra, Library]:
    """Read both files. Where one leaves its spectral axis open, the other's length settles it."""
    for_scene, for_library = reader_options(options), reader_options(options, LIBRARY)
    try:
        scene = read_spectra(scene_path, **for_scene)
    except ChoiceError:
        with suppress(ChoiceError):
            for_scene.setdefault("n_channels", read_library(library_path, **for_library).spectra.shape[1])
        scene = read(read_spectra, scene_path, for_scene)
    if (axis_path := options.pop("axis")) is not None:
        axis = _side_file(read_spectra, "axis", axis_path, "the path of a file", scene)
        scene = replace(scene, axis=axis[()].ravel(), files=scene.files + axis.files)
    for_library.setdefault("n_channels", scene.shape[-1])
    return scene, read(read_library, library_path, for_library, LIBRARY)


def model_options(
    options: dict[str, Any], library: Library, grid: Spectra | Library
) -> tuple[dict[str, Any], list[Path]]:
    """The keywords of `Selector` for these flags, and the files that they name."""
    options = flags.given(options)
    files: list[Path] = []
    if "group_labels" in options:
        options["groups"] = [label.strip() for label in options.pop("group_labels").split(",")]
    if "always" in options:
        options["always"] = [
            n if n in library.names or not n.isdecimal() else int(n) for n in options["always"]
        ]
    if "channels" in options and grid.axis is None and library.axis is None:
        options["axis"] = range(_n_channels(grid))
    for key, number, accepted in (("baseline", int, "a degree"), ("shade", float, "0")):
        if key not in options:
            continue
        try:
            options[key] = number(options[key])
        except ValueError:
            spectra = _side_file(read_library, key, options[key], f"{accepted} or the path of a file", grid)
            options[key] = spectra.matched_to(grid.axis, grid.unit, grid.fwhm).spectra
            files += spectra.files
    return options, [*files, *read_sigmas(options, grid)]


def read_sigmas(options: dict[str, Any], grid: Spectra | Library) -> tuple[Path, ...]:
    """Put the values of the file that --noise may name in its place, and return that file."""
    if options.get("noise", "auto") in ("auto", "white"):
        return ()
    sigmas = _side_file(read_spectra, "noise", options["noise"], "auto, white or the path of a file", grid)
    values = sigmas[()]
    options["noise"] = values.ravel() if values.size == values.shape[-1] else values
    return sigmas.files


def _side_file[T](
    reader: Callable[..., T], key: str, value: str, accepted: str, grid: Spectra | Library
) -> T:
    if not Path(value).expanduser().exists():
        raise click.UsageError(f"{flag_of(key)} is {value!r}; give {accepted}")
    try:
        return reader(value, n_channels=_n_channels(grid))
    except ChoiceError as error:
        raise click.UsageError(f"{error.problem}; give {flag_of(key)} a .npy file") from None


def _n_channels(grid: Spectra | Library) -> int:
    return (grid.spectra if isinstance(grid, specmdl.Library) else grid).shape[-1]


def flag_of(key: str) -> str:
    """The flag for a keyword."""
    return f"--{key.replace('_', '-')}"
