"""Results as GeoTIFF images. What is not among their bands goes to the record, in a tag."""

from __future__ import annotations

import base64
import math
import warnings
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import layout
from specmdl.extras import require
from specmdl.io.results import rasters, raw, record

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from numpy.typing import NDArray

    from specmdl.blocks import Index
    from specmdl.result import Result

# GDAL would otherwise fill a twentieth of the machine's memory.
_GDAL_CACHE_BYTES = 2**26
_BLOCK_ITEMS = ("OFFSET", "SIZE")

check_geotiff = rasters.check_image


def write_geotiff(result: Result[Any], path: Path) -> None:
    """Write a cube in its own type, and maps in double precision."""
    try:
        _write_geotiff(result, path)
    except OSError:
        # GDAL does not pass on why a write failed.
        raw.need_room(path)
        raise


def _write_geotiff(result: Result[Any], path: Path) -> None:
    arrays, (height, width), place = layout.of(result), layout.image_shape(result.shape), result.georeference
    bands, cube, dtype = layout.bands(arrays), layout.cube(arrays), layout.band_type(arrays)
    rows = min(max(raw.piece_size(arrays) // width, 1), height)
    profile: dict[str, Any] = {"height": height, "width": width, "count": layout.width(bands)}
    profile |= {"dtype": dtype.name, "nodata": math.nan, "bigtiff": "if_safer"}
    if cube is None:
        profile |= {"interleave": "band", "blockysize": rows}
        profile |= {"compress": "deflate", "zlevel": 1} if raw.is_sparse(result, bands) else {}
    if place is not None:
        profile |= {"crs": place.crs, "transform": require("rasterio", "io").Affine(*place.transform)}
    content = base64.b64encode(record.to_bytes(result, with_hidden=True)).decode()
    with _geotiff(path, "w", **profile) as image:
        image.descriptions = layout.labels(bands)
        image.update_tags(**result._provenance())
        image.update_tags(ns="specmdl", record=content)
        if cube is not None and len(arrays[cube].shape) == 1:
            _tag_channels(image, result)
        for (start, stop, _), piece in layout.pieces(result, arrays, (height, width), rows * width):
            values = raw.by_band(piece, bands, dtype).reshape(image.count, -1, width)
            image.write(values, window=((start // width, stop // width), (0, width)))
    _check_written(path, content)


def _check_written(path: Path, content: str) -> None:
    """GDAL writes its last blocks when it closes a file, and a failure then raises nothing."""
    with _geotiff(path, "r") as image:
        size, last = path.stat().st_size, (image.height - 1) // image.block_shapes[0][0]
        ends = [
            [
                int(image.get_tag_item(f"BLOCK_{item}_0_{last}", "TIFF", bidx=band) or 0)
                for item in _BLOCK_ITEMS
            ]
            for band in image.indexes
        ]
        if image.tags(ns="specmdl").get("record") != content or not all(
            all(end) and sum(end) <= size for end in ends
        ):
            raise OSError(f"{path.name} could not be written whole; the disk may be full")


def read_geotiff(path: Path) -> Result[Any]:
    """Read what `write_geotiff` wrote."""
    with _geotiff(path, "r") as image:
        if "record" not in (tags := image.tags(ns="specmdl")):
            raise ValueError(record.NOT_A_RESULT)

        def read(box: Index, bands: list[int]) -> NDArray[Any]:
            keys = zip((*box, slice(0, image.width)), image.shape, strict=False)
            window = [(key, key + 1) if isinstance(key, int) else key.indices(size)[:2] for key, size in keys]
            return np.asarray(image.read([band + 1 for band in bands], window=tuple(window)))

        saved = record.Record(base64.b64decode(tags["record"]))
        # Pieces are whole strips, since a strip is unpacked whole for any part of it.
        strip = image.block_shapes[0][0] * image.width
        return saved.with_bands(read, max(raw.piece_size(saved.arrays) // strip, 1) * strip)


def find_geotiff(path: Path) -> bytes | None:
    """Return the bytes of the file's record, or None if it has none."""
    with _geotiff(path, "r") as image:
        content = image.tags(ns="specmdl").get("record")
    return None if content is None else base64.b64decode(content)


def _tag_channels(image: Any, result: Result[Any]) -> None:
    frame = result._frame
    for key, values in (("wavelength", frame.axis), ("fwhm", frame.fwhm)):
        for band, value in enumerate([] if values is None else values.tolist(), 1):
            image.update_tags(
                band, **{key: value}, **({"wavelength_units": frame.unit} if frame.unit else {})
            )


@contextmanager
def _geotiff(path: Path, mode: str, **profile: object) -> Iterator[Any]:
    rasterio = require("rasterio", "io")
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path.absolute(), mode, driver="GTiff", **profile) as image:
            yield image
