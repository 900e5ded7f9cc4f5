"""Whether whitened residuals have directions of their own, which no stationary model describes."""

import numpy as np

from specmdl.noise.model import Floats
from specmdl.noise.stationary import MARGIN


def principal_variances(rows: Floats, freedom: int) -> Floats:
    """The `freedom` largest eigenvalues of the second moment, falling."""
    gram = rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows
    values = np.linalg.eigvalsh(gram)[::-1][:freedom] / len(rows)
    return np.pad(np.maximum(values, 0), (0, freedom - len(values)))


def rank(variances: Floats, n: int) -> int:
    """How many of the principal directions of n rows shorten the code, against white noise in the rest."""
    q = len(variances)
    most = min(q, n) // 2
    variances = np.maximum(variances, variances[0] * 1e-14)
    rest = q - np.arange(most + 1)
    floors = np.cumsum(variances[::-1])[::-1][: most + 1] / rest
    # A direction has q numbers, which need more digits the better the sample pins it down.
    costs = q / 2 * (1 + np.log1p(n / q * variances[:most] / floors[1:])) + MARGIN
    leading = np.concatenate([[0], np.cumsum(n / 2 * np.log(variances[:most]) + costs)])
    return int(np.argmin(leading + n / 2 * rest * np.log(floors)))


def structured_share(rows: Floats, freedom: int) -> float:
    """The share of whitened rows' variance that stands above white noise by enough to be coded."""
    variances = principal_variances(rows, freedom)
    count = rank(variances, len(rows))
    return float(1 - variances[count:].mean() / variances.mean())
