"""LTE synthesis the slow way: doubles, root searches, the exact Faddeeva function, matrix exponentials."""

import math

import numpy as np
from scipy.interpolate import CubicSpline, RegularGridInterpolator
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.special import gamma, wofz

from specmdl.stokes.lte.atoms import elements, lande_factors

K, H, C, EV = 1.380649e-16, 6.62607015e-27, 2.99792458e10, 1.602176634e-12
ELECTRON, CHARGE, AMU, BOHR = 9.1093837e-28, 4.8032047e-10, 1.66053907e-24, 5.2917721e-9
ABUNDANCE = {symbol: 10 ** (element.abundance - 12) for symbol, element in elements().items()}
GRAMS = AMU * sum(ABUNDANCE[symbol] * element.mass for symbol, element in elements().items())
JOHN_BOUND = [152.519, 49.534, -118.858, 92.536, -34.194, 4.982]
JOHN_FREE = [
    [2483.346, -3449.889, 2200.04, -696.271, 88.283],
    [285.827, -1158.382, 2427.719, -1841.4, 444.517],
    [-2054.291, 8746.523, -13651.105, 8624.97, -1863.865],
    [2827.776, -11485.632, 16755.524, -10051.53, 2095.288],
    [-1341.537, 5303.609, -7510.494, 4400.067, -901.788],
    [208.952, -812.939, 1132.738, -655.02, 132.985],
]
BATES = RegularGridInterpolator(
    ([6000, 10000, 16000, 20000], [3000, 4000, 5000, 6000, 8000, 10000]),
    np.log(
        [
            [3.4, 2.15, 1.57, 1.25, 0.89, 0.69],
            [5.6, 2.95, 1.97, 1.48, 0.99, 0.75],
            [11.9, 4.7, 2.64, 1.80, 1.09, 0.78],
            [19.3, 6.3, 3.2, 2.03, 1.14, 0.79],
        ]
    ),
    bounds_error=False,
    fill_value=None,
)


def partition(symbol, stage, t):
    return math.exp(np.polyval(elements()[symbol].partition[stage][::-1], math.log(t / 5000)))


def saha(t, pe, energy, weights):
    return (
        2
        * weights
        * (2 * math.pi * ELECTRON * K * t / H**2) ** 1.5
        * math.exp(-energy * EV / K / t)
        * K
        * t
        / pe
    )


def stages(symbol, t, pe, lowering=0.0):
    u = [partition(symbol, stage, t) for stage in range(3)]
    energies = elements()[symbol].ionisation
    first, second = (saha(t, pe, energies[i] - (i + 1) * lowering, u[i + 1] / u[i]) for i in range(2))
    shares = np.array([1, first, first * second])
    return shares / shares.sum()


def gas(t, pe):
    """Number densities: of H, H+, H2, electrons and hydrogen nuclei. Then the gas pressure."""
    donated = sum(ABUNDANCE[symbol] * stages(symbol, t, pe) @ [0, 1, 2] for symbol in list(elements())[1:])
    plus, minus = saha(t, pe, 13.59843, 0.5), 1 / saha(t, pe, 0.754, 2)
    dissociation = 10 ** np.polyval([-0.0032688, 0.056191, -4.92516, 12.5335], 5040 / t)

    def nuclei(p):
        return p * (1 + plus + minus) + 2 * p**2 / dissociation

    p = math.exp(brentq(lambda x: math.exp(x) * (plus - minus) + donated * nuclei(math.exp(x)) - pe, -30, 30))
    total = nuclei(p) * sum(ABUNDANCE.values()) - p**2 / dissociation + pe
    return np.array([p, p * plus, p**2 / dissociation, pe, nuclei(p)]) / (K * t), total


