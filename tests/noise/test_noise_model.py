import pickle

import numpy as np
import pytest

import specmdl
from specmdl.noise import PER_SAMPLE, WHITE, Noise

MODELS = [
    WHITE,
    PER_SAMPLE,
    Noise.from_sigma([1, 2, 4]),
    Noise.from_covariance([[2, 1], [1, 2]]),
    Noise("correlated", autocorrelation=np.array([1, 0.5]), order=4, mean=np.ones(3), assured=False),
    Noise("clutter", covariance=np.eye(3), background=(0, 7), tail=np.array([1, 0.01])),
]


@pytest.mark.parametrize("noise", MODELS, ids=lambda noise: noise.kind)
def test_a_model_survives_pickle_and_a_file(noise, tmp_path):
    np.savez(tmp_path / "noise.npz", **noise.to_arrays())
    with np.load(tmp_path / "noise.npz", allow_pickle=False) as arrays:
        copies = [Noise.from_arrays(arrays), pickle.loads(pickle.dumps(noise))]
    for copy in copies:
        assert [copy == other for other in MODELS] == [noise is other for other in MODELS]
        assert str(copy).startswith(noise.kind)
        assert ("not assured" in str(copy)) != noise.assured


def test_a_model_cannot_be_changed():
    sigma = np.array([1.0, 2.0])
    noise = Noise.from_sigma(sigma)
    sigma[0] = 5
    assert noise.sigma[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(noise)).sigma[0] = 5
    with pytest.raises(AttributeError):
        noise.order = 2


@pytest.mark.parametrize(
    ("make", "value", "message"),
    [
        (Noise.from_sigma, [1, 0, 1], "0.0 in channel 1"),
        (Noise.from_sigma, np.ma.array([1, 2], mask=[True, False]), "nan in channel 0"),
        (Noise.from_sigma, np.ones((2, 3)), "one value for each channel"),
        (Noise.from_covariance, np.ones((2, 3)), r"shape \(2, 3\)"),
        (Noise.from_covariance, [[1, 0.5], [0, 1]], "not symmetric"),
        (Noise.from_covariance, np.ones((3, 3)), "not positive definite"),
        (Noise.from_covariance, [[1, np.nan], [np.nan, 1]], "finite"),
        (Noise.from_blanks, np.ones(5), "two or more"),
        (Noise.from_blanks, np.ones((9, 5)), "at least two"),
        (Noise.from_blanks, np.full((9, 5), np.nan), "at least two"),
    ],
)
def test_bad_input_is_explained(make, value, message):
    with pytest.raises(ValueError, match=message):
        make(value)


def test_channels_of_very_different_units_make_a_valid_covariance():
    assert Noise.from_covariance(np.diag([1e-80, 1.0])).kind == "covariance"


def test_text_is_no_sigma():
    with pytest.raises(TypeError, match="real numbers"):
        Noise.from_sigma(["a"])


def test_the_label_of_sigmas_for_each_sample_is_not_taken_for_a_model():
    spectra, library, sigma = np.random.default_rng(0).uniform(1, 2, (3, 4, 20))
    result = specmdl.select(spectra, library, noise=sigma)
    assert result.noise.kind == "per-sample"
    with pytest.raises(ValueError, match="pass those sigmas again"):
        specmdl.select(spectra, library, noise=result.noise)
