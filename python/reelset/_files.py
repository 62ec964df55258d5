"""Files of arrays, in every format.

The library reads and writes them. This module adds what is particular to Python: negative
indices, slices with a step, file objects, and warnings for what a format could not keep.
"""

import json
import operator
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, Literal

from ._codecs import CodecSpec, zarr_options
from ._errors import OutOfRangeError, StorageError, UnsupportedError
from ._reelset import NativeArrayFile, load_arrays
from ._tensors import Library

__all__ = ["ArrayFile", "load", "save"]

Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | IO[bytes]
Format = Literal["npy", "npz", "msgpack", "zarr", "safetensors", "paddle", "paddle-parameter"]


class ArrayFile:
    """The arrays of a file, each read when it is asked for, by name or by position.

    It is also a sequence, such as the images of an NPZ: iterating gives the arrays in order.

    Args:
        source: A path, a URL, bytes or a binary file object. The format is known by content.
        output: The library whose arrays come out.
        token: The Hub token, as in `huggingface_hub`.
        flax: Decode the arrays of a msgpack file that Flax wrote.
    """

    def __init__(
        self,
        source: Source,
        *,
        output: Library = "numpy",
        token: str | bool | None = None,
        flax: bool = False,
    ) -> None:
        self._native = NativeArrayFile(source, token, flax)
        self._output = output
        self._names = self._native.names()
        if isinstance(source, str | os.PathLike):
            # So that a pickle still finds the file after a change of folder.
            source = NativeArrayFile.absolute(source)
        self._opened_with = (
            source,
            {"output": output, "token": token} | ({"flax": True} if flax else {}),
        )

    def __getstate__(self) -> Any:
        return self._opened_with

    def __setstate__(self, state: Any) -> None:
        source, options = state
        ArrayFile.__init__(self, source, **options)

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

    def shape(self, name: str | int | None = None) -> tuple[int, ...]:
        """An array's shape, without reading its values."""
        return tuple(self._native.info(self._name(name))[1])

    def dtype(self, name: str | int | None = None) -> str:
        """The name of an array's type, without reading its values."""
        return self._native.info(self._name(name))[0]

    def dimension_names(self, name: str | int | None = None) -> tuple[str | None, ...]:
        """The name of each of an array's axes, or `None` where it has none. Only Zarr has them."""
        return tuple(self._native.dimension_names(self._name(name)))

    def get(self, name: str | int | None = None, *, rows: slice | None = None) -> Any:
        """Read one array, or with `rows` only that part of its first axis.

        Args:
            name: Its name or its position; `None` for a file's only array.
        """
        return read_rows(self._native, self._name(name), rows, self._output)

    def _name(self, name: str | int | None) -> str:
        if name is None:
            return self._native.only_name()
        if isinstance(name, str):
            return name
        if not -len(self) <= operator.index(name) < len(self):
            raise OutOfRangeError(f"index {name} is out of range for {len(self)} arrays")
        return self._names[name]

    def __getitem__(self, name: str | int) -> Any:
        return self.get(name)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return map(self.get, self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"<reelset.ArrayFile, {self.format}: {listing(self._names)}>"


def listing(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, for a repr."""
    if not names:
        return "empty"
    shown = ", ".join(repr(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def read_rows(file: NativeArrayFile, name: str, rows: slice | None, output: Library) -> Any:
    """One array, or a slice of its first axis."""
    if rows is None:
        return file.get(name, None, output)
    if not isinstance(rows, slice):
        raise TypeError(f"rows is a slice, such as slice(10, 20), not {type(rows).__name__}")
    _, shape = file.info(name)
    picked = range(*rows.indices(shape[0] if shape else 0))
    # The library reads one contiguous range, and the step is applied to that.
    if picked:
        first, last = sorted((picked[0], picked[-1]))
        span = file.get(name, (first, last + 1), output)
    else:
        span = file.get(name, (0, 0), output)
    # torch has no negative steps.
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
    flax: bool = False,
) -> Any:
    """Read NPY, NPZ, msgpack-numpy, Zarr, safetensors or Paddle's tar, known by content.

    A lone array comes back by itself, a msgpack document or a checkpoint's state as it is nested,
    and anything else as a dict by name. Pickle is never run.

    Args:
        source: A path, a URL, bytes or a binary file object. A sharded model opens by its
            `model.safetensors.index.json`, or by the folder around that.
        name: Read only this array. Nested names are joined with `/`.
        rows: Read only this part of the first axis.
        output: The library whose arrays come out. bf16 and fp8 need `"torch"`, or ml_dtypes.
        token: The Hub token, as in `huggingface_hub`.
        flax: Decode the arrays of a msgpack file that Flax wrote.
    """
    if name is None and rows is None:
        return load_arrays(source, output, token, flax)
    return ArrayFile(source, output=output, token=token, flax=flax).get(name, rows=rows)


def save(
    out: Path | IO[bytes],
    value: Any,
    *,
    format: Format | None = None,
    compress: bool = False,
    overwrite: bool = False,
    compressor: CodecSpec | None = "default",
    filters: Sequence[CodecSpec] = (),
    chunks: int | Sequence[int] | None = None,
    order: Literal["C", "F"] | None = None,
    dimension_separator: Literal[".", "/"] | None = None,
    fill_value: Any = None,
    zarr_format: Literal[2, 3] | None = None,
    shards: int | Sequence[int] | None = None,
    chunk_key_encoding: Literal["default", "v2"] | None = None,
    dimension_names: Sequence[str | None] = (),
) -> None:
    """Write an array, a dict of them (nested or not), a `ParameterSet`, a module or an `ArrayFile`.

    A path appears whole or not at all. Losing an array's value, name, shape or type is an error;
    Paddle's cast to float32 and dropped configs or attributes are warnings.

    Args:
        out: A path, an object store's URL or a binary file object.
        value: Arrays may be anything with DLPack or the array interface, or nested lists.
        format: By default the one that the name ends in: `.npy`, `.npz`, `.msgpack`, `.zarr`,
            `.zarr.zip`, `.safetensors`, `.tar` or `.tar.gz`. A file object with no such name gets
            NPY for an array, NPZ for a dict and safetensors for parameters.
        compress: Deflate an NPZ, or gzip Paddle's tar.
        overwrite: Replace a Zarr folder that is there, or an `ArrayFile`'s own source though
            something of it is lost. Any other single file is always replaced.
        compressor: Zarr's, as a config, an id or a numcodecs object; `None` for none.
        filters: Zarr's, in the order that they encode.
        chunks: A Zarr chunk's length along the first axes.
        order, dimension_separator, fill_value: Zarr's, as in `.zarray`.
        zarr_format: The version of Zarr to write; by default 2.
        shards: A Zarr v3 shard's length along the first axes, as a whole number of chunks.
        chunk_key_encoding: How Zarr v3 names its chunks: `c/0/1` by default, or `0.1` for `"v2"`.
        dimension_names: Zarr's names for the first axes of every array.
    """
    name = os.fspath(out) if isinstance(out, str | os.PathLike) else str(getattr(out, "name", ""))
    chosen_format = format or NativeArrayFile.format_of(name)
    zarr = zarr_options(
        compressor,
        filters,
        chunks,
        order,
        dimension_separator,
        fill_value,
        zarr_format=zarr_format,
        shards=shards,
        chunk_key_encoding=chunk_key_encoding,
        dimension_names=dimension_names,
    )
    file, default_format = _to_native_file(value, chosen_format)
    options = {
        "format": chosen_format,
        "zarr": json.dumps(zarr),
        "compress": compress,
        "overwrite": overwrite,
    }
    if isinstance(out, str | os.PathLike):
        notes = file.save(name, options)
    else:
        if chosen_format is None:
            options["format"] = "zarr" if zarr else default_format
        data, notes = file.to_bytes(name, options)
        write_all(out, data)
    for note in notes:
        warnings.warn(note, stacklevel=2)


def _to_native_file(value: Any, format: str | None) -> tuple[NativeArrayFile, str]:
    """The arrays of anything that `save` takes, and the format that suits them best."""
    if isinstance(value, ArrayFile):
        return value._native, value.format
    if hasattr(value, "_to_file"):
        return value._to_file(format or "safetensors"), "safetensors"
    if hasattr(value, "state_dict"):
        value = value.state_dict()
    # Only msgpack can hold values that are not arrays.
    try:
        file = NativeArrayFile.from_value(value, as_arrays=format != "msgpack")
    except UnsupportedError as error:
        if format == "safetensors" and isinstance(value, Mapping):
            error.args = (f"{error}; to keep nested state, save reelset.ParameterSet(state)",)
        raise
    return file, "npz" if isinstance(value, Mapping) else "npy"


def write_all(file: IO[bytes], data: bytes) -> None:
    """Write all of `data`, though a file without a buffer may take only a part at a time."""
    rest = memoryview(data)
    while rest:
        written = file.write(rest)
        if written == 0:
            raise StorageError("the file object takes no more bytes")
        # An object that reports no count has taken everything.
        if written is None:
            return
        rest = rest[written:]
