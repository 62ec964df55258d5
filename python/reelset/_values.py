"""Python's own types, to and from what the extension module takes.

The extension calls these functions by name. Times cross the border as counts of ticks, and NumPy
arrays as their bytes with the name of an Arrow type, so that neither side needs pyarrow.
"""

import datetime as dt
import decimal
import functools
import io
import json
import os
import zoneinfo
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, InvalidError, OutOfRangeError, UnsupportedError
from ._reelset import NativeFile

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_DAY = dt.timedelta(days=1)

# The length of each of NumPy's units in attoseconds, its finest. Months and years are its averages.
_ATTOSECONDS = {"as": 1, "fs": 10**3, "ps": 10**6, "ns": 10**9, "us": 10**12, "ms": 10**15} | {
    unit: seconds * 10**18
    for unit, seconds in dict(s=1, m=60, h=3600, D=86400, W=604800, M=2629746, Y=31556952).items()
}
# The microseconds since 1970 that a `datetime` can hold.
_MOMENTS = range(
    (dt.datetime.min - _EPOCH) // _MICROSECOND, (dt.datetime.max - _EPOCH) // _MICROSECOND + 1
)

# The name of an Arrow type with its bytes and their shape, or no type and a plainer Python value.
_Simplified = tuple[str | None, Any, tuple[int, ...]]


def from_ticks(
    kind: Literal["datetime", "date", "time", "timedelta"],
    ticks: int,
    tick_nanoseconds: int,
    zone: str | None,
) -> object:
    """A time from Arrow's count of ticks since 1970, down to microseconds."""
    since = ticks * tick_nanoseconds // 1000 * _MICROSECOND
    if kind == "timedelta":
        return since
    if kind == "time" and not dt.timedelta() <= since < _DAY:
        raise OverflowError(f"{since} is no time of day")
    moment = _EPOCH + since
    if kind == "date":
        return moment.date()
    if kind == "time":
        return moment.time()
    if zone is None:
        return moment
    return moment.replace(tzinfo=dt.timezone.utc).astimezone(_time_zone(zone))


def _time_zone(zone: str) -> dt.tzinfo | None:
    """UTC and fixed offsets need no database of zones, which a system may lack."""
    if zone == "UTC":
        return dt.timezone.utc
    if zone[0] in "+-":
        return dt.datetime.strptime(zone, "%z").tzinfo
    return zoneinfo.ZoneInfo(zone)


def simplify(value: Any, tensor_parameters: str | None) -> _Simplified | None:
    """Put a value into a form that the extension takes, or give `None` if there is none.

    Args:
        tensor_parameters: Those of Arrow's fixed-shape tensor, if the value is declared as one.
    """
    if isinstance(value, dt.datetime):
        return _simplify_datetime(value)
    if isinstance(value, dt.date):
        return "Date32", np.int32((value - _EPOCH.date()).days).tobytes(), ()
    if isinstance(value, dt.time):
        if value.utcoffset() is not None:
            raise InvalidError(
                f"{value} would lose its zone, which a time of day is stored without"
            )
        since = dt.datetime.combine(_EPOCH, value, None) - _EPOCH
        return _ticks("Time64({})", _attoseconds(since), value)
    if isinstance(value, dt.timedelta):
        return _ticks("Duration({})", _attoseconds(value), value)
    if isinstance(value, decimal.Decimal):
        return None, str(value), ()
    if isinstance(value, os.PathLike):
        return None, os.fspath(value), ()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        # What lies under a mask is no value.
        return None, list(value) if value.ndim else None, ()
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return _simplify_array(_as_tensor(array, tensor_parameters) if tensor_parameters else array)
    return None


def _as_tensor(array: NDArray[Any], parameters: str) -> NDArray[Any]:
    """The flat list that a fixed-shape tensor is stored as."""
    if array.ndim < 2:
        return array
    shape = _tensor_shape(parameters)
    if array.shape != shape:
        raise InvalidError(f"the array's shape is {array.shape}, but the column's is {shape}")
    return array.ravel()


@functools.lru_cache
def _tensor_shape(parameters: str) -> tuple[int, ...]:
    declared = json.loads(parameters)
    shape = tuple(declared["shape"])
    if declared.get("permutation") not in (None, list(range(len(shape)))):
        raise UnsupportedError("arrays are not stored as tensors with a permutation")
    return shape


def _simplify_array(array: NDArray[Any]) -> _Simplified:
    if array.dtype.kind in "Mm":
        return (None, list(array), ()) if array.ndim else _simplify_numpy_time(array)
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        return None, array.tolist(), ()
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.name.title().replace("Uint", "UInt"), native.tobytes(), array.shape


