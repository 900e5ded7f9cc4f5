"""Equations 8 to 11 of Fade (2015) as printed, in 50 digits."""

import mpmath

mp = mpmath.mp.clone()
mp.dps = 50


def penalty(m, k, candidates, stirling=False):
    m, k = mp.mpf(m), mp.mpf(k)
    if stirling:
        entropy = m * mp.ln(m) - (m - k) * mp.ln(m - k) - k * mp.ln(k)
        eta = (entropy + mp.ln(k * (m - k) / (4 * mp.pi * m))) / 2
    else:
        eta = -mp.ln(mp.beta(k / 2, (m - k) / 2))
    return eta + mp.ln(mp.binomial(candidates, k)) + mp.ln(k) + mp.log(mp.ln(mp.e * candidates), 2)


def g(glrt, m, k):
    return -mp.mpf(glrt) + k * mp.ln(mp.expm1(2 * mp.mpf(glrt) / m)) / 2


def delta_code_length(glrt, m, k, candidates, stirling=False):
    return g(glrt, m, k) + penalty(m, k, candidates, stirling)


def peak(m, k):
    """The GLRT at which the code is longest, where R² = k / m."""
    return -m * mp.log1p(-mp.mpf(k) / m) / 2


def glrt_bounds(delta, m, k, candidates):
    level = mp.mpf(delta) - penalty(m, k, candidates)

    def bisect(inside, outside):
        for _ in range(70):
            middle = mp.sqrt(inside * outside)
            inside, outside = (middle, outside) if g(middle, m, k) > level else (inside, middle)
        return inside

    return bisect(peak(m, k), mp.mpf("1e-1000")), bisect(peak(m, k), mp.mpf("1e10"))


def pfa(low, high, m, k):
    """The chance that noise gives a GLRT outside (low, high), R² being Beta(k / 2, (m - k) / 2)."""
    a, b = mp.mpf(k) / 2, mp.mpf(m - k) / 2
    below = mp.betainc(a, b, 0, -mp.expm1(-2 * low / m), regularized=True)
    above = mp.betainc(b, a, 0, mp.exp(-2 * high / m), regularized=True)
    return below + above
