"""What the two commands share."""

import argparse
import os
import sys
from collections.abc import Collection

from .workloads import DATA

# The first two tie OpenBLAS to older kernels, which would handicap NumPy. The last makes a checkout compile
# its sources at every start, which an installed package does not.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def start(parser: argparse.ArgumentParser, known: Collection[str]) -> argparse.Namespace:
    """Read the arguments, in a process whose BLAS has one thread. No names means all that are `known`."""
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these of: {', '.join(known)}")
    parser.add_argument("--seed", type=int, default=0, help="seed of the libraries and spectra (default: 0)")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"unknown name {unknown[0]!r}: choose among {', '.join(known)}")
    if args.seed < 0:
        parser.error(f"--seed must be 0 or more, not {args.seed}")
    if not DATA.is_dir():
        parser.error(f"no data in {DATA}: set SPECMDL_TEST_DATA to the folder that holds it")

    # BLAS reads its settings once, as it loads, so changing them takes a new process.
    fair = {name: value for name, value in os.environ.items() if name not in UNSET}
    fair |= dict.fromkeys(ONE_THREAD, "1")
    if fair != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, fair)
    args.names = [name for name in known if name in args.names] or list(known)
    return args
