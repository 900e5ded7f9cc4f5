"""What the caller asked of a reader, and the error that asks for more."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from specmdl import limits

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path


class ChoiceError(ValueError):
    """A file can be read in several ways; the argument named `keyword` picks one of `choices`."""

    def __init__(self, problem: str, keyword: str, choices: Sequence[str]) -> None:
        super().__init__(problem, keyword, tuple(choices))
        self.problem, self.keyword, self.choices = problem, keyword, tuple(choices)

    def message(self, option: str) -> str:
        """The message, with the keyword spelled as `option`: a command-line flag, say."""
        more = f", and {len(self.choices) - 30} more" if len(self.choices) > 30 else ""
        return f"{self.problem}; choose with {option}: {', '.join(self.choices[:30])}{more}"

    def __str__(self) -> str:
        return self.message(f"{self.keyword}=")


class Request(NamedTuple):
    """The options of `read_spectra` that readers act on."""

    library: bool = False
    variable: str | None = None
    spectral_axis: int | None = None
    n_channels: int | None = None
    has_axis: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def text(self, path: Path, most_bytes: int = limits.TEXT_BYTES) -> str:
        """The text of a file, with lines that end in a line feed."""
        from specmdl.io.decoding import with_line_feeds

        return with_line_feeds(self.text_as_written(path, most_bytes))

    def text_as_written(self, path: Path, most_bytes: int = limits.TEXT_BYTES) -> str:
        """The text of a file, with its own ends of lines."""
        from specmdl.io.decoding import decoded

        # A file that was being written when its computer stopped may end in zeros.
        text = decoded(path, self.encoding, most_bytes).rstrip("\0\x1a")
        if "\0" in text:
            problem = "it is binary, or text in an encoding that it does not state"
            raise ChoiceError(problem, "encoding", ["utf-16-le", "or another name that Python knows"])
        return text

    def dimension(self, shape: tuple[int, ...], stated: Sequence[int] = (), usual: int | None = None) -> int:
        """The spectral dimension: as asked, else as the file `stated`, else by the hint, else `usual`."""
        if self.spectral_axis is not None:
            if -len(shape) <= self.spectral_axis < len(shape):
                return self.spectral_axis % len(shape)
            problem = f"an array of shape {shape} has no axis {self.spectral_axis}"
        else:
            possible = list(stated) or [d for d, size in enumerate(shape) if size > 1] or [len(shape) - 1]
            possible = [d for d in possible if shape[d] == self.n_channels] or possible
            if len(possible) == 1:
                return possible[0]
            if usual is not None and usual in possible:
                return usual
            problem = f"it is unclear which axis of shape {shape} is spectral"
        raise ChoiceError(problem, "spectral_axis", [f"{d} ({n} channels)" for d, n in enumerate(shape)])
