import pytest

from specmdl import _core


@pytest.fixture(params=_core.vector_widths())
def width(request):
    _core.use_vector_width(request.param)
    yield
    _core.use_vector_width(_core.vector_widths()[0])
