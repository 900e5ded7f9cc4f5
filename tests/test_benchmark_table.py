"""The benchmark table says what was measured, and its NumPy rivals do the job that they are timed on."""

import numpy as np
import pytest

import specmdl
from benches import page
from benches.peers import numpy_options as rivals
from benches.record import Record, Side, Target
from benches.speed import JOBS


@pytest.mark.parametrize(
    ("target", "cell"),
    [(3, "3x, met"), (3.1, "3.1x, **missed**"), (None, ""), (Target("soon", False), "soon, **missed**")],
)
def test_a_row_judges_its_ratio(target, cell):
    record = Record("case", "call", Side(0.5, "a"), "peer 1.0", Side(1.5, "b"), target)
    assert record.line("job") == f"| job | case | call | 500 ms | peer 1.0 | 1.5 s | 3x | {cell} | a | b |"


def test_writing_the_table_keeps_the_rest_of_the_page(tmp_path):
    (path := tmp_path / "page.md").write_text(f"above\n{page.START}{page.END}below\n")
    table = {"one": ["| one | a |", "| one | b |"], "two": ["| two | c |"]}
    page.write("old", {"gone": ["| gone | d |"]}, path)
    page.write("CPU: any.", table, path)
    assert page.read(path) == ("CPU: any.", table)
    assert path.read_text().startswith("above\n")
    assert path.read_text().endswith("below\n")
    assert page.read()[1].keys() <= set(JOBS)


def test_numpy_rivals_give_our_results():
    rng = np.random.default_rng(0)
    library, sigmas = rng.random((6, 40)), rng.uniform(0.5, 2, (300, 40))
    spectra = (rng.random((300, 6)) < 0.4) * rng.normal(0.5, 0.5, (300, 6)) @ library + rng.normal(
        0, 0.1, (300, 40)
    )
    evidence = rivals.WithEvidence(library)
    for options, theirs in (
        ({"criterion": "aic"}, rivals.Tile(library, np.exp(2 / 40))),
        ({"criterion": "cp"}, rivals.Cp(library)),
        ({"amount_range": (-0.05, 1.05)}, rivals.Bounded(library, -0.05, 1.05)),
        ({"baseline": 0}, rivals.WithTerms(library, np.ones((1, 40)))),
        ({"noise": sigmas[0]}, rivals.Whitened(library, lambda values: values / sigmas[0])),
        ({"evidence": True}, evidence),
    ):
        ours = specmdl.select(spectra, library, **{"criterion": "bic"} | options)
        assert np.allclose(theirs.amounts(spectra), ours.amounts), options
    assert np.allclose(np.hstack(evidence.evidence).T, ours.evidence)
    weighted = specmdl.select(spectra, library, criterion="bic", noise=sigmas)
    assert np.allclose(rivals.own_weights(library, spectra, sigmas), weighted.amounts)
