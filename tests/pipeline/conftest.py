import pytest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Blocks and pieces of a few pixels, so that a small scene has many."""
    monkeypatch.setattr("specmdl.blocks.BLOCK_VALUES", 24 * 20)
    monkeypatch.setattr("specmdl.pipeline._VIEW_FACTOR", 1)
    monkeypatch.setattr("specmdl.layout.PIECE_VALUES", 1000)
    monkeypatch.setattr("specmdl.result.PIECE_VALUES", 200)
