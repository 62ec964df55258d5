"""A loader's arguments in the few forms that the extension reads.

Python has many spellings of a type, a path or a list of numbers. This module reduces each to one,
and the library then checks the values. A pickled loader holds the result, so its keys and the
forms of its values must not change, and an older pickle lacks the newer keys.
"""

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._tensors import dtype_name

__all__ = ["RandomResizedCrop"]

Names = str | Sequence[str] | None
Shape = tuple[int, int, int]
BatchSize = int | Sequence[int] | Mapping[Shape, int]

_TYPE_NAMES = {
    "<f4": "float32",
    "<f2": "float16",
    "bf16": "bfloat16",
    "|u1": "uint8",
    "<u2": "uint16",
}


@dataclass(frozen=True, kw_only=True)
class RandomResizedCrop:
    """A `ClipLoader`'s `crop` that takes a random region of each clip, and resizes it to `size`."""

    scale: tuple[float, float] = (0.08, 1.0)
    """The least and the most of the frame's area that the region covers."""
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    """The least and the most of the region's width over its height."""

    def __post_init__(self) -> None:
        for name in ("scale", "ratio"):
            bounds = numbers(name, getattr(self, name))
            if len(bounds) != 2:
                raise InvalidError(f"{name} is (low, high), not {getattr(self, name)!r}")
            object.__setattr__(self, name, tuple(bounds.tolist()))


def clip_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options of a `ClipLoader` with these keyword arguments."""
    options = shared_options(arguments)
    options["cameras"] = _cameras(arguments["column"], arguments["start"], arguments["end"])
    if not options["cameras"] and (arguments["start"] or arguments["end"]):
        (options["bucket_camera"],) = _cameras(None, arguments["start"], arguments["end"])
    if arguments["buckets"] is not None:
        options["buckets"] = _buckets(arguments["buckets"], arguments["batch_size"])
        options["batch_size"] = max(size for _, size in options["buckets"])
    if isinstance(frames := arguments["frames"], Sequence) and not isinstance(frames, str):
        options["frames"] = tuple(frames)
    if (pairs := arguments["pairs"]) is not None:
        options["pairs"] = [(row, list(indices)) for row, indices in pairs]
    if (cache := arguments["cache"]) is not None:
        options["cache"] = os.path.abspath(os.path.expanduser(os.fsdecode(cache)))
    for name in ("shuffle_bytes", "cache_size"):
        if arguments[name] is not None:
            options[name] = str(arguments[name])
    return options


def shared_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with those that every loader has converted."""
    options = dict(arguments)
    options["shuffle"] = _shuffle_name(arguments["shuffle"])
    options["dtype"] = _float_type(arguments)
    if isinstance(columns := arguments["columns"], str):
        options["columns"] = [columns]
    if isinstance(crop := arguments["crop"], RandomResizedCrop):
        options["crop"] = None
        options["resized_crop"] = (crop.scale, crop.ratio)
    elif crop not in (None, "center", "random", "three", "pad"):
        kinds = "'center', 'random', 'three', 'pad' or a RandomResizedCrop"
        raise InvalidError(f"crop cannot be {crop!r}; it is {kinds}")
    # A configuration file gives a list, or a sequence of its own, where code has a tuple.
    if isinstance(side := arguments["short_side"], Sequence) and not isinstance(side, str):
        options["short_side"] = tuple(side)
    if not isinstance(weights := arguments["weights"], str | None):
        options["weights"] = numbers("weights", weights)
    for name in ("mean", "std"):
        if arguments[name] is not None:
            options[name] = numbers(name, arguments[name]).tolist()
    return options


def _buckets(buckets: Iterable[Shape], batch_size: BatchSize) -> list[tuple[Shape, int]]:
    """Each bucket with its batch size."""
    shapes = [_shape(bucket) for bucket in buckets]
    if not shapes:
        raise InvalidError("buckets is empty")
    sizes: list[Any]
    if isinstance(batch_size, Mapping):
        by_shape = {_shape(bucket): size for bucket, size in batch_size.items()}
        if odd := sorted(by_shape.keys() ^ set(shapes)):
            raise InvalidError(f"batch_size and buckets name other shapes; only one has {odd[0]}")
        sizes = [by_shape[shape] for shape in shapes]
    else:
        sizes = list(batch_size) if isinstance(batch_size, Iterable) else [batch_size] * len(shapes)
    if len(sizes) != len(shapes):
        raise InvalidError(f"there are {len(sizes)} batch sizes for {len(shapes)} buckets")
    for size in sizes:
        if not isinstance(size, Integral) or int(size) < 1:
            raise InvalidError(f"batch_size must be at least 1, and a whole number, not {size!r}")
    return list(zip(shapes, sizes, strict=True))


def _shape(bucket: Any) -> Shape:
    try:
        frames, height, width = map(operator.index, bucket)
    except (TypeError, ValueError):
        raise InvalidError(f"a bucket is (frames, height, width), not {bucket!r}") from None
    return frames, height, width


def numbers(name: str, value: Any) -> NDArray[np.float64]:
    """A copy, with one axis, of a number, a sequence, an array or a tensor."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().cpu().double().numpy()
    try:
        array = np.atleast_1d(np.asarray(value, np.float64))
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{name} must hold numbers: {error}") from error
    # A mean is often shaped to broadcast, such as (3, 1, 1).
    if array.size not in array.shape:
        raise InvalidError(f"{name} must have one axis, but its shape is {array.shape}")
    return array.flatten()


def _float_type(arguments: dict[str, Any]) -> str | None:
    """The name of the clips' floating-point type, or `None` if they stay integers."""
    is_normalised = arguments["mean"] is not None or arguments["std"] is not None
    if arguments["dtype"] is None:
        return "float32" if is_normalised else None
    # TensorFlow's types are the only ones that NumPy cannot read.
    name = dtype_name(getattr(arguments["dtype"], "as_numpy_dtype", arguments["dtype"]))
    name = _TYPE_NAMES.get(name, name)
    if name in ("float32", "float16", "bfloat16"):
        return name
    integers = "uint16" if arguments["pixel_format"] in ("rgb48", "gray16") else "uint8"
    if name != integers:
        choices = f"'float32', 'float16', 'bfloat16' or {integers!r}"
        raise InvalidError(f"dtype is {choices}, not {arguments['dtype']!r}")
    if is_normalised:
        raise InvalidError(f"mean and std give floats, so dtype cannot be {integers!r}")
    return None


def _shuffle_name(shuffle: bool | str) -> str:
    """The library's name for a `shuffle` argument."""
    if shuffle in (True, False):
        return "rows" if shuffle else "off"
    if shuffle in ("videos", "shards"):
        return str(shuffle)
    raise InvalidError(f"shuffle is True, False, 'videos' or 'shards', not {shuffle!r}")


def _cameras(column: Names, start: Names, end: Names) -> list[tuple[str | None, ...]]:
    """Each camera's video column, start column and end column."""
    columns = [column] if isinstance(column, str | None) else list(column)
    starts = _one_per_camera(start, len(columns))
    ends = _one_per_camera(end, len(columns))
    return list(zip(columns, starts, ends, strict=True))


def _one_per_camera(names: Names, cameras: int) -> Sequence[str | None]:
    if isinstance(names, str | None):
        return [names] * cameras
    names = list(names)
    if len(names) != cameras:
        raise InvalidError("start and end each name one column, or one for each camera")
    return names
