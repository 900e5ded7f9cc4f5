"""Calls of the public functions in which some arguments are spoilt."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import specmdl

from . import Attempt, Trial, files

ODD = [
    *(None, True, False, 0, 1, -1, 2, 10**6, 2**64, 0.0, 0.5, -0.5, 1e-300, 1e300, np.nan, np.inf, 1j),
    *("", "auto", "x", b"x", [], [[]], [None], ["a"], [0], [1, 1], [[1, 2], [3]], (0, 1), [(9, 1)], {}, {1}),
    *(object(), np.float32(0.1), np.int8(3), np.array(1), np.zeros(0), np.ones((2, 2)), range(3)),
]
_DTYPES = ["f2", "f4", ">f8", "g", "i1", ">u2", "i8", "u8", "?", "c16", "O", "U4", "m8[s]"]
_RANDOM = np.random.default_rng(0)
_AXIS = np.linspace(400, 500, 24)
_LIBRARY = _RANDOM.random((4, 24))
_SPECTRA = _RANDOM.random((5, 6, 2)) @ _LIBRARY[:2] + _RANDOM.normal(0, 0.01, (5, 6, 24))


def spoilt(value: object, generator: random.Random) -> object:
    """Something that a user might pass in place of `value`."""
    if not isinstance(value, np.ndarray) or not value.size or generator.random() < 0.2:
        return generator.choice(ODD)
    some = np.random.default_rng(generator.getrandbits(32)).random(value.shape) < generator.choice(
        [0.03, 0.9]
    )
    extreme = generator.choice([np.nan, np.inf, -np.inf, 0, -1, 1e308, 1e-320, 1e150, 1e-150])
    changes = [
        lambda: np.where(some, extreme, value),
        lambda: np.where(some, extreme, value),
        lambda: value * extreme,
        lambda: np.nan_to_num(value).astype(generator.choice(_DTYPES)),
        lambda: np.ma.masked_array(value, some),
        lambda: np.broadcast_to(value[:1], value.shape),
        lambda: value[..., : generator.choice([0, 1, 2, 3, -1])],
        lambda: value[: generator.choice([0, 1, 2])],
        lambda: generator.choice([value.T, value[..., ::-1], value[None], value[0], value.tolist()]),
        lambda: np.frombuffer(b"\0" + value.tobytes(), value.dtype, offset=1).reshape(value.shape),
    ]
    with np.errstate(all="ignore"):
        return generator.choice(changes)()


def _calls(
    function: Callable[..., object], needed: dict[str, Any], options: dict[str, list], _: Path
) -> Attempt:
    function(**needed)

    def attempt(generator: random.Random) -> None:
        chosen = generator.sample(sorted(options), generator.randint(0, min(3, len(options))))
        arguments = needed | {name: generator.choice(options[name]) for name in chosen}
        names = generator.sample(sorted(arguments), min(generator.choice([1, 1, 2]), len(arguments)))
        changes = {name: spoilt(arguments[name], generator) for name in names}
        try:
            function(**arguments | changes)
        except BaseException as error:
            error.add_note(
                ", ".join(f"{name}={' '.join(repr(v).split()):.50}" for name, v in changes.items())
            )
            error.add_note(", ".join(chosen))
            raise

    return attempt


def _select(spectra: Any, library: Any, **options: Any) -> None:
    result = specmdl.select(spectra, library, **options)
    repr(result), result.amounts, result.fractions, result.fitted()


def _explain(spectrum: Any, runners_up: Any, sigma: Any, **options: Any) -> None:
    selector = specmdl.Selector(_LIBRARY, **options)
    repr(selector.explain(spectrum, runners_up))
    if sigma is not _SPECTRA:
        selector.detection_limits(sigma)


def _resample(
    spectra: Any, axis: Any, target: Any, names: Any = None, own: Any = None, **options: Any
) -> None:
    repr(specmdl.Library(spectra, names, axis=axis, unit="nm", fwhm=own).resample(target, **options))


def _compare(observed: Any, first: Any, counts: Any, **options: Any) -> None:
    repr(specmdl.compare(observed, [first, _SPECTRA * 0.9], counts, **options))


def _denoise(cube: Any, **options: Any) -> None:
    clean = specmdl.denoise(cube, **options)
    repr(clean), clean.data, clean.components


def _stokes(folder: Path) -> Attempt:
    files.sir_files(folder)
    setup = specmdl.stokes.read_setup(folder / "a.trol")
    guess, inverter = setup.guess, specmdl.stokes.LteInverter(setup)
    profiles = specmdl.stokes.synthesize(guess.replace(field=800), setup)[None]

    def fit(
        observed: Any, temperature: Any, field: Any, count: Any, choices: Any = None, **options: Any
    ) -> None:
        start = guess.replace(temperature=temperature, field=field)
        specmdl.stokes.synthesize(start, setup)
        if choices is None:
            repr(specmdl.stokes.invert(observed, inverter, nodes={"field": count}, start=start, **options))
        else:
            repr(specmdl.stokes.select_nodes(observed, inverter, nodes={"temperature": choices}, **options))

    needed = {"observed": profiles, "temperature": guess.temperature, "field": guess.field, "count": 2}
    options = {"choices": [np.array([1, 2])], "sigma": [1e-3, profiles * 0 + 1e-3], "continuum": [1.1]}
    return _calls(fit, needed, options | {"code": ["gaussian"], "threads": [2]}, folder)


_DENOISE = {
    "code": ["gaussian", "threshold"],
    "threshold": [0.02, np.array([0.01, 0.1])],
    "word": [64],
    "rank": [2],
    "noise": ["white", 1 + _LIBRARY[0]],
    "shrink": [False, True],
    "stokes": [False],
    "threads": [2],
}
_SELECT = {
    "criterion": ["nmdl", "aicc", "bic", "cp"],
    "pfa": [0.1],
    "delta": [-2.0, "estimated"],
    "search": ["exact", "stepwise"],
    "max_components": [2],
    "nonnegative": [True],
    "groups": [np.array([0, 0, 1, 1])],
    "always": [np.array([1])],
    "baseline": [1, np.sin(_AXIS)[None]],
    "axis": [_AXIS],
    "noise": ["white", 1 + _LIBRARY[0], 1 + _SPECTRA],
    "channels": [_AXIS > 420, np.array([[400.0, 470]])],
    "evidence": [True],
    "shade": [0, _LIBRARY[3] / 9],
    "amount_range": [np.array([0, 1.0])],
    "shade_range": [np.array([0, 0.8])],
    "shift": ["shift", "stretch"],
    "max_shift": [2.0],
    "reject_spikes": [True],
    "threads": [2],
}
_RESAMPLE = {
    "fwhm": [9.0, _AXIS[1:] / 50],
    "own": [_AXIS / 90],
    "slit": [np.array([[-5.0, 0, 5], [0, 1, 0]])],
    "unit": ["nm", "cm-1"],
    "names": [list("abcd")],
}
_COMPARE = {
    "code": ["gaussian", "tolerant", "threshold"],
    "sigma": [0.1, 1 + _LIBRARY[0]],
    "threshold": [0.1],
    "order": [2],
    "word": [16],
    "stokes": [False],
    "threads": [2],
}

TRIALS: dict[str, Trial] = {
    "select": partial(_calls, _select, {"spectra": _SPECTRA, "library": _LIBRARY}, _SELECT),
    "explain": partial(
        _calls,
        partial(_explain, sigma=_SPECTRA),
        {"spectrum": _SPECTRA[0, 0], "runners_up": 2},
        {"sigma": [0.1], "nonnegative": [True], "baseline": [1]},
    ),
    "Library.resample": partial(
        _calls, _resample, {"spectra": _LIBRARY, "axis": _AXIS, "target": _AXIS[1:] - 1}, _RESAMPLE
    ),
    "optical_depth": partial(
        _calls,
        specmdl.optical_depth,
        {"counts": _SPECTRA, "reference": 2 + _LIBRARY[0]},
        {"dark": [_AXIS * 0]},
    ),
    "denoise": partial(_calls, _denoise, {"cube": _SPECTRA}, _DENOISE),
    "invert and select_nodes": _stokes,
    "compare": partial(
        _calls,
        _compare,
        {"observed": _SPECTRA, "first": _SPECTRA + 0.01, "counts": np.array([3, 2])},
        _COMPARE,
    ),
}
