"""From NumPy to the framework that was asked for, which is imported only then."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ._errors import InvalidError


def converter(output: str) -> Callable[[NDArray[Any]], Any]:
    """A function that shares an array's memory where the framework allows."""
    if output == "numpy":
        return lambda array: array
    if output == "torch":
        import torch

        return lambda array: torch.from_numpy(array if array.flags.writeable else array.copy())
    if output == "jax":
        import jax

        return lambda array: (
            jax.dlpack.from_dlpack(array) if _lends(array) else jax.numpy.asarray(array)
        )
    if output == "tensorflow":
        import tensorflow as tf

        return lambda array: (
            tf.experimental.dlpack.from_dlpack(array.__dlpack__())
            if _lends(array)
            else tf.convert_to_tensor(array)
        )
    raise InvalidError(f"output is 'numpy', 'torch', 'jax' or 'tensorflow', not {output!r}")


def _lends(array: NDArray[Any]) -> bool:
    """Whether JAX and TensorFlow can use the memory as it is."""
    plain = array.dtype.kind in "uif" and array.flags.c_contiguous and array.flags.writeable
    return plain and array.size > 0 and array.ctypes.data % 64 == 0
