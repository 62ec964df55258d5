"""The exceptions. Each also derives from the built-in that Python code would expect."""

__all__ = [
    "AlreadyExistsError",
    "CorruptError",
    "DeniedError",
    "Error",
    "InvalidError",
    "LimitError",
    "NetworkError",
    "NotFoundError",
    "OutOfRangeError",
    "StorageError",
    "UnsupportedError",
]


class Error(Exception):
    """Any failure that comes from data or I/O, with its place where that is known."""

    file: str | None = None
    row: int | None = None
    """The row of the dataset that was read. For a view, the message also names the stored row."""
    column: str | None = None
    split: str | None = None
    """Set by `verify`, which goes through several."""


class NotFoundError(Error, FileNotFoundError, LookupError):
    """A file, repo, split, column or name does not exist."""


class AlreadyExistsError(Error, FileExistsError):
    """The output is already there, and replacing it was not asked for."""


class DeniedError(Error, PermissionError):
    """The system, a server or the trust rules refused access."""


class OutOfRangeError(Error, IndexError):
    """An index or a time lies outside the data."""


class InvalidError(Error, ValueError):
    """An argument or value is not acceptable."""


class CorruptError(Error, ValueError):
    """Stored bytes are damaged, cut short, or not what they claim to be."""


class UnsupportedError(Error, ValueError):
    """The data is well formed, but this build cannot handle it."""


class LimitError(Error, ValueError):
    """The data exceeds a limit, or memory ran out."""


class StorageError(Error, OSError):
    """A local read or write failed."""


class NetworkError(Error, ConnectionError):
    """A server could not be reached or kept failing."""


_BY_KIND: dict[str, type[Error]] = {
    "NotFound": NotFoundError,
    "AlreadyExists": AlreadyExistsError,
    "Denied": DeniedError,
    "OutOfRange": OutOfRangeError,
    "Invalid": InvalidError,
    "Corrupt": CorruptError,
    "Unsupported": UnsupportedError,
    "Limit": LimitError,
    "Io": StorageError,
    "Network": NetworkError,
}


def make(kind: str, message: str, file: str | None, row: int | None, column: str | None) -> Error:
    """The exception for one of the library's error kinds."""
    error = _BY_KIND.get(kind, Error)(message)
    error.file, error.row, error.column = file, row, column
    return error