def _simplify_datetime(value: dt.datetime) -> _Simplified:
    # pandas spells a missing time as a `datetime` that is not equal to itself.
    if value != value:
        return None, None, ()
    offset = value.utcoffset()
    since = dt.datetime.combine(value.date(), value.time()) - _EPOCH - (offset or dt.timedelta())
    attoseconds = _attoseconds(since) + getattr(value, "nanosecond", 0) * _ATTOSECONDS["ns"]
    return _timestamp(
        "Timestamp({})" if offset is None else 'Timestamp({}, "UTC")', attoseconds, value
    )


def _simplify_numpy_time(value: NDArray[Any]) -> _Simplified:
    """NumPy's own changes of unit overflow in silence, so this counts in Python's integers."""
    if np.isnat(value):
        return None, None, ()
    unit, step = np.datetime_data(value.dtype)
    count = int(value.astype(np.int64)) * step
    attoseconds = count * _ATTOSECONDS["us" if unit == "generic" else unit]
    if value.dtype.kind == "m":
        return _ticks("Duration({})", attoseconds, value)
    # The calendar gives the true length of months. A larger count is out of range by any length.
    if unit in ("Y", "M") and abs(count) < 10**6:
        attoseconds = int(value.astype("M8[D]").astype(np.int64)) * _ATTOSECONDS["D"]
    return _timestamp("Timestamp({})", attoseconds, value)


def _attoseconds(span: dt.timedelta) -> int:
    """The length of a span, with the nanoseconds that one of pandas has."""
    microseconds = (span.days * 86400 + span.seconds) * 10**6 + span.microseconds
    nanoseconds: int = getattr(span, "nanoseconds", 0)
    return microseconds * _ATTOSECONDS["us"] + nanoseconds * _ATTOSECONDS["ns"]


def _timestamp(data_type: str, attoseconds: int, value: object) -> _Simplified:
    if attoseconds // _ATTOSECONDS["us"] not in _MOMENTS:
        raise InvalidError(f"{value} does not fit the years 1 to 9999")
    return _ticks(data_type, attoseconds, value)


def _ticks(data_type: str, attoseconds: int, value: object) -> _Simplified:
    """A time in microseconds, or in nanoseconds if it has some. `data_type` takes the unit."""
    for unit, tick in ("µs", _ATTOSECONDS["us"]), ("ns", _ATTOSECONDS["ns"]):
        ticks, rest = divmod(attoseconds, tick)
        if rest == 0 and abs(ticks) < 2**63:
            return data_type.format(unit), np.int64(ticks).tobytes(), ()
    raise InvalidError(f"{value} does not fit 64 bits of microseconds or nanoseconds")


def check_iterable(values: object) -> Iterable[Any]:
    """Refuse what cannot be a value for each row."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise TypeError(f"expected a value for each row, not a {type(values).__name__}")
    return values


def as_sequence(values: Iterable[Any] | Callable[..., Any]) -> object:
    """An array as it is, and any other iterable as a list."""
    rows = check_iterable(values)
    return rows if hasattr(rows, "__array__") else list(rows)


def as_column(values: Iterable[Any] | Callable[..., Any]) -> object:
    """As `as_sequence`, but an array that is converted row by row is a list too."""
    sequence = as_sequence(values)
    if isinstance(sequence, np.ndarray) and sequence.ndim and sequence.dtype.kind in "MmO":
        return list(sequence)
    return sequence


def as_rows(rows: Iterable[int]) -> NDArray[np.int64]:
    """The indexes of some rows, as an array."""
    indexes = np.asarray(as_sequence(rows))
    if indexes.ndim != 1 or (indexes.size and indexes.dtype.kind not in "iu"):
        raise TypeError("rows are a sequence of integers; for a mask, use filter")
    if indexes.dtype.kind == "u" and int(indexes.max(initial=0)) >= 2**63:
        raise OutOfRangeError(f"row {indexes.max()} is out of range")
    return indexes.astype(np.int64, copy=False)


def locate_error(error: BaseException, row: int, column: str) -> None:
    """Put the row and column of a value before the message of the error that it caused."""
    if type(error) in (TypeError, ValueError) or isinstance(error, Error):
        error.args = (f'row {row}, column "{column}": {error}',)
    if isinstance(error, Error):
        error.row, error.column = row, column


class _CellFile(io.RawIOBase):
    """A raw file over a cell, which keeps the position that `NativeFile` lacks."""

    def __init__(self, native: NativeFile) -> None:
        self._native = native
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._native.size)[whence]
        if position < 0:
            raise ValueError("cannot seek to before the start")
        self._position = position
        return position

    def readall(self) -> bytes:
        return self._take(self._native.size)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        content = self._take(len(view))
        view[: len(content)] = content
        return len(content)

    def _take(self, max_size: int) -> bytes:
        content = self._native.read_at(self._position, max_size)
        self._position += len(content)
        return content

    def close(self) -> None:
        # The shard's descriptor must not outlive the file.
        self.__dict__.pop("_native", None)
        super().close()


def as_file(native: NativeFile) -> io.BufferedReader:
    return io.BufferedReader(_CellFile(native))
