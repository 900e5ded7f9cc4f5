import pickle

import numpy as np
import pytest

from specmdl.extras import require
from specmdl.library import Library, unique_names


@pytest.fixture
def library():
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    return Library(values, ["a", "b", "c"], axis=[1, 2, 3, 4], unit="microns", groups=["x", "y", "x"])


def test_values_are_a_frozen_contiguous_copy(library):
    values = np.ones((4, 3)).T
    copied = Library(values)
    values[:] = 2
    assert (np.asarray(copied) == 1).all()
    assert copied.spectra.flags.c_contiguous
    for one in (copied, library[[0, 1]], library.resample([1.5, 2.5]), pickle.loads(pickle.dumps(library))):
        assert one.spectra.dtype == np.float64
        assert not one.spectra.flags.writeable
    with pytest.raises(AttributeError):
        library.names = ("d", "e", "f")


def test_dicts_single_spectra_and_masks_are_accepted():
    masked = np.ma.array([1, 2], mask=[False, True])
    library = Library({"a": masked, "b": [3, 4]})
    assert library.names == ("a", "b")
    np.testing.assert_array_equal(library.spectra, [[1, np.nan], [3, 4]])
    np.testing.assert_array_equal(Library(masked).spectra, [[1, np.nan]])


@pytest.mark.parametrize("key", [["a", "c"], [0, -1], slice(None, None, 2), np.array([True, False, True])])
def test_indexing_keeps_everything_that_belongs_to_the_spectra(library, key):
    part = library[key]
    assert (part.names, part.groups, part.unit, len(part)) == (("a", "c"), ("x", "x"), "um", 2)
    assert part.spectra[:, 0].tolist() == [0, 8]


def test_default_names_survive_indexing():
    assert Library(np.eye(3))[2].names == ("component_2",)


def test_epsilon_is_that_of_the_type_that_arrived(library):
    assert library["b"].resample([1.5]).epsilon == Library(library).epsilon == np.finfo("f4").eps
    assert Library(np.ones(2, ">f4")).epsilon == np.finfo("f4").eps
    assert Library(np.ones(2, "i4")).epsilon == Library([0.5]).epsilon == np.finfo("f8").eps


def test_repr(library):
    assert repr(library) == "<Library: 3 spectra of 4 channels, 1 to 4 um: a, b, c>"


def test_numbered_names_avoid_those_that_exist():
    assert unique_names(["a", "a_1", "a", "", "b"]) == ("a_2", "a_1", "a_3", "unnamed_1", "b")


@pytest.mark.parametrize(
    ("spectra", "options", "message"),
    [
        ([[1, np.inf]], {}, "infinite at channel 1"),
        ([1j], {}, "real numbers"),
        ("library.csv", {}, "real numbers"),
        ([], {}, "shape"),
        ({}, {}, "shape"),
        (np.ones((2, 2, 2)), {}, r"\(K, m\)"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.eye(2), {"names": ["a", "a"]}, "more than once"),
        (np.eye(2), {"groups": ["a"]}, "1 entries"),
        (np.eye(2), {"axis": [1, 2, 3]}, "there are 2"),
        (np.eye(2), {"axis": [1, np.nan]}, "finite"),
    ],
)
def test_bad_libraries_are_refused(spectra, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Library(spectra, **options)


@pytest.mark.parametrize(
    ("key", "error"),
    [("d", ValueError), ([], ValueError), (3, IndexError), ([True], IndexError), (1.5, TypeError)],
)
def test_bad_indices_are_refused(library, key, error):
    with pytest.raises(error, match="library"):
        library[key]


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match=r"pip install 'specmdl\[io\]'"):
        require("specmdl.no_such_module", "io")
