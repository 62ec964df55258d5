"""Between the arrays of Python's libraries and the bytes, type and shape that Rust takes.

The extension calls most of these functions by name. On the way in, every array becomes a NumPy
array on the host, and is then taken apart. On the way out, NumPy's memory is handed to the
library that was asked for.
"""

import contextlib
import functools
import importlib
import json
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from ._errors import InvalidError, UnsupportedError
from ._output import SMALL_FLOAT_BITS, converter, holds_numbers

__all__ = ["Extension"]

Library = Literal["numpy", "torch", "jax", "tensorflow"]
_DLPACK_CPU = 1
_as_bits = ContextVar("as_bits", default=False)


class Extension(NamedTuple):
    """A value of a msgpack extension type, like `msgpack.ExtType`."""

    code: int
    data: bytes


def is_untyped(value: Any) -> bool:
    """Whether this is plain Python data, which brings no choice of dtype."""
    if isinstance(value, list | tuple):
        return not value or is_untyped(value[0])
    return type(value) in (bool, int, float, complex, str, bytes)


def take_apart(value: Any) -> tuple[str, tuple[int, ...], bool, Any]:
    """The dtype, the shape, whether the order is Fortran's, and the bytes or a list of strings."""
    array, dtype = _on_host(value)
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        return _string_type(items), array.shape, False, items
    if array.dtype.hasobject:
        raise UnsupportedError("a record with objects in it would have to be pickled")
    if array.dtype.names and not _has_ordered_fields(array.dtype):
        array = array.astype(_packed(array.dtype))
    is_fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    flat = array.ravel("F" if is_fortran else "C")
    data = flat.view(np.uint8) if flat.nbytes else np.empty(0, np.uint8)
    return dtype or dtype_name(array.dtype), array.shape, is_fortran, data


def _string_type(items: list[Any]) -> str:
    """The name of the type of variable strings that all these objects have."""
    if all(isinstance(item, str) for item in items):
        return "string"
    if all(isinstance(item, bytes) for item in items):
        return "binary"
    odd = next((item for item in items if not isinstance(item, str | bytes)), items[0])
    raise UnsupportedError(
        "an array of objects must hold only str or only bytes, since nothing is pickled; "
        f"this one holds {type(odd).__name__}"
    )


def _on_host(value: Any) -> tuple[NDArray[Any], str | None]:
    """A NumPy array, and the name of its true type if it holds only the bits."""
    if isinstance(value, np.ndarray | np.generic):
        if hasattr(value, "mask") and np.ma.is_masked(value):
            raise InvalidError("a masked array would lose its mask; call filled() first")
        return np.asarray(value), (value.dtype.metadata or {}).get("holds")
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().resolve_conj().resolve_neg()
        if (name := dtype_name(tensor.dtype)) in SMALL_FLOAT_BITS:
            return tensor.view(torch.int16 if name == "bfloat16" else torch.uint8).numpy(), name
        return tensor.numpy(), None
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array_interface__"):
        try:
            if value.__dlpack_device__()[0] == _DLPACK_CPU:
                return np.from_dlpack(value), None
            return np.from_dlpack(value, device="cpu"), None
        except (BufferError, RuntimeError, TypeError, ValueError):
            # NumPy takes no bf16 this way, and not every library can copy from its device.
            if not hasattr(value, "__array__"):
                if not torch:
                    raise
                return _on_host(torch.from_dlpack(value))
    if hasattr(value, "__cuda_array_interface__"):
        for copy in ("get", "copy_to_host"):
            if hasattr(value, copy):
                return _on_host(getattr(value, copy)())
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidError(f"the value is no array: {error}") from error
    # NumPy would drop trailing NULs, and turn the numbers among the strings into text.
    if array.dtype.kind in "SU" and is_untyped(value):
        array = np.array(value, object)
    return array, None


