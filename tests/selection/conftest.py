import numpy as np
import pytest

import specmdl
from oracles.subsets import assert_agrees
from specmdl import _core


@pytest.fixture
def check_every_way():
    """Compare with an answer at each vector width, and at the batch sizes that take different methods.

    The noise is stated, so that the search is compared alone. tests/mismatch covers the automatic noise.
    """

    def check(spectra, library, answer, status, **options):
        for width in _core.vector_widths():
            _core.use_vector_width(width)
            assert specmdl.vector_width() == width
            selector = specmdl.Selector(library, threads=1, **{"noise": "white"} | options)
            for rows in np.split(np.arange(333) % len(spectra), [1, 2, 3, 4, 5, 6, 9, 14, 33]):
                result = selector.select(spectra[rows])
                try:
                    assert_agrees(result, answer.take(rows))
                    np.testing.assert_array_equal(result.status, status)
                except AssertionError as error:
                    error.add_note(f"at width {width}, for {len(rows)} spectra from row {rows[0]}")
                    raise

    before = specmdl.vector_width()
    yield check
    _core.use_vector_width(before)
