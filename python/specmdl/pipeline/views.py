"""Results whose arrays come as the input did: labelled for xarray, and lazy for Dask."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from specmdl import datasets
from specmdl.extras import require

if TYPE_CHECKING:
    from collections.abc import Callable

    import xarray

    from specmdl.io.atomic import PathLike
    from specmdl.pipeline.cluster import Graph
    from specmdl.pipeline.job import Job
    from specmdl.result import Parts, Result

_ORIGIN = ("georeference", "files", "spectrum_names", "kind", "_setup", "_frame")
Path = tuple[Any, ...]
"""The keys that lead to an array within dicts, dataclasses and named tuples."""


class Labelled:
    """A result whose arrays over the pixels are DataArrays. All else is the result's own."""

    _result: Result[Any]
    shape: tuple[int, ...]

    def __init__(self, result: Result[Any]) -> None:
        vars(self).update(_result=result, shape=result.shape)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._result)

    def compute(self) -> Any:
        """This result."""
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "_result":
            raise AttributeError(name)
        if name not in self._result.pixelwise:
            return getattr(self._other(name), name)
        if callable(getattr(type(self._result), name, None)):
            return lambda *arguments, **options: self._arrays(name, (arguments, options))
        return self._arrays(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._result, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._other("__getitem__")[key]

    def __repr__(self) -> str:
        return repr(self._result)

    def __dir__(self) -> list[str]:
        return dir(self._result)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return labelled, (self._other("__reduce__"),)

    def _other(self, name: str) -> Result[Any]:
        """The result that answers for an attribute that is no array over the pixels."""
        return self._result

    def _arrays(self, name: str, call: Any) -> Any:
        def array(path: Path, values: Any) -> Any:
            values = self._array(name, call, path, values)
            is_bare = self._result._frame.dims is None
            return values if is_bare else datasets.labelled(self._result, self.shape, name, values)

        return _rebuilt(_attribute(self._result, name, call), array, (), self._result.shape)

    def _array(self, name: str, call: Any, path: Path, values: Any) -> Any:
        return values


class Lazy(Labelled):
    """A result whose arrays over the pixels are Dask arrays. What needs all of them computes it, once."""

    _graph: Graph
    _computed: Result[Any] | None

    def __init__(
        self, example: Result[Any], shape: tuple[int, ...], graph: Graph, run: Callable[..., Any]
    ) -> None:
        vars(self).update(_result=example, shape=shape, _graph=graph, _run_to=run, _computed=None)

    def compute(self, **settings: Any) -> Any:
        """The result in memory. `settings`, such as `scheduler="threads"`, go to Dask's configuration."""
        if self._computed is None:
            with require("dask", "dask").config.set(settings):
                vars(self)["_computed"] = self._run_to(None)
        assert self._computed is not None
        return labelled(self._computed)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{name} cannot be set on a lazy result; compute() it first")

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Compute the result into a file, in bounded memory."""
        from specmdl.pipeline import target

        if self._computed is not None:
            self._computed.save(path, overwrite)
        else:
            self._run_to(target(path, False, overwrite, *self._result._inputs))

    def to_xarray(self) -> xarray.Dataset:
        """The dataset, with Dask arrays."""
        return datasets.dataset(
            self._result,
            self.shape,
            lambda name: self._array("_shown", ((name,), {}), (), self._result._shown(name)),
        )

    def __repr__(self) -> str:
        size, name = " x ".join(f"{n:,}" for n in self.shape) or "1", type(self._result).__name__
        return f"<Lazy {name} for {size} spectra; compute() or save() runs it>"

    def _other(self, name: str) -> Result[Any]:
        # A name that the result lacks, as notebooks ask for, must not start the run.
        if name in self._result.shared or name in _ORIGIN or name not in dir(self._result):
            return self._result
        if name.startswith("__") and name not in ("__getitem__", "__reduce__"):
            return self._result
        self.compute()
        assert self._computed is not None
        return self._computed

    def _array(self, name: str, call: Any, path: Path, values: Any) -> Any:
        get = functools.partial(_of_block, name, call, path)
        return self._graph.array(get, name.lstrip("_"), values.shape[1:], values.dtype)


def labelled(result: Result[Any]) -> Any:
    """`result` as the caller gets it."""
    return result if result._frame.dims is None else Labelled(result)


def _of_block(name: str, call: Any, path: Path, job: Job[Any], parts: Parts) -> Any:
    count = next(len(part) for key, part in parts.items() if key not in job.kind.listed)
    found = _attribute(job.kind(parts, (count,), job.setup), name, call)
    for key in path:
        found = found[key] if isinstance(found, Mapping) else getattr(found, key)
    return found


def _attribute(result: Result[Any], name: str, call: Any) -> Any:
    found = getattr(result, name)
    return found if call is None else found(*call[0], **call[1])


def _rebuilt(tree: Any, array: Callable[[Path, Any], Any], path: Path, shape: tuple[int, ...]) -> Any:
    """`tree` with `array(path, values)` in place of each array over the pixels of the leading `shape`."""
    if isinstance(tree, Mapping):
        return {key: _rebuilt(value, array, (*path, key), shape) for key, value in tree.items()}
    if hasattr(tree, "_asdict"):
        return tree._replace(**_rebuilt(tree._asdict(), array, path, shape))
    if dataclasses.is_dataclass(tree):
        # Its own checks would compute the arrays or strip their labels.
        copy = object.__new__(type(tree))
        for field in dataclasses.fields(tree):
            value = _rebuilt(getattr(tree, field.name), array, (*path, field.name), shape)
            object.__setattr__(copy, field.name, value)
        return copy
    is_number = isinstance(tree, np.ndarray | np.number | int | float)
    return array(path, np.asarray(tree)) if is_number and np.shape(tree)[: len(shape)] == shape else tree
