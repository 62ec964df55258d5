"""From NumPy to the framework that was asked for.

A framework is imported only when its converter is made. The converter shares the array's memory
where the framework allows that, and copies it where not.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError, UnsupportedError

Converter = Callable[[NDArray[Any]], Any]

# JAX and TensorFlow need a buffer to start at a multiple of this many bytes.
_ALIGNMENT = 64

# NumPy has the small floats only through ml_dtypes. On the way to torch, these types hold the bits.
SMALL_FLOAT_BITS: dict[str, np.dtype[Any]] = {
    name: np.dtype(np.int16 if name == "bfloat16" else np.uint8, metadata={"holds": name})
    for name in (
        "bfloat16",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "float4_e2m1fn_x2",
    )
}


def holds_numbers(array: NDArray[Any]) -> bool:
    """Whether the frameworks have a type for the array's items."""
    return array.dtype.kind in "buifc" or _small_float(array) is not None


def _small_float(array: NDArray[Any]) -> str | None:
    """The name of the small float that the array holds, as its bits or through ml_dtypes."""
    dtype = array.dtype
    name = dtype.metadata.get("holds") if dtype.metadata else dtype.type.__name__
    return str(name) if name in SMALL_FLOAT_BITS else None


def converter(output: str) -> Converter:
    """The function that turns an array into a tensor of the framework `output`."""
    if output == "numpy":
        return lambda array: array
    if output == "torch":
        return _torch_converter()
    if output == "jax":
        return _jax_converter()
    if output == "tensorflow":
        return _tensorflow_converter()
    raise InvalidError(f"output is 'numpy', 'torch', 'jax' or 'tensorflow', not {output!r}")


def _torch_converter() -> Converter:
    import torch

    def convert(array: NDArray[Any]) -> Any:
        # PyTorch has no read-only tensors.
        array = array if array.flags.writeable else array.copy()
        name = _small_float(array)
        if name is None:
            return torch.from_numpy(array)
        if not hasattr(torch, name):
            raise UnsupportedError(f"this version of torch has no {name}")
        return torch.from_numpy(array.view(SMALL_FLOAT_BITS[name])).view(getattr(torch, name))

    return convert


def _jax_converter() -> Converter:
    import jax

    def convert(array: NDArray[Any]) -> Any:
        if array.dtype.kind in "iu":
            narrow = jax.dtypes.canonicalize_dtype(array.dtype)
            if narrow != array.dtype and not np.array_equal(array.astype(narrow), array):
                why = f"JAX changes numbers that do not fit {narrow}; set jax_enable_x64"
                warnings.warn(why, stacklevel=2)
        if _can_share(array):
            return jax.dlpack.from_dlpack(array)
        return jax.numpy.asarray(array)

    return convert


def _tensorflow_converter() -> Converter:
    import tensorflow as tf

    def convert(array: NDArray[Any]) -> Any:
        if _can_share(array):
            return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
        return tf.convert_to_tensor(array)

    return convert


def _can_share(array: NDArray[Any]) -> bool:
    """Whether JAX and TensorFlow can use the memory as it is."""
    if _small_float(array):
        return False
    is_plain = array.dtype.kind in "uif" and array.flags.c_contiguous and array.flags.writeable
    return is_plain and array.size > 0 and array.ctypes.data % _ALIGNMENT == 0