def _has_ordered_fields(dtype: np.dtype[Any]) -> bool:
    """NumPy cannot describe a record whose fields overlap or are out of order."""
    try:
        return bool(dtype.descr)
    except ValueError:
        return False


def _packed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same type with the fields of each record in order, and no padding."""
    if dtype.subdtype:
        return np.dtype((_packed(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, _packed(dtype[name])) for name in dtype.names])
    return dtype


def dtype_name(dtype: Any) -> str:
    """Any spelling of a type, such as `np.float32`, `torch.bfloat16` or `str`, as Rust reads it."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and (
        dtype in ("string", "binary", "bf16", *SMALL_FLOAT_BITS) or dtype.startswith("[")
    ):
        return dtype
    if dtype is str or dtype is bytes:
        return "string" if dtype is str else "binary"
    try:
        dtype = np.dtype(dtype)
    except TypeError as error:
        raise InvalidError(f"{dtype!r} is not a dtype") from error
    if dtype.names is not None:
        return json.dumps(_fields(dtype.descr))
    if dtype.kind == "T":
        return "string"
    # The types of ml_dtypes have codes like those of plain bytes.
    return str(dtype.name if dtype.type.__module__.startswith("ml_dtypes") else dtype.str)


@contextlib.contextmanager
def small_floats_as_bits(is_on: bool) -> Iterator[None]:
    """Meanwhile the extension gives every array of bf16 or smaller floats as its bits.

    torch's converter takes those, so torch needs no other package.
    """
    token = _as_bits.set(is_on)
    try:
        yield
    finally:
        _as_bits.reset(token)


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The NumPy type for a name that Rust gave."""
    if name in SMALL_FLOAT_BITS and _as_bits.get():
        return SMALL_FLOAT_BITS[name]
    return _named_dtype(name)


@functools.lru_cache(maxsize=256)
def _named_dtype(name: str) -> np.dtype[Any]:
    if name == "float4_e2m1fn_x2":
        raise UnsupportedError(f'only torch has {name}, which is packed; ask for output="torch"')
    if name in SMALL_FLOAT_BITS:
        try:
            importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
        except ImportError:
            shown = "bfloat16 (bf16)" if name == "bfloat16" else name
            raise UnsupportedError(
                f'NumPy has no {shown}; install ml_dtypes, or ask for output="torch"'
            ) from None
    if name in ("string", "binary"):
        return np.dtype(object)
    if name.startswith("["):
        return npy_format.descr_to_dtype(_fields(json.loads(name)))
    return np.dtype(name)


def _fields(descr: Any) -> Any:
    """A list of fields as tuples, without the metadata that h5py pairs a type with."""
    if isinstance(descr, tuple):
        return _fields(descr[0])
    if isinstance(descr, str):
        return descr
    return [(name, _fields(dtype), *map(tuple, shape)) for name, dtype, *shape in descr]


def object_array(items: list[Any], shape: list[int]) -> NDArray[Any]:
    """Variable strings, as zarr gives them."""
    return np.array(items, object).reshape(shape)


def hand_over(array: NDArray[Any], library: str, bits_of: str | None) -> Any:
    """The same memory as another library's array. It may hold the bits of a small float."""
    convert = converter(library)
    if not holds_numbers(array):
        raise UnsupportedError(f"{library} has no type for {array.dtype}")
    return convert(array.view(SMALL_FLOAT_BITS[bits_of]) if bits_of else array)


def make_codec(codec_class: Any, config: str) -> tuple[Any, str]:
    """An instance for a config, and the config as the instance spells it."""
    options = json.loads(config)
    codec_id = options.pop("id")
    codec = codec_class.from_config(options)
    return codec, json.dumps({**codec.get_config(), "id": codec_id})


def flat_buffer(result: Any) -> NDArray[Any]:
    """What a codec returned, as one axis in memory order."""
    if isinstance(result, np.ndarray):
        return result.ravel("A")
    return np.frombuffer(result, np.uint8)
