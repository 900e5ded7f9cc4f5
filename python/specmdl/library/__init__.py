"""Libraries of candidate spectra."""

from specmdl.library.candidates import Library, check_size
from specmdl.library.combining import combine
from specmdl.library.names import unique_names

__all__ = ["Library", "check_size", "combine", "unique_names"]
