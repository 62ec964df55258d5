"""Python's own types, to and from what the extension module takes.

The extension calls these functions by name. Times cross the border as counts of ticks, and NumPy
arrays as their bytes with the name of an Arrow type, so that neither side needs pyarrow.
"""

import datetime as dt
import decimal
import io
import os
import zoneinfo
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._reelset import NativeFile

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)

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


def simplify(value: Any) -> _Simplified | None:
    """Put a value into a form that the extension takes, or give `None` if there is none."""
    if isinstance(value, dt.datetime) and value.utcoffset() is not None:
        naive = value.astimezone(dt.timezone.utc).replace(tzinfo=None)
        return _ticks('Timestamp(µs, "UTC")', naive - _EPOCH)
    if isinstance(value, dt.datetime):
        return _ticks("Timestamp(µs)", value - _EPOCH)
    if isinstance(value, dt.date):
        return "Date32", np.int32((value - _EPOCH.date()).days).tobytes(), ()
    if isinstance(value, dt.time):
        return _ticks("Time64(µs)", dt.datetime.combine(_EPOCH, value, None) - _EPOCH)
    if isinstance(value, dt.timedelta):
        return _ticks("Duration(µs)", value)
    if isinstance(value, decimal.Decimal):
        return None, str(value), ()
    if isinstance(value, os.PathLike):
        return None, os.fspath(value), ()
    if hasattr(value, "__array__"):
        return _simplify_array(np.asarray(value))
    return None


def _simplify_array(array: NDArray[Any]) -> _Simplified:
    # With a finer unit than microseconds, `tolist` would give integers in place of times.
    if array.dtype.kind in "Mm":
        array = array.astype(f"{array.dtype.kind}8[us]")
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        return None, array.tolist(), ()
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.name.title().replace("Uint", "UInt"), native.tobytes(), array.shape


def _ticks(data_type: str, since: dt.timedelta) -> _Simplified:
    return data_type, np.int64(since // _MICROSECOND).tobytes(), ()


def as_sequence(values: Iterable[Any] | Callable[..., Any]) -> object:
    """An array as it is, and any other iterable as a list."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise TypeError(f"expected a value for each row, not a {type(values).__name__}")
    return values if hasattr(values, "__array__") else list(values)


def as_rows(rows: Iterable[int]) -> NDArray[np.int64]:
    """The indexes of some rows, as an array."""
    indexes = np.asarray(as_sequence(rows))
    if indexes.ndim != 1 or (indexes.size and indexes.dtype.kind not in "iu"):
        raise TypeError("rows are a sequence of integers; for a mask, use filter")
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
