"""Measured spectra with their libraries, for the checks and tests of library mismatch."""

import csv
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

import specmdl

from .workloads import DATA


class Scene(NamedTuple):
    """Real pixels (n, m), their endmembers, reference fractions, and spectra of things that are absent."""

    pixels: np.ndarray
    endmembers: np.ndarray
    fractions: np.ndarray
    absent: np.ndarray

    def select_pixels(self, mask: np.ndarray) -> Scene:
        return self._replace(pixels=self.pixels[mask], fractions=self.fractions[mask])

    def draw_library(self, rng: np.random.Generator, absent_count: int = 6) -> np.ndarray:
        """Return the endmembers, then absent spectra."""
        return np.vstack([self.endmembers, rng.choice(self.absent, absent_count, replace=False)])

    def compute_error(self, fractions: np.ndarray) -> float:
        """Return the RMSE of the endmembers' fractions."""
        return float(np.sqrt(np.mean((fractions[:, : len(self.endmembers)] - self.fractions) ** 2)))


def _load_minerals() -> np.ndarray:
    """Return the wavelengths in AVIRIS band order, then the 480 USGS spectra that are not plants."""
    table = loadmat(str(DATA / "usgs_1995" / "USGS_1995_Library.mat"))["datalib"]
    return np.vstack([table[:, 0], table[:, 3:483].T])


def load_jasper() -> Scene:
    scene = loadmat(str(DATA / "jasper_ridge" / "jasperRidge2_R198.mat"))
    truth = loadmat(str(DATA / "jasper_ridge" / "Jasper_GT.mat"))
    minerals = _load_minerals()[1:, scene["SlectBands"].ravel().astype(int) - 1]
    return Scene(np.ascontiguousarray(scene["Y"].T / 5000), truth["M"].T, truth["A"].T, minerals)


def draw_jasper_variants(scene: Scene, rng: np.random.Generator, count: int) -> np.ndarray:
    """Return `count` measured variants of each endmember in turn."""
    archive = loadmat(str(DATA / "jasper_ridge" / "spectral_library_jasperRidge.mat"))
    return np.vstack(
        [
            rng.choice(archive[f"lib{number}"].T, count, replace=False)
            for number in range(1, len(scene.endmembers) + 1)
        ]
    )


def load_samson() -> Scene:
    truth, table = loadmat(str(DATA / "samson" / "Samson_GT.mat")), _load_minerals()
    wavelengths, *spectra = table[:, np.argsort(table[0])]
    minerals = np.array([np.interp(np.linspace(0.401, 0.889, 156), wavelengths, row) for row in spectra])
    pixels = np.ascontiguousarray(loadmat(str(DATA / "samson" / "samson_1.mat"))["V"].T)
    return Scene(pixels, truth["M"].T, truth["A"].T, minerals)


def load_emulsion() -> Scene:
    """A Raman map. Its endmembers are its four most extreme pixels, and sugars' bands are absent."""
    directory = DATA / "raman_emulsion_carbs"
    pixels = np.load(directory / "emulsion.npz")["D"].astype(float)
    directions = np.linalg.svd(pixels, full_matrices=False)[2]
    scores, corners = pixels @ directions[:4].T, []
    for _ in range(4):
        corners.append(np.linalg.norm(scores, axis=1).argmax())
        corner = scores[corners[-1]]
        scores -= np.outer(scores @ corner, corner) / (corner @ corner)
    endmembers = pixels[corners]
    sugars, m = np.load(directory / "carbs.npz")["S"].T, pixels.shape[1]
    absent = np.vstack([sugars[:, start : start + 3 * m : 3] for start in range(0, 600, 40)])
    fractions = specmdl.select(pixels, endmembers, nonnegative=True, noise="white").fractions
    return Scene(pixels, endmembers, fractions, absent * endmembers.mean() / absent.mean())


def load_cuprite() -> tuple[specmdl.Spectra, specmdl.Library, np.ndarray]:
    """Return the image, the USGS library, and where the USGS's MICA rules find alunite."""
    image = specmdl.read_spectra(DATA / "cuprite" / "cuprite.npz", scale=1e-4, unit="nm")
    labels = np.load(DATA / "cuprite" / "mica_reference.npz")["label"]
    return (
        image,
        specmdl.read_library(DATA / "usgs_1995" / "USGS_1995_Library.mat"),
        labels == "alunite_K_250C",
    )


def load_potsdam() -> tuple[specmdl.Spectra, specmdl.Library, np.ndarray]:
    """Return the image, the Berlin library with its classes as groups, and each pixel's class or ""."""
    directory = DATA / "enmap_potsdam"
    with (directory / "library_berlin.csv").open() as file:
        classes = [record["level_3"] for record in csv.DictReader(file)]
    library = specmdl.Library(
        specmdl.read_library(directory / "library_berlin.sli", scale=1e-4), groups=classes
    )
    names = np.array(["", "roof", "pavement", "low vegetation", "tree", "soil", "water"])
    labels = names[np.load(directory / "landcover_labels.npy").clip(0)]
    return specmdl.read_spectra(directory / "enmap_potsdam.tif"), library, labels


def load_butamben() -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return Raman maps and pure replicates by name, and a library: wax, drug, two oils, and six absent."""
    archive = dict(np.load(DATA / "raman_butamben_maps" / "maps.npz"))
    names = ("apifil", "butamben", "capryol90", "transcutol")
    compounds = np.load(DATA / "ramanbiolib_library" / "library.npz")
    absent = [
        3000 * np.interp(archive["map_a_cm1"], compounds["raman_shift"], row)
        for row in compounds["spectra"][5::35]
    ]
    library = np.vstack([*(np.median(archive[f"pure_{name}"], axis=(0, 1)) for name in names), *absent])
    return {
        name: values.astype(float) for name, values in archive.items() if not name.endswith("_cm1")
    }, library


def build_dilutions(solvent: np.ndarray, solute: np.ndarray) -> np.ndarray:
    """Return 40 replicates of `solvent`: 10 pure, then 30 with `solute` at 0.5 to 15% of their contrast."""
    solvent, solute = solvent.reshape(40, -1), solute.reshape(40, -1)
    levels = np.r_[np.zeros(10), np.geomspace(0.005, 0.15, 30)][:, None]
    return solvent + levels * solute * solvent.std(axis=1).mean() / solute.std(axis=1).mean()
