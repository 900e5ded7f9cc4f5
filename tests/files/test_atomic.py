import pytest

from specmdl.io.atomic import atomic_output, check_output


def write(path, *companions, **options):
    with atomic_output(path, **options) as temporary:
        for name in (path.name, *companions):
            temporary.with_name(name).write_text("new")


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_an_interrupted_output_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")

    def interrupted():
        with atomic_output(tmp_path / "out", overwrite=True) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == {"out": "old"}


def test_companions_are_checked_and_moved_together(tmp_path):
    (tmp_path / "a.hdr").write_text("old")
    with pytest.raises(ValueError, match="overwrite"):
        write(tmp_path / "a.img", "a.hdr", overwrite=False)
    with pytest.raises(ValueError, match="input"):
        write(tmp_path / "a.img", "a.hdr", overwrite=True, inputs=[tmp_path / "a.hdr"])
    assert contents(tmp_path) == {"a.hdr": "old"}
    write(tmp_path / "a.img", "a.hdr", overwrite=True)
    assert contents(tmp_path) == {"a.hdr": "new", "a.img": "new"}


def test_a_large_file_is_flushed_in_stretches_and_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr("specmdl.io.atomic._FLUSHED_BYTES", 2**16)
    content = bytes(range(256)) * 1000
    with atomic_output(tmp_path / "out", overwrite=False) as temporary:
        temporary.write_bytes(content)
    assert (tmp_path / "out").read_bytes() == content


def test_inputs_are_recognised_under_other_names(tmp_path):
    source = tmp_path / "in"
    source.touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for name in ("soft", "hard", f"../{tmp_path.name}/in"):
        with pytest.raises(ValueError, match="input"):
            check_output(tmp_path / name, overwrite=True, inputs=[source])


def test_only_a_zarr_folder_is_replaced(tmp_path):
    for name in ("first", "second"):
        with atomic_output(tmp_path / "a.zarr", overwrite=True) as temporary:
            temporary.mkdir()
            (temporary / name).touch()
    assert contents(tmp_path / "a.zarr") == {"second": ""}
    with pytest.raises(ValueError, match="folder"):
        check_output(tmp_path, overwrite=True)
    with pytest.raises(ValueError, match="no folder"):
        check_output(tmp_path / "missing" / "out", overwrite=True)
