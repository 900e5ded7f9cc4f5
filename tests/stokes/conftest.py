import os

# SIR is not ours to ship, so the tests that run it exist only where SPECMDL_SIR names it.
collect_ignore = [] if os.environ.get("SPECMDL_SIR") else ["test_real_sir.py"]
