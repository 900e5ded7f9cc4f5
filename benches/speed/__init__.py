"""The jobs of the speed table, in its order. Each is a module whose `records(seed)` yields its rows."""

JOBS = (
    "selection",
    "shapes",
    "options",
    "interfaces",
    "shift",
    "mesma-limits",
    "threads",
    "denoising",
    "compare",
    "synthesis",
    "inversion",
    "nodes",
    "streaming",
    "readers",
    "writers",
)
