"""Writing an NPZ one array at a time."""

import os
import shutil
import tempfile
import weakref
from typing import IO, Any

from ._errors import StorageError, UnsupportedError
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
        beside = os.path.dirname(self._target) if isinstance(self._target, str) else None
        try:
            folder = tempfile.mkdtemp(prefix=".reelset-", suffix=".partial", dir=beside)
        except OSError as error:
            raise StorageError(f"{out}: cannot write in its folder: {error.strerror}") from error
        self._discard = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._scratch = os.path.join(folder, "new.npz")
        self._native = NativeNpzWriter(self._scratch, compress)
        self._count = 0

    def append(self, array: Any, *, name: str | None = None) -> None:
        """Add an array, as `arr_N` unless it has a name."""
        self._native.add(array, name)
        self._count += 1

    def close(self) -> None:
        """Complete the file. Closing again does nothing."""
        try:
            if not self._native.finish() or not self._discard.alive:
                return
            if isinstance(self._target, str):
                os.replace(self._scratch, self._target)
            else:
                with open(self._scratch, "rb") as scratch:
                    while block := scratch.read(1 << 20):
                        write_all(self._target, block)
        except OSError as error:
            raise StorageError(f"{self._target}: {error.strerror or error}") from error
        finally:
            self._discard()

    def __enter__(self) -> "NpzWriter":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            self._discard()
        self.close()

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<reelset.NpzWriter of {self._count} arrays to {self._target!r}>"
