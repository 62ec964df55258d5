"""From NumPy to the framework that was asked for.

A framework is imported only when its converter is made. The converter shares the array's memory
where the framework allows that, and copies it where not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError

Converter = Callable[[NDArray[Any]], Any]

# JAX and TensorFlow need a buffer to start at a multiple of this many bytes.
_ALIGNMENT = 64

# NumPy has bfloat16 only through ml_dtypes. On the way to torch, this type holds the bits.
BFLOAT16_BITS = np.dtype(np.int16, metadata={"holds": "bfloat16"})


def holds_numbers(array: NDArray[Any]) -> bool:
    """Whether the frameworks have a type for the array's items."""
    return array.dtype.kind in "buifc" or _holds_bfloat16(array)


def _holds_bfloat16(array: NDArray[Any]) -> bool:
    dtype = array.dtype
    return dtype.metadata == BFLOAT16_BITS.metadata or dtype.type.__name__ == "bfloat16"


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
        if _holds_bfloat16(array):
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    return convert


def _jax_converter() -> Converter:
    import jax

    def convert(array: NDArray[Any]) -> Any:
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
    is_plain = array.dtype.kind in "uif" and array.flags.c_contiguous and array.flags.writeable
    return is_plain and array.size > 0 and array.ctypes.data % _ALIGNMENT == 0
