"""Any array as a NumPy array, a masked array or a Dask array, sharing its memory if it can."""

from __future__ import annotations

import datetime
import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd4numba.dtypes import BFLOAT16, BOOL, is_time, promote, way_out

Reader = Callable[[Any], Any]


def read(value: Any) -> Any:
    """Raises ``TypeError``, with the way out, for what cannot be reduced as it is."""
    kind: type = type(value)
    return _reader(kind)(value)


@functools.lru_cache(256)
def lineage(kind: type) -> tuple[str, ...]:
    """A class and its bases, each as ``library.Class``: libraries move classes between modules."""
    return tuple(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


@functools.lru_cache(256)
def _reader(kind: type) -> Reader:
    return next((_READERS[name] for name in lineage(kind) if name in _READERS), _unknown)


def _masked(values: Any, mask: Any) -> Any:
    if mask is None:
        return values
    if not isinstance(values, np.ndarray):
        return sys.modules["dask.array"].ma.masked_array(values, mask)
    mask = np.asarray(mask).astype(BOOL, copy=False)
    return np.ma.MaskedArray(values, np.broadcast_to(mask, values.shape))


def _unknown(value: Any) -> Any:
    """A mask may come as an attribute, or from ``__array__``."""
    if hasattr(type(value), "__dask_graph__") or callable(getattr(type(value), "compute", None)):
        raise TypeError(
            "it is lazy, and would be computed whole; pass a dask.array.Array, as from "
            ".to_dask_array(), or call .compute() first"
        )
    array = np.asanyarray(value)
    if isinstance(array, np.ma.MaskedArray):
        return array
    mask = getattr(value, "mask", None)
    return _masked(np.asarray(array), mask if isinstance(mask, np.ndarray | np.bool_) else None)


def way_out_of(objects: Any) -> str:
    """What to do with an array of Python objects, by the look of its first few."""
    for item in objects.flat[:1000]:
        kind: type = type(item)
        if isinstance(item, str):
            return "it holds text, so select the columns that are numbers, or parse it"
        if "cftime.datetime" in lineage(kind):
            return "it holds cftime dates, which cftime.date2num turns into numbers"
        if isinstance(item, datetime.date | datetime.timedelta):
            dtype = "datetime64" if isinstance(item, datetime.date) else "timedelta64"
            return f"convert it with x.astype('{dtype}[us]')"
    return way_out(objects.dtype)


def _dask_collection(array: Any) -> Any:
    """The package dask-array has a class of its own, whose graph is an ordinary one."""
    key = array.__dask_keys__()
    while isinstance(key, list):
        key = key[0]
    dask_array = importlib.import_module("dask.array")
    return dask_array.Array(array.__dask_graph__(), key[0], array.chunks, meta=array._meta)


def _refusal(advice: str) -> Reader:
    def refuse(value: Any) -> Any:
        raise TypeError(advice)

    return refuse


def _stacked(items: Sequence[Any]) -> Any:
    """``np.stack``, for masked arrays too. NumPy would turn a number into a duration."""
    dtypes = {item.dtype for item in items if item is not np.ma.masked}
    if any(map(is_time, dtypes)) and len({dtype.kind for dtype in dtypes}) > 1:
        raise TypeError(f"it mixes {', '.join(sorted(map(str, dtypes)))}; select one kind")
    dtype = promote(*dtypes) if dtypes else None
    if not all(isinstance(item, np.ndarray) for item in items):
        stack, parts = sys.modules["dask.array"].stack, [item.astype(dtype) for item in items]
        return stack(parts)
    values = np.stack(list(map(np.asarray, items)), dtype=dtype, casting="unsafe")
    if not any(isinstance(item, np.ma.MaskedArray) for item in items):
        return values
    return np.ma.MaskedArray(values, np.stack(list(map(np.ma.getmaskarray, items))))


@functools.lru_cache(256)
def _is_bare(kind: type) -> bool:
    return kind is np.ndarray or issubclass(kind, int | float | complex | np.generic | str | range)


def holds_foreign(items: Sequence[Any]) -> bool:
    """Whether ``np.asarray`` could drop the mask, unit or labels of something in a list."""
    others = {kind for kind in set(map(type, items)) if not _is_bare(kind)}
    if others <= {list, tuple}:
        return bool(others) and any(holds_foreign(i) for i in items if type(i) in others)
    return True


def _sequence(items: Sequence[Any]) -> Any:
    if not holds_foreign(items):
        return np.asarray(items)
    return _stacked(list(map(read, items)))


def _tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise TypeError(f"it is on the device {tensor.device}; move it with .cpu()")
    if tensor.layout != torch.strided:
        raise TypeError("it is sparse; pass .to_dense(), or .values() for the stored elements")
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy()


def _frame(columns: Sequence[Any], rows: int) -> Any:
    return _stacked(list(map(read, columns))).T if columns else np.empty((rows, 0))


def _pandas_frame(frame: Any) -> Any:
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes) and len(set(frame.dtypes)) == 1:
        return frame.to_numpy()
    return _frame([column for _, column in frame.items()], len(frame))


def _pandas_nullable(array: Any) -> Any:
    # Every public way to these two arrays copies them.
    return _masked(array._data, array._mask if array._mask.any() else None)


