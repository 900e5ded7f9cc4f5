"""Models of the noise in spectra, and their estimators."""

from specmdl.noise.model import PER_SAMPLE, WHITE, Noise
from specmdl.noise.stated import stated_noise

__all__ = ["PER_SAMPLE", "WHITE", "Noise", "stated_noise"]