def continuum(t, pe, densities, angstrom):
    """Per cm."""
    atoms, protons, molecules, electrons, _ = densities
    microns, theta, nu = angstrom / 1e4, 5040 / t, C / angstrom * 1e8
    net, excess = 1 - math.exp(-H * nu / K / t), max(1 / microns - 1 / 1.6419, 0)
    section = 1e-18 * microns**3 * excess**1.5 * sum(c * excess ** (n / 2) for n, c in enumerate(JOHN_BOUND))
    h_minus = section * net / saha(t, pe, H * C / 1.6419e-4 / EV, 2)
    h_minus += (
        1e-29
        * pe
        * microns ** np.array([2, 0, -1, -2, -3, -4.0])
        @ JOHN_FREE
        @ theta ** (np.arange(3, 8) / 2)
    )
    u, x = 13.59843 * EV / K / t, H * nu / (13.59843 * EV)
    n = np.arange(math.ceil(x**-0.5), 2000.0)
    b = 1 / (n * n * x)
    gaunt = 1 + 0.1728 * x ** (1 / 3) * (1 - 2 * b) - 0.0496 * x ** (2 / 3) * (1 - 2 / 3 * b * (1 - b))
    hydrogen = 2.815e29 / nu**3 * net * math.exp(-u) * ((gaunt * np.exp(u / n**2) / n**3).sum() + 0.5 / u)
    h2_plus = 1e-39 * math.exp(BATES([1e8 / angstrom, t])[0]) * protons
    h2_minus = 1e-26 * pe * microns**2 * (0.3383 + 0.0838 * theta + (0.1654 * theta - 0.0935) / microns)
    by_atom = h_minus + hydrogen + h2_plus + 5.81e-13 / angstrom**4 * (1 + 2.452e6 / angstrom**2)
    return atoms * by_atom + molecules * (h2_minus + 8.779e-13 / angstrom**4) + 6.65246e-25 * electrons


def three_j_squared(j1, j2, j3, m1, m2, m3):
    """Racah's formula."""

    def f(*values):
        return math.prod(math.factorial(round(value)) for value in values)

    rows = [
        (k, j3 - j2 + k + m1, j3 - j1 + k - m2, j1 + j2 - j3 - k, j1 - k - m1, j2 - k + m2) for k in range(30)
    ]
    total = sum((-1) ** row[0] / f(*row) for row in rows if min(row) >= 0)
    triangle = f(j1 + j2 - j3, j1 - j2 + j3, j2 + j3 - j1) / f(j1 + j2 + j3 + 1)
    return triangle * f(j1 + m1, j1 - m1, j2 + m2, j2 - m2, j3 + m3, j3 - m3) * total**2


def damping(line, t, densities):
    """The full width, per second."""
    mass, centimetres = elements()[line.element].mass, line.wavelength * 1e-8
    width = 8 * math.pi**2 * CHARGE**2 / (3 * ELECTRON * C * centimetres**2)
    counts = densities[0], densities[4] * ABUNDANCE["HE"], densities[2]
    for count, other, polarisability in zip(counts, (1.008, 4.003, 2.016), (4.5, 1.38, 5.4), strict=True):
        speed = math.sqrt(8 * K * t / math.pi / AMU * (1 / mass + 1 / other))
        if line.sigma:
            rate = 2 * (4 / math.pi) ** (line.alpha / 2) * gamma(2 - line.alpha / 2)
            rate *= speed * line.sigma * (speed / 1e6) ** -line.alpha
        else:
            bound = elements()[line.element].ionisation[line.stage - 1] - line.excitation
            size = (13.59843 * line.stage) ** 2 * ((bound - H * C / centimetres / EV) ** -2 - bound**-2)
            c6 = 2.5 * CHARGE**2 * 4.5 * BOHR**5 * 2 * math.pi / H * size
            rate = line.damping_factor * 8.08 * speed**0.6 * c6**0.4
        width += count * rate * (polarisability / 4.5) ** 0.4
    return width


