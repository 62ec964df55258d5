"""Writing an NPZ one array at a time.

The library writes the file, which appears only once it is whole. For a file object it does so in
a temporary folder, and closing copies the file from there.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

from ._errors import Error, StorageError, UnsupportedError
from ._files import Path, write_all
from ._reelset import NativeNpzWriter

__all__ = ["NpzWriter"]


class NpzWriter:
    """Appends images or volumes to a new NPZ, which appears when the writer is closed.

    Args:
        out: A local path or a binary file object.
        compress: Whether the members are deflated.
    """

    def __init__(self, out: Path | IO[bytes], *, compress: bool = True) -> None:
        if isinstance(out, str) and "://" in out:
            raise UnsupportedError("an NpzWriter writes locally; save() takes a URL")
        self._target = os.path.abspath(out) if isinstance(out, str | os.PathLike) else out
        cleanup = contextlib.ExitStack()
        # It also runs for a writer that is never closed, at the latest when Python exits.
        self._clean_up = weakref.finalize(self, cleanup.close)
        with self._storage_errors():
            if isinstance(self._target, str):
                self._path = self._target
            else:
                folder = tempfile.mkdtemp(prefix="reelset-")
                cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
                self._path = os.path.join(folder, "arrays.npz")
            self._native = NativeNpzWriter(self._path, compress)
        cleanup.callback(self._native.discard)
        self._count = 0

    def append(self, array: Any, *, name: str | None = None) -> None:
        """Add an array, as `arr_N` unless it has a name."""
        self._native.add(array, name)
        self._count += 1

    def close(self) -> None:
        """Complete the file. Closing again does nothing."""
        try:
            with self._storage_errors():
                if self._native.commit() and not isinstance(self._target, str):
                    with open(self._path, "rb") as file:
                        while block := file.read(1 << 20):
                            write_all(self._target, block)
        finally:
            self._clean_up()

    @contextlib.contextmanager
    def _storage_errors(self) -> Iterator[None]:
        """Raise any failure to create or complete the file as a `StorageError`."""
        try:
            yield
        except Error as error:
            raise StorageError(str(error)) from error
        except OSError as error:
            raise StorageError(f"{self._target}: {error.strerror or error}") from error

    def __enter__(self) -> "NpzWriter":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            self._clean_up()
        self.close()

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<reelset.NpzWriter of {self._count} arrays to {self._target!r}>"
