import numpy as np
import pytest

from specmdl import _core, stokes


@pytest.fixture(params=_core.vector_widths())
def _each_width(request):
    _core.use_vector_width(request.param)
    yield
    _core.use_vector_width(_core.vector_widths()[0])


@pytest.fixture(scope="session")
def hinode():
    return stokes.make_setup(6300.9 + 0.0215 * np.arange(112))


@pytest.fixture(scope="session")
def sloped(hinode):
    """An atmosphere in which everything varies with depth."""
    x = hinode.guess.log_tau
    changed = hinode.guess.replace(
        temperature=hinode.guess.temperature - 200 + 40 * x,
        field=1400 + 250 * x,
        velocity=0.8 + 0.6 * x,
        inclination=55 + 6 * x,
        azimuth=25 - 9 * x,
        microturbulence=0.9 + 0.1 * x,
        macroturbulence=0.0,
    )
    return stokes.hydrostatic(changed, hinode)