def groups(line, wavelengths, t, pe, densities, turbulence, field, velocity):
    """The complex opacity per cm of the blue, pi and red components."""
    speed = math.sqrt(2 * K * t / (elements()[line.element].mass * AMU) + (turbulence * 1e5) ** 2)
    centimetres, stage = line.wavelength * 1e-8, line.stage - 1
    share = stages(line.element, t, pe, 6.96e-7 * densities[3] ** (1 / 3))[stage]
    lower = densities[4] * ABUNDANCE[line.element] * share / partition(line.element, stage, t)
    lower *= math.exp(-line.excitation * EV / K / t) * (1 - math.exp(-H * C / centimetres / K / t))
    peak = math.sqrt(math.pi) * CHARGE**2 / (ELECTRON * C) * 10**line.log_gf * centimetres * lower / speed
    z = (C * (wavelengths / line.wavelength - 1) - velocity * 1e5) / speed
    z = z + 1j * damping(line, t, densities) * centimetres / (4 * math.pi * speed)
    unit = CHARGE * field * centimetres / (4 * math.pi * ELECTRON * C * speed)
    (low, up), (low_g, up_g) = (line.lower.j, line.upper.j), lande_factors(line)
    return [
        sum(
            3
            * peak
            * three_j_squared(up, low, 1, -m - q, m, q)
            * wofz(z - unit * (low_g * m - up_g * (m + q)))
            for m in np.arange(-low, low + 1)
            if abs(m + q) <= up
        )
        for q in (1, 0, -1)
    ]


def matrix(entries):
    i, q, u, v, rq, ru, rv = np.moveaxis(np.asarray(entries), -1, 0)
    return np.moveaxis(
        np.array([[i, q, u, v], [q, i, rv, -ru], [u, -rv, i, rq], [v, ru, -rq, i]]), (0, 1), (-2, -1)
    )


def synthesize(atmosphere, lines, wavelengths):
    """(4, m) in erg/s/cm2/sr/cm, for one component without macroturbulence."""
    a, entries, reference = atmosphere, [], lines[0].wavelength
    for depth, (t, pe) in enumerate(zip(a.temperature, a.electron_pressure, strict=True)):
        densities = gas(t, pe)[0]
        motion = a.microturbulence[depth], a.field[depth], a.velocity[depth]
        blue, pi, red = np.sum(
            [groups(line, wavelengths, t, pe, densities, *motion) for line in lines], axis=0
        )
        tilt, turn = np.radians([a.inclination[depth], 2 * a.azimuth[depth]])
        total = (pi * np.sin(tilt) ** 2 + (blue + red) * (1 + np.cos(tilt) ** 2) / 2) / 2
        linear = (pi - (blue + red) / 2) * np.sin(tilt) ** 2 / 2
        polarised = np.array([linear * np.cos(turn), linear * np.sin(turn), (red - blue) * np.cos(tilt) / 2])
        column = [total.real + continuum(t, pe, densities, reference), *polarised.real, *polarised.imag]
        entries.append(np.transpose(column) / continuum(t, pe, densities, 5000))
    planck = 2 * H * C**2 / (reference * 1e-8) ** 5 / np.expm1(H * C / (reference * 1e-8 * K * a.temperature))
    edges = np.linspace(a.log_tau[0], a.log_tau[-1], 6 * a.log_tau.size)
    middles = (edges[1:] + edges[:-1]) / 2
    k, source = (CubicSpline(-a.log_tau, values)(-middles) for values in (entries, planck))
    light = np.tile([planck[0], 0, 0, 0], (len(wavelengths), 1))
    for slab, thickness, s in zip(matrix(k), -np.diff(10**edges), source, strict=True):
        light = [s, 0, 0, 0] + (expm(-slab * thickness) @ (light - [s, 0, 0, 0])[..., None])[..., 0]
    return light.T


def spline(log_tau, values):
    """The correction that evenly spaced nodes with these values make."""
    if len(values) == 1:
        return np.full(len(log_tau), float(values[0]))
    return CubicSpline(np.linspace(log_tau[-1], log_tau[0], len(values)), values)(log_tau)
