import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not ours to distribute."""
    folder = Path(os.environ.get("SPECMDL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"no test data at {folder}; set SPECMDL_TEST_DATA")
    return folder