def _pandas_categorical(array: Any) -> Any:
    values, missing = read(array.categories), array.codes < 0
    taken = values[array.codes] if len(values) else np.zeros(len(array), values.dtype)
    return _masked(taken, missing if missing.any() else None)


def _nested(flat: Any, rows: int, width: int, nulls: Any) -> Any:
    """A column of lists that are all as long, such as embeddings. A null hides its whole list."""
    values = flat.reshape(rows, width, *flat.shape[1:])
    return _masked(values, None if nulls is None else nulls.reshape(-1, *[1] * flat.ndim))


def _arrow_array(array: Any) -> Any:
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(array.type):
        return _arrow_array(array.dictionary_decode())
    if types.is_null(array.type):
        return _masked(np.zeros(len(array)), True)
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if types.is_fixed_size_list(array.type):
        width = array.type.list_size
        flat = array.values.slice(array.offset * width, len(array) * width)
        return _nested(read(flat), len(array), width, nulls)
    if nulls is not None and types.is_primitive(array.type):  # the same values, without nulls
        buffers = [None, array.buffers()[1]]
        array = type(array).from_buffers(array.type, len(array), buffers, offset=array.offset)
    return _masked(array.to_numpy(zero_copy_only=False), nulls)


def _polars_series(series: Any) -> Any:
    polars = sys.modules["polars"]
    if series.dtype == polars.Null:
        return _masked(np.zeros(len(series)), True)
    nulls = series.is_null().to_numpy() if series.null_count() else None
    if series.dtype == polars.Array:
        return _nested(read(series.reshape((-1,))), len(series), series.dtype.size, nulls)
    if nulls is not None and (series.dtype.is_integer() or series.dtype == polars.Boolean):
        series = series.fill_null(strategy="zero")  # or they would pass through floats
    return _masked(series.to_numpy(), nulls)


def _polars_frame(frame: Any) -> Any:
    """A call into Polars costs as much as a short column's elements, so one dtype goes whole."""
    polars, dtypes = sys.modules["polars"], frame.dtypes
    if not dtypes or len(set(map(type, dtypes))) > 1 or not dtypes[0].is_numeric():
        return _frame(frame.get_columns(), len(frame))
    if not (nulls := sum(frame.null_count().row(0))):
        return frame.to_numpy()
    if not dtypes[0].is_float():  # which would pass through floats
        values = frame.fill_null(strategy="zero").to_numpy()
    elif np.count_nonzero(mask := np.isnan(values := frame.to_numpy())) == nulls:
        return np.ma.MaskedArray(values, mask)
    return _masked(values, frame.select(polars.all().is_null()).to_numpy())


def _unchanged(value: Any) -> Any:
    return value


_SPARSE = "it is sparse; pass .{}(), or .data for the stored elements alone"
_ONE_VARIABLE = "it holds several arrays; pass one, such as ds['name']"

_READERS: dict[str, Reader] = {
    "builtins.list": _sequence,
    "builtins.tuple": _sequence,
    "numpy.MaskedArray": _unchanged,
    "numpy.memmap": np.asarray,
    "dask.Array": _unchanged,
    "dask_array.Array": _dask_collection,
    "astropy.Masked": lambda value: _masked(read(value.unmasked), value.mask),
    "astropy.NDData": lambda value: _masked(read(value.data), value.mask),
    "cupy.ndarray": _refusal("it is on a GPU; move it with .get()"),
    "netCDF4.Variable": lambda value: read(value[...]),
    "pandas.ArrowExtensionArray": lambda array: read(array.__arrow_array__()),
    "pandas.BaseMaskedArray": _pandas_nullable,
    "pandas.Categorical": _pandas_categorical,
    "pandas.DataFrame": _pandas_frame,
    "pandas.DatetimeArray": lambda array: array.to_numpy(f"datetime64[{array.unit}]"),  # in UTC
    "pandas.Index": lambda index: read(index.array),
    "pandas.Series": lambda series: read(series.array),
    "pint.PlainQuantity": lambda quantity: read(quantity.magnitude),
    "polars.DataFrame": _polars_frame,
    "polars.LazyFrame": _refusal("it has no values yet; call .collect()"),
    "polars.Series": _polars_series,
    "pyarrow.Array": _arrow_array,
    "pyarrow.ChunkedArray": lambda c: read(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()),
    "pyarrow.RecordBatch": lambda batch: _frame(batch.columns, len(batch)),
    "pyarrow.Table": lambda table: _frame(table.columns, len(table)),
    "scipy._spbase": _refusal(_SPARSE.format("toarray")),
    "scipy.netcdf_variable": lambda value: read(value[...]),
    "sparse.SparseArray": _refusal(_SPARSE.format("todense")),
    "torch.MaskedTensor": lambda value: _masked(read(value.get_data()), ~read(value.get_mask())),
    "torch.Tensor": _tensor,
    "xarray.DataArray": lambda value: read(value.data),
    "xarray.DataTree": _refusal(_ONE_VARIABLE),
    "xarray.Dataset": _refusal(_ONE_VARIABLE + ", or ds.to_dataarray()"),
    "xarray.NamedArray": lambda value: read(value.data),
}
