"""From NumPy to the framework that was asked for.

A framework is imported only when its converter is made. The converter shares the array's memory
where the framework allows that, and copies it where not.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ._errors import InvalidError

Converter = Callable[[NDArray[Any]], Any]

# JAX and TensorFlow need a buffer to start at a multiple of this many bytes.
_ALIGNMENT = 64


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
        return torch.from_numpy(array if array.flags.writeable else array.copy())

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
