"""`python -m benches` times specmdl beside its peers, and `python -m benches.checks` tests its promises."""
