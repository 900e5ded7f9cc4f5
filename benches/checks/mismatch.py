"""False and missed components under the default noise model, on measured spectra."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import specmdl

from .. import real_scenes
from ..real_scenes import Scene
from ..workloads import DATA
from . import Row

TITLE = "Library mismatch, with non-negative amounts and no pfa"
DRAW_COUNT = 20
GASES_IN_LIBRARY = {"m-xylene": "1,3-dimethyl", "p-xylene": "1,4-dimethyl", "butadiene": "butadiene"}

select = partial(specmdl.select, nonnegative=True)


def measure_absent(scene: Scene, seed: int, absent_count: int = 6, **options: Any) -> tuple[float, float]:
    """Return the share of pixels with an absent candidate, and the error of the fractions."""
    result = select(
        scene.pixels, scene.draw_library(np.random.default_rng([seed, 3]), absent_count), **options
    )
    return result.selected[:, len(scene.endmembers) :].any(axis=1).mean(), scene.compute_error(
        result.fractions
    )


def measure_variants(scene: Scene, seed: int, **options: Any) -> float:
    """Return the share of Jasper Ridge's pixels with one of 100 minerals, beside 5 variants of each class."""
    rng = np.random.default_rng([seed, 3])
    variants = scene._replace(endmembers=real_scenes.draw_jasper_variants(scene, rng, 5))
    return (
        select(scene.pixels, variants.draw_library(rng, 100), **options).selected[:, 20:].any(axis=1).mean()
    )


def measure_implants(scene: Scene, seed: int, **options: Any) -> float:
    """Return how often a spectrum is found that makes up 5% of 1% of the pixels."""
    rng = np.random.default_rng([seed, 3])
    library, pixels = scene.draw_library(rng), scene.pixels.copy()
    hosts = rng.choice(len(pixels), len(pixels) // 100, replace=False)
    pixels[hosts] = 0.95 * pixels[hosts] + 0.05 * library[-1]
    return select(pixels, library, **options).selected[hosts, -1].mean()


def measure_cuprite(**options: Any) -> tuple[float, float]:
    """Return the recall of alunite, and the share of all pixels that report it."""
    image, library, is_expected = real_scenes.load_cuprite()
    result = select(image, library, **options)
    has_alunite = result.selected[..., np.char.startswith(result.names, "Alunite")].any(axis=-1)
    return has_alunite[is_expected].mean(), has_alunite.mean()


def measure_potsdam(**options: Any) -> tuple[float, float]:
    """Return the share of labelled pixels whose dominant class is right, and the recall of water."""
    image, library, labels = real_scenes.load_potsdam()
    classes = select(image, library, **options).by_group("fractions")
    fractions = np.stack(list(classes.values()), axis=-1)
    is_labelled = (labels != "") & np.isfinite(fractions).all(axis=-1)
    is_correct = (np.array(list(classes))[fractions.argmax(axis=-1)] == labels) & fractions.any(axis=-1)
    return is_correct[is_labelled].mean(), np.mean(classes["water"][is_labelled & (labels == "water")] > 0)


def measure_raman_maps(**options: Any) -> tuple[float, float]:
    """Return the shares of seven pooled maps' pixels with the drug, and with an absent compound."""
    spectra, library = real_scenes.load_butamben()
    pixels = np.vstack([spectra[f"map_{letter}"].reshape(-1, library.shape[1]) for letter in "abcdefg"])
    selected = select(pixels, library, baseline=5, reject_spikes=True, **options).selected
    return selected[:, 1].mean(), selected[:, 4:].any(axis=1).mean()


def measure_dilutions(call_size: int, **options: Any) -> tuple[int, int]:
    """Return in how many of 30 spectra of the drug a dilute wax is found, and the false components in 40."""
    spectra, library = real_scenes.load_butamben()
    calls = real_scenes.build_dilutions(spectra["pure_butamben"], spectra["pure_apifil"]).reshape(
        -1, call_size, library.shape[1]
    )
    selected = np.vstack([select(call, library, baseline=5, **options).selected for call in calls])
    return selected[10:, 0].sum(), selected[:10, 0].sum() + selected[:, 2:].sum()


def measure_gases(**options: Any) -> tuple[int, int, int]:
    """Return the numbers of true gases, false gases and unexplained spectra in the Coblentz spectra."""
    nist, counts = specmdl.read_library(DATA / "nist_quant_ir"), np.zeros(3, int)
    for path in sorted((DATA / "coblentz_gas_ir").glob("*.jdx")):
        spectrum = specmdl.read_spectra(path, transmittance="absorbance")
        result = select(
            spectrum, nist.resample(spectrum.axis, fwhm=4), baseline=3, max_components=5, **options
        )
        is_true = np.array([GASES_IN_LIBRARY.get(path.stem, "?") in name.lower() for name in result.names])
        counts += (
            (result.selected & is_true).sum(),
            (result.selected & ~is_true).sum(),
            result.status == specmdl.Status.UNEXPLAINED,
        )
    return tuple(counts.tolist())


def rows(seed: int) -> Iterator[Row]:
    seeds = range(seed * DRAW_COUNT, (seed + 1) * DRAW_COUNT)
    scenes = {
        "Jasper Ridge": real_scenes.load_jasper(),
        "Samson": real_scenes.load_samson(),
        "Raman emulsion": real_scenes.load_emulsion(),
    }

    def compare(check: str, template: str, measure: Any) -> Row:
        return {"check": check} | {
            f"noise={noise!r}": template.format(*measure(noise=noise)) for noise in ("auto", "white")
        }

    def summarize_absent(scene: Scene, absent_count: int, **options: Any) -> tuple[float, ...]:
        shares, errors = np.array(
            [measure_absent(scene, one, absent_count, max_components=6, **options) for one in seeds]
        ).T
        return np.median(shares), shares.max(), errors.max()

    def summarize_draws(measure: Any, scene: Scene, **options: Any) -> tuple[float, ...]:
        shares = [measure(scene, one, **options) for one in seeds]
        return np.mean(shares), max(shares)

    for (name, scene), count in product(scenes.items(), (6, 100)):
        if count <= len(scene.absent):
            check = f"{name} + {count}: pixels with an absent candidate, median and worst; worst RMSE"
            yield compare(check, "{:.2%}, {:.2%}; {:.3f}", partial(summarize_absent, scene, count))
    check = "Jasper Ridge, 5 variants a class + 100: pixels with a mineral, mean and worst"
    yield compare(check, "{:.2%}, {:.2%}", partial(summarize_draws, measure_variants, scenes["Jasper Ridge"]))
    for name, scene in scenes.items():
        yield compare(
            f"{name}: 5% implants found", "{:.0%}", partial(summarize_draws, measure_implants, scene)
        )
    yield compare("Cuprite: recall of alunite; pixels with it", "{:.0%}; {:.0%}", measure_cuprite)
    yield compare("Potsdam: dominant class right; recall of water", "{:.0%}; {:.0%}", measure_potsdam)
    yield compare("Seven Raman maps: drug; absent compound", "{:.0%}; {:.1%}", measure_raman_maps)
    for call_size in (40, 1):
        check = f"Raman dilutions, {call_size} a call: found of 30; false"
        yield compare(check, "{}; {}", partial(measure_dilutions, call_size))
    yield compare("14 gas spectra: true of 3; false; unexplained", "{}; {}; {}", measure_gases)
