"""Pixels out of what Python users hold: arrays, tensors, nested lists and Pillow images.

The extension calls this for a frame, a video or an image that is not a file. The value becomes a
NumPy array, whose type is then checked: pixels are never scaled or rounded by guesswork.
"""

import io
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._tensors import _on_host

_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def _is_pillow(value: Any) -> bool:
    # Pillow is optional, and whoever holds one of its images has imported it.
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def pillow_file(value: Any) -> bytes | None:
    """A Pillow image as a file that keeps its mode and palette; `None` for anything else."""
    if not _is_pillow(value):
        return None
    file = io.BytesIO()
    value.save(file, format="PNG" if value.mode in _PNG_MODES else "TIFF", exif=value.getexif())
    return file.getvalue()


def _to_array(value: Any) -> NDArray[Any]:
    """Raises `TypeError` for what holds no pixels, and `ValueError` for parts of unequal size."""
    if _is_pillow(value):
        return np.asarray(value if value.mode in ("L", "RGB", "I;16") else value.convert("RGB"))
    if any(hasattr(value, name) for name in _ARRAY_PROTOCOLS):
        array, other_type = _on_host(value)
        return array if other_type is None else array.astype(np.float32)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise TypeError
    items = list(value)
    # NumPy reads nested lists itself, but not a list of images or of tensors on a device.
    if items and not isinstance(items[0], list | tuple | int | float | np.generic):
        items = [_to_array(item) for item in items]
    return np.asarray(items)


def to_pixels(value: Any, what: str) -> NDArray[np.uint8] | NDArray[np.uint16]:
    """An array of uint8, or of uint16 if it came as that. `what` names the value in errors."""
    if isinstance(value, Mapping):
        raise InvalidError(f"a pair has bytes under 'bytes' or text under 'path', not {[*value]}")
    try:
        array = _to_array(value)
    except TypeError:
        given = type(value).__name__
        raise TypeError(f"expected a path, bytes, a pair or {what}, not {given}") from None
    except ValueError as error:
        raise InvalidError(f"the parts of {what} differ in size") from error
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if array.size and array.dtype.kind not in "iu":
        raise InvalidError(f"pixels are uint8 or uint16, not {array.dtype}; scale and cast them")
    if array.size and (array.min() < 0 or array.max() > 255):
        raise InvalidError("pixels lie between 0 and 255, unless their type is uint16")
    return array.astype(np.uint8)
