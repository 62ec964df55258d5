"""The `Array` and `Parameters` features."""

import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._codecs import CodecSpec, zarr_options
from ._errors import InvalidError
from ._feature import FileFeature, Tokens, _as_dict, _call
from ._files import read_rows
from ._parameters import ParameterSet
from ._reelset import decode_array_column, open_array_cell
from ._tensors import Library, dtype_name

__all__ = ["Array", "Parameters"]


class Array(FileFeature):
    """A column of n-dimensional arrays. A cell decodes to a NumPy array.

    Besides files, it encodes anything with DLPack or the array interface, and nested lists, which
    take the declared type. `cast_storage` also takes Arrow's lists and tensor types, and the
    `Array2D` to `Array5D` columns of `datasets`.

    Args:
        dtype: The type that every array must have; `str` or `bytes` for variable strings.
        shape: The shape that every array must have; `None` leaves an axis free.
        format: A cell's format. By default `.npy`, but safetensors for bf16 and fp8, and a zipped
            Zarr store for variable strings or when codecs or chunks are given.
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
        compressor: Zarr's, as a config, an id or a numcodecs object; `None` for none.
        filters: Zarr's, in the order that they encode.
        chunks: A Zarr chunk's length along the first axes.
        order, dimension_separator, fill_value: Zarr's, as in `.zarray`.
        zarr_format: The version of Zarr to write; by default 2.
        shards: A Zarr v3 shard's length along the first axes, as a whole number of chunks.
    """

    def __init__(
        self,
        *,
        dtype: Any = None,
        shape: Sequence[int | None] | None = None,
        format: Literal["npy", "npz", "msgpack", "zarr", "safetensors"] | None = None,
        decode: bool = True,
        id: str | None = None,
        compressor: CodecSpec | None = "default",
        filters: Sequence[CodecSpec] = (),
        chunks: int | Sequence[int] | None = None,
        order: Literal["C", "F"] | None = None,
        dimension_separator: Literal[".", "/"] | None = None,
        fill_value: Any = None,
        zarr_format: Literal[2, 3] | None = None,
        shards: int | Sequence[int] | None = None,
    ) -> None:
        zarr = zarr_options(
            compressor,
            filters,
            chunks,
            order,
            dimension_separator,
            fill_value,
            zarr_format=zarr_format,
            shards=shards,
        )
        options = {
            "dtype": None if dtype is None else dtype_name(dtype),
            "shape": None if shape is None else [_axis_length(length) for length in shape],
            "format": format,
            "zarr": zarr or None,
        }
        super().__init__("Array", {**options, "decode": decode, "id": id})

    @property
    def dtype(self) -> str | None:
        """The name of the declared type."""
        return self._options.get("dtype")

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """The declared shape."""
        shape = self._options.get("shape")
        return None if shape is None else tuple(shape)

    def decode_example(
        self,
        value: Any,
        token_per_repo_id: Tokens | None = None,
        *,
        rows: slice | None = None,
        output: Library = "numpy",
    ) -> Any:
        """Decode a pair, a path, bytes or a file object, such as one from `Dataset.open_file`.

        Args:
            rows: Read only this part of the first axis, from its bytes or chunks.
            output: The library whose array comes out.
        """
        is_default_read = rows is None and output == "numpy"
        if is_default_read or not self.decode:
            return super().decode_example(value, token_per_repo_id)
        if isinstance(value, Mapping):
            value = value.get("path") if value.get("bytes") is None else value["bytes"]
        if value is None:
            raise InvalidError("a cell needs bytes or a path, and this one has neither")
        file = open_array_cell(json.dumps(self._options), value, _as_dict(token_per_repo_id))
        return read_rows(file, file.only_name(), rows, output)

    def decode_column(
        self,
        column: Any,
        *,
        stack: bool = False,
        output: Library = "numpy",
        token_per_repo_id: Tokens | None = None,
    ) -> Any:
        """Decode an Arrow array of cells at once: a list of arrays, with `None` for each null.

        Args:
            stack: Give one array instead, with the rows as its first axis.
            output: The library whose arrays come out.
        """
        options = json.dumps(self._options)
        tokens = _as_dict(token_per_repo_id)
        return decode_array_column(options, column, stack, output, tokens)

    def __repr__(self) -> str:
        options = self._options
        if "shape" in options:
            options["shape"] = self.shape
        codecs = options.pop("zarr", {})
        return _call("Array", **{**options, **codecs})


def _axis_length(length: int | None) -> int | None:
    """A declared length, with `None` for a free axis, which may also be given as -1."""
    return None if length is None or length == -1 else operator.index(length)


class Parameters(FileFeature):
    """A column of checkpoints. A cell decodes to a `ParameterSet`, which reads arrays on demand.

    Besides files, it encodes a `ParameterSet`, a dict of arrays, a torch module, and nested state
    such as `{"model": ..., "optimizer": ..., "step": 7}`.

    Args:
        format: A cell's format. safetensors keeps types, order and configs; Paddle's tar casts
            every value to float32.
        compress: Gzip Paddle's tar.
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
    """

    def __init__(
        self,
        *,
        format: Literal["safetensors", "paddle"] | None = None,
        compress: bool = False,
        decode: bool = True,
        id: str | None = None,
    ) -> None:
        options = {"format": format, "compress": compress, "decode": decode, "id": id}
        super().__init__("Parameters", options)

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> ParameterSet:
        """Open a pair or a path, reading only its header. A pair's bytes win over its path."""
        parameters: ParameterSet = super().decode_example(value, token_per_repo_id)
        return parameters
