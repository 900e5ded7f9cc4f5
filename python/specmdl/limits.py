"""The largest inputs that are accepted. All are far above real use."""

CHANNELS = 10_000_000
"""In one spectrum of a file or a library. A search has its own, lower limits."""
MAGNITUDE = 1e30
"""Of a position on an axis, a width, or a factor in a header."""
HEADER_BYTES = 2**24
TEXT_BYTES = 2**30
LIBRARY_VALUES = 2**30
FILE_VALUES = 2**42
"""In one array of a file. A format that leaves out empty chunks can claim any size."""


def check(size: int, most: int, what: str, advice: str) -> None:
    """Refuse a `size` beyond its limit."""
    if size > most:
        raise ValueError(f"there are {size:,} {what}, and the limit is {most:,}; {advice}")
