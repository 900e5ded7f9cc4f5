"""GeoTIFF images with one band for each channel."""

from __future__ import annotations

import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import axes
from specmdl.extras import require
from specmdl.spectra import Georeference, Spectra

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from specmdl.axes import Floats
    from specmdl.io.request import Request

_CACHE_BYTES = 2**26


def read(path: Path, request: Request) -> Spectra:
    """Open an image, with the wavelengths in its band metadata or descriptions."""
    rasterio = require("rasterio", "io")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        image = rasterio.open(path.absolute(), driver="GTiff")
    bands = [band for band, colour in enumerate(image.colorinterp, 1) if colour.name != "alpha"]
    try:
        image.read(image.count, window=((image.height - 1, image.height), (image.width - 1, image.width)))
    except rasterio.errors.RasterioIOError:
        raise ValueError("its last pixel cannot be read; it is truncated or damaged") from None
    axis, unit, fwhm = _axis(image, bands)
    georeference = None
    if image.crs or not image.transform.is_identity:
        georeference = Georeference(image.crs.to_wkt() if image.crs else None, tuple(image.transform)[:6])
    return Spectra(
        _Windows(image, bands),
        axis=axis,
        unit=unit,
        fwhm=fwhm,
        georeference=georeference,
        files=tuple(map(Path, image.files)),
        quantity=image.units[0] or "",
        no_data=() if image.nodata is None or np.isnan(image.nodata) else (image.nodata,),
        scale=np.array(image.scales)[np.subtract(bands, 1)],
        offset=np.array(image.offsets)[np.subtract(bands, 1)],
    )


class _Windows:
    """An image as (rows, columns, bands), with NaN where a mask or an alpha band hides it."""

    def __init__(self, image: Any, bands: list[int]) -> None:
        self._image, self._bands = image, bands
        self._masked = any(flag.name == "per_dataset" for flag in image.mask_flag_enums[0])
        # A GDAL dataset serves one thread at a time.
        self._lock = threading.Lock()
        self.shape = (image.height, image.width, len(bands))
        self.chunks = (*image.block_shapes[0], len(bands))
        self.dtype = np.result_type(image.dtypes[0], *([np.float32] if self._masked else []))

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        rows, columns, bands = (slice(*key.indices(n)) for key, n in zip(index, self.shape, strict=True))
        if rows.step > 1 and rows.start < rows.stop:
            wanted = range(rows.start, rows.stop, rows.step)
            return np.concatenate([self[slice(row, row + 1), columns, bands] for row in wanted])
        window = ((rows.start, rows.stop), (columns.start, columns.stop))
        # GDAL would otherwise keep blocks in a twentieth of the machine's memory.
        with self._lock, require("rasterio", "io").Env(GDAL_CACHEMAX=_CACHE_BYTES):
            block: NDArray[Any] = self._image.read(self._bands, window=window, out_dtype=self.dtype)
            if self._masked:
                block[:, self._image.read_masks(1, window=window) == 0] = np.nan
        return block.transpose(1, 2, 0)[:, :: columns.step, bands]


def _axis(image: Any, bands: list[int]) -> tuple[Floats | None, str | None, Floats | None]:
    tags = [
        {key.lower(): value for key, value in (image.tags(band) | image.tags(band, ns="IMAGERY")).items()}
        for band in bands
    ]

    def numbers(texts: list[str]) -> Floats | None:
        try:
            return np.array([float(text) for text in texts])
        except ValueError:
            return None

    def tagged(key: str) -> Floats | None:
        return numbers([band.get(key, "") for band in tags])

    if (axis := tagged("wavelength")) is not None:
        unit = axes.unit_in(tags[0].get("wavelength_units", image.tags().get("wavelength_units", "")))
        return axis, unit, tagged("fwhm")
    if (axis := tagged("central_wavelength_um")) is not None:
        return axis, "um", tagged("fwhm_um")
    descriptions = [text or "" for band, text in enumerate(image.descriptions, 1) if band in bands]
    unit = axes.unit_in(descriptions[0])
    axis = numbers([axes.without_unit(text) for text in descriptions]) if unit else None
    return axis, None if axis is None else unit, None
