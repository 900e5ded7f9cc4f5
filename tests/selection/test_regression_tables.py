"""Published regressions, and what R's leaps finds in them."""

import csv

import numpy as np
import pytest

import specmdl


def read_table(data, name):
    """The response and its regressors."""
    with (data / "regression_tables" / f"{name}.csv").open() as file:
        names, *rows = csv.reader(file)
    columns = np.array(rows, float).T
    return columns[-1], specmdl.Library(columns[:-1], names[:-1])


def test_bic_gives_the_published_model_of_hitters(data):
    salary, library = read_table(data, "hitters")
    result = specmdl.select(salary, library, criterion="bic", baseline=0)
    found = {name: amount for name, amount in zip(library.names, result.amounts, strict=True) if amount}
    published = {
        "AtBat": -1.8685892,
        "Hits": 7.6043976,
        "Walks": 3.6976468,
        "CRBI": 0.6430169,
        "DivisionW": -122.9515338,
        "PutOuts": 0.2643076,
    }
    assert found == pytest.approx(published, abs=1e-7)
    assert result.baseline == pytest.approx([91.5117981], abs=1e-7)
    assert result.status == specmdl.Status.OPTIMAL


@pytest.mark.parametrize("criterion", ["bic", "cp"])
@pytest.mark.parametrize("table", ["hitters", "swiss", "cement"])
def test_explain_matches_leaps_at_every_size(data, table, criterion):
    response, library = read_table(data, table)
    with (data / "regression_tables" / "leaps_best_subsets.csv").open() as file:
        leaps = {int(row["k"]): row for row in csv.DictReader(file) if row["table"] == table}
    explanation = specmdl.Selector(library, criterion=criterion, baseline=0).explain(response)

    # leaps gives twice the code length, and does not subtract that of the intercept alone.
    m, variance = len(response), float(leaps[len(library)]["rss"]) / (len(response) - len(library) - 1)
    offset = np.log(m) if criterion == "bic" else m * response.var() / variance + 2 - m
    assert sorted(explanation.by_size) == sorted(leaps)
    for size, row in leaps.items():
        model = explanation.by_size[size][0]
        assert list(model.names) == row["subset"].split()
        assert model.rss == pytest.approx(float(row["rss"]), rel=1e-9)
        assert 2 * model.code_length + offset == pytest.approx(float(row[criterion]), abs=1e-6)
    best = min(leaps.values(), key=lambda row: float(row[criterion]))
    assert list(explanation.best.names) == best["subset"].split()
