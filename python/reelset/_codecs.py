"""Zarr's codecs and options, as numcodecs spells them."""

import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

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
) -> dict[str, Any]:
    """Zarr's options as JSON values, without those that were not given."""

    def config(codec: CodecSpec | None) -> Any:
        if isinstance(codec, str):
            return {"id": codec}
        return codec if codec is None or isinstance(codec, Mapping) else codec.get_config()

    if isinstance(fill_value, float) and fill_value - fill_value != 0:
        fill_value = json.dumps(fill_value)
    others = {"order": order, "dimension_separator": dimension_separator, "fill_value": fill_value}
    if chunks is not None:
        lengths = chunks if isinstance(chunks, Sequence) else [chunks]
        others["chunks"] = [*map(operator.index, lengths)]
    options = {**others, "filters": [*map(config, filters)] or None}
    options = {key: value for key, value in options.items() if value is not None}
    return options if compressor == "default" else {"compressor": config(compressor), **options}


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
