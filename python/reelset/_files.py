"""Files of arrays, in every format."""

import json
import operator
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, Literal, Protocol, TypeVar

from ._errors import InvalidError, OutOfRangeError, StorageError
from ._reelset import NativeArrayFile, NativeNpzWriter, load_arrays, register_codec_class
from ._tensors import Library

Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | IO[bytes]
Format = Literal["npy", "npz", "msgpack", "zarr", "safetensors", "paddle", "paddle-parameter"]
_C = TypeVar("_C", bound=type)


class Configured(Protocol):
    """A codec of numcodecs, or one of its shape."""

    def get_config(self) -> dict[str, Any]: ...


CodecSpec = Mapping[str, Any] | Configured | str


class ArrayFile:
    """The arrays of a file, each read when it is asked for, by name or by position.

    It is also a sequence, such as the images of an NPZ: iterating gives the arrays in order.

    Args:
        source: A path, a URL, bytes or a binary file object. The format is known by content.
        output: The library whose arrays come out.
        token: The Hub token, as in `huggingface_hub`.
    """

    __module__ = "reelset"

    def __init__(
        self, source: Source, *, output: Library = "numpy", token: str | bool | None = None
    ) -> None:
        self._native, self._output = NativeArrayFile(source, token), output
        self._names = self._native.names()
        self._opened_with = source, {"output": output, "token": token}

    def __getstate__(self) -> Any:
        return self._opened_with

    def __setstate__(self, state: Any) -> None:
        ArrayFile.__init__(self, state[0], **state[1])

    @property
    def format(self) -> str:
        """`npy`, `npz`, `msgpack`, `zarr`, `safetensors`, `paddle` or `paddle-parameter`."""
        return str(self._native.format())

    @property
    def names(self) -> list[str]:
        """The names in order. A lone array is `arr_0`, and nested names are joined with `/`."""
        return list(self._names)

    @property
    def metadata(self) -> dict[str, Any]:
        """Zarr's attributes by path, or safetensors' metadata. Other formats raise an error."""
        metadata: dict[str, Any] = json.loads(self._native.metadata())
        return metadata

    def shape(self, key: str | int | None = None) -> tuple[int, ...]:
        """An array's shape, without reading its values."""
        return tuple(self._native.info(self._name(key))[1])

    def dtype(self, key: str | int | None = None) -> str:
        """The name of an array's type, without reading its values."""
        return self._native.info(self._name(key))[0]

    def get(self, key: str | int | None = None, *, rows: slice | None = None) -> Any:
        """Read one array, or with `rows` only that part of its first axis.

        Args:
            key: A name or a position; `None` for a file's only array.
        """
        return read_rows(self._native, self._name(key), rows, self._output)

    def _name(self, key: str | int | None) -> str:
        if key is None or isinstance(key, str):
            return self._native.only_name() if key is None else key
        if not -len(self) <= operator.index(key) < len(self):
            raise OutOfRangeError(f"index {key} is out of range for {len(self)} arrays")
        return self._names[key]

    def __getitem__(self, key: str | int) -> Any:
        return self.get(key)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return map(self.get, self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"<reelset.ArrayFile, {self.format}: {listing(self._names)}>"


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a repr."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more or "empty"


def read_rows(file: NativeArrayFile, name: str, rows: slice | None, output: Library) -> Any:
    """One array, or a slice of its first axis."""
    if rows is None:
        return file.get(name, None, output)
    if not isinstance(rows, slice):
        raise TypeError(f"rows is a slice, such as slice(10, 20), not {type(rows).__name__}")
    picked = range(*rows.indices(next(iter(file.info(name)[1]), 0)))
    first, last = sorted((picked[0], picked[-1])) if picked else (0, -1)
    span = file.get(name, (first, last + 1), output)
    if picked.step < 0 and output == "torch":
        return span.flip(0)[:: -picked.step]
    return span if picked.step == 1 else span[:: picked.step]


def load(
    source: Source,
    *,
    name: str | None = None,
    rows: slice | None = None,
    output: Library = "numpy",
    token: str | bool | None = None,
) -> Any:
    """Read NPY, NPZ, msgpack-numpy, Zarr v2, safetensors or Paddle's tar, known by content.

    A lone array comes back by itself, a msgpack document as it is nested, and anything else as a
    dict by name. Pickle is never run.

    Args:
        source: A path, a URL, bytes or a binary file object.
        name: Read only this array. Nested names are joined with `/`.
        rows: Read only this part of the first axis.
        output: The library whose arrays come out. bf16 needs `"torch"`, or ml_dtypes for NumPy.
        token: The Hub token, as in `huggingface_hub`.
    """
    if name is None and rows is None:
        return load_arrays(source, output, token)
    return ArrayFile(source, output=output, token=token).get(name, rows=rows)


def zarr_options(
    compressor: CodecSpec | None,
    filters: Sequence[CodecSpec],
    chunks: int | Sequence[int] | None,
    **others: Any,
) -> dict[str, Any]:
    """Zarr's options as JSON values, without those that were not given."""

    def config(codec: CodecSpec | None) -> Any:
        if isinstance(codec, str):
            return {"id": codec}
        return codec if codec is None or isinstance(codec, Mapping) else codec.get_config()

    if unknown := others.keys() - {"order", "dimension_separator", "fill_value"}:
        raise TypeError(f"there is no option {min(unknown)!r}")
    fill = others.get("fill_value")
    if isinstance(fill, float) and fill - fill != 0:
        others["fill_value"] = json.dumps(fill)
    if chunks is not None:
        lengths = chunks if isinstance(chunks, Sequence) else [chunks]
        others["chunks"] = [*map(operator.index, lengths)]
    options = {**others, "filters": [*map(config, filters)] or None}
    options = {key: value for key, value in options.items() if value is not None}
    return options if compressor == "default" else {"compressor": config(compressor), **options}


def save(
    target: Path | IO[bytes],
    value: Any,
    *,
    format: Format | None = None,
    compress: bool = False,
    overwrite: bool = False,
    compressor: CodecSpec | None = "default",
    filters: Sequence[CodecSpec] = (),
    chunks: int | Sequence[int] | None = None,
    **zarr: Any,
) -> None:
    """Write an array, a dict of them (nested or not), a `ParameterSet`, a module or an `ArrayFile`.

    A path appears whole or not at all. Losing an array's value, name, shape or type is an error;
    Paddle's cast to float32 and dropped configs or attributes are warnings.

    Args:
        target: A path, an object store's URL or a binary file object.
        value: Arrays may be anything with DLPack or the array interface, or nested lists.
        format: By default the one that the name ends in: `.npy`, `.npz`, `.msgpack`, `.zarr`,
            `.zarr.zip`, `.safetensors`, `.tar` or `.tar.gz`. A file object with no such name gets
            NPY for an array, NPZ for a dict and safetensors for parameters.
        compress: Deflate an NPZ, or gzip Paddle's tar.
        overwrite: Replace a Zarr folder that is there. A single file is always replaced.
        compressor: Zarr's, as a config, an id or a numcodecs object; `None` for none.
        filters: Zarr's, in the order that they encode.
        chunks: A Zarr chunk's length along the first axes.
        zarr: `order`, `dimension_separator` and `fill_value`, as in `.zarray`.
    """
    location = os.fspath(target) if isinstance(target, str | os.PathLike) else None
    name = getattr(target, "name", "") if location is None else location
    kind = format or NativeArrayFile.format_of(str(name))
    options = zarr_options(compressor, filters, chunks, **zarr)
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    if isinstance(value, ArrayFile):
        file, fitting = value._native, value.format
    elif hasattr(value, "_to_file"):
        file, fitting = value._to_file(), "safetensors"
    else:
        file = NativeArrayFile.from_value(value, kind != "msgpack")
        fitting = "npz" if isinstance(value, Mapping) else "npy"
    if location is None and kind is None:
        kind = "zarr" if options else fitting
    data, notes = file.save(location, kind, json.dumps(options), compress, overwrite)
    if not isinstance(target, str | os.PathLike):
        _write_all(target, data)
    for note in notes:
        warnings.warn(note, stacklevel=2)


def _write_all(file: IO[bytes], data: bytes) -> None:
    """A file without a buffer may take only a part at a time."""
    rest = memoryview(data)
    while rest:
        written = file.write(rest)
        if written == 0:
            raise StorageError("the file object takes no more bytes")
        rest = rest[len(rest) if written is None else written :]


class NpzWriter:
    """Appends images or volumes to a new NPZ, which appears when the writer is closed.

    Args:
        target: A path or a binary file object.
        compress: Whether the members are deflated.
    """

    __module__ = "reelset"

    def __init__(self, target: Path | IO[bytes], *, compress: bool = True) -> None:
        self._target = os.path.abspath(target) if isinstance(target, str | os.PathLike) else target
        beside = os.path.dirname(self._target) if isinstance(self._target, str) else None
        try:
            folder = tempfile.mkdtemp(prefix=".reelset-", suffix=".partial", dir=beside)
        except OSError as error:
            raise StorageError(f"{target}: cannot write in its folder: {error.strerror}") from error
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
                        _write_all(self._target, block)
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


def register_codec(codec: _C, *, codec_id: str | None = None) -> _C:
    """Let Zarr stores use a codec class in the shape of numcodecs. It works as a decorator too.

    The class needs `codec_id`, `encode(buffer)`, `decode(buffer)`, `get_config()` and the class
    method `from_config(config)`. Buffers are NumPy arrays of one axis; bytes may be returned.

    Args:
        codec_id: The id to register, in place of the class's own.
    """
    if not isinstance(codec, type):
        raise TypeError(f"register_codec takes a class, not an instance of {type(codec).__name__}")
    codec_id = codec_id or getattr(codec, "codec_id", None)
    lacking = [] if isinstance(codec_id, str) else ["codec_id"]
    for member in ("encode", "decode", "get_config", "from_config"):
        method = getattr(codec, member, None)
        if not callable(method) or getattr(method, "__isabstractmethod__", False):
            lacking.append(member)
    if lacking:
        raise InvalidError(f"the codec {codec.__name__} lacks {', '.join(lacking)}")
    register_codec_class(str(codec_id), codec)
    return codec
