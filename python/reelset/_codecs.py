"""Zarr's codecs and options, as numcodecs spells them."""

import base64
import json
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from ._errors import InvalidError
from ._reelset import register_codec_class

__all__ = ["register_codec"]

_C = TypeVar("_C", bound=type)


class Configured(Protocol):
    """A codec of numcodecs, or one of its shape."""

    def get_config(self) -> dict[str, Any]: ...


CodecSpec = Mapping[str, Any] | Configured | str


def zarr_options(
    compressor: CodecSpec | None,
    filters: Sequence[CodecSpec],
    chunks: int | Sequence[int] | None,
    order: Literal["C", "F"] | None,
    dimension_separator: Literal[".", "/"] | None,
    fill_value: Any,
    *,
    zarr_format: Literal[2, 3] | None,
    shards: int | Sequence[int] | None,
    chunk_key_encoding: Literal["default", "v2"] | None = None,
    dimension_names: Sequence[str | None] = (),
) -> dict[str, Any]:
    """Zarr's options as JSON values, without those that were not given."""
    options: dict[str, Any] = {}
    if compressor != "default":
        options["compressor"] = _codec_config(compressor)
    if order is not None:
        options["order"] = order
    if dimension_separator is not None:
        options["dimension_separator"] = dimension_separator
    if fill_value is not None:
        options["fill_value"] = _spell_fill_value(fill_value)
    if chunks is not None:
        options["chunks"] = _lengths(chunks)
    if filter_configs := [_codec_config(codec) for codec in filters]:
        options["filters"] = filter_configs
    if zarr_format is not None:
        if zarr_format not in (2, 3):
            raise InvalidError(f"zarr_format is 2 or 3, not {zarr_format!r}")
        options["zarr_format"] = operator.index(zarr_format)
    if shards is not None:
        options["shards"] = _lengths(shards)
    if chunk_key_encoding is not None:
        options["chunk_key_encoding"] = chunk_key_encoding
    if dimension_names:
        is_one_name = isinstance(dimension_names, str)
        options["dimension_names"] = [dimension_names] if is_one_name else list(dimension_names)
    return options


def _spell_fill_value(value: Any) -> Any:
    """A fill value as Zarr's metadata has it."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        if not np.isnat(value):
            raise InvalidError(f"give the fill value {value} as a count of the array's time unit")
        return "NaT"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, list):
        return [_spell_fill_value(part) for part in value]
    if isinstance(value, dict):
        return {name: _spell_fill_value(field) for name, field in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        # These are the strings "NaN", "Infinity" and "-Infinity".
        return json.dumps(value)
    return value


def _lengths(lengths: int | Sequence[int]) -> list[int]:
    return [operator.index(n) for n in (lengths if isinstance(lengths, Sequence) else [lengths])]


def _codec_config(codec: CodecSpec | None) -> Any:
    if isinstance(codec, str):
        return {"id": codec}
    if codec is None or isinstance(codec, Mapping):
        return codec
    return codec.get_config()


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
