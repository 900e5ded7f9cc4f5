"""`python -m specmdl`."""

from specmdl.cli import main

main(prog_name="specmdl")
