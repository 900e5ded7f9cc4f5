import pytest

from specmdl import _core


@pytest.fixture(params=_core.vector_widths())
def vector_width(request):
    previous = _core.vector_width()
    _core.use_vector_width(request.param)
    yield request.param
    _core.use_vector_width(previous)
