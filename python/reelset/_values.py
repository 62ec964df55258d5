"""Python's own types, to and from what the extension module takes."""

import datetime as dt
import decimal
import io
import os
import zoneinfo
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._reelset import NativeFile

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


def from_ticks(kind: str, count: int, nanoseconds: int, zone: str | None) -> object:
    """A time from Arrow's count of units since 1970, down to microseconds."""
    since = count * nanoseconds // 1000 * _MICROSECOND
    if kind == "timedelta":
        return since
    moment = _EPOCH + since
    if kind != "datetime":
        return moment.date() if kind == "date" else moment.time()
    if zone is None:
        return moment
    is_fixed = zone == "UTC" or zone[0] in "+-"
    fixed = dt.datetime.strptime(zone.replace("UTC", "Z"), "%z").tzinfo if is_fixed else None
    return moment.replace(tzinfo=dt.timezone.utc).astimezone(fixed or zoneinfo.ZoneInfo(zone))


def simplify(value: Any) -> tuple[str, Any, tuple[int, ...]] | None:
    """An Arrow type, its bytes and a shape; or no type and a plainer value; or `None`."""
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
        return "", str(value), ()
    if isinstance(value, os.PathLike):
        return "", os.fspath(value), ()
    if not hasattr(value, "__array__"):
        return None
    array = np.asarray(value)
    if array.dtype.kind in "Mm":
        array = array.astype(f"{array.dtype.kind}8[us]")
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        return "", array.tolist(), ()
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.name.title().replace("Uint", "UInt"), native.tobytes(), array.shape


def _ticks(data_type: str, since: dt.timedelta) -> tuple[str, bytes, tuple[int, ...]]:
    return data_type, np.int64(since // _MICROSECOND).tobytes(), ()


def as_sequence(values: Iterable[Any] | Callable[..., Any]) -> object:
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise TypeError(f"expected a value for each row, not a {type(values).__name__}")
    return values if hasattr(values, "__array__") else list(values)


def as_rows(rows: Iterable[int]) -> NDArray[np.int64]:
    numbers = np.asarray(as_sequence(rows))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError("rows are a sequence of integers; for a mask, use filter")
    return numbers.astype(np.int64, copy=False)


def place(error: BaseException, row: int, column: str) -> None:
    """Put the place of a value before the message of the error that it caused."""
    if type(error) in (TypeError, ValueError) or isinstance(error, Error):
        error.args = (f'row {row}, column "{column}": {error}',)
    if isinstance(error, Error):
        error.row, error.column = row, column


class _CellFile(io.RawIOBase):
    def __init__(self, native: NativeFile) -> None:
        self._native, self._position = native, 0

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

    def _take(self, most: int) -> bytes:
        content = self._native.read_at(self._position, most)
        self._position += len(content)
        return content

    def close(self) -> None:
        # The shard's descriptor must not outlive the file.
        self.__dict__.pop("_native", None)
        super().close()


def as_file(native: NativeFile) -> io.BufferedReader:
    return io.BufferedReader(_CellFile(native))
