"""Which components of a library are present in each spectrum, and how much."""
