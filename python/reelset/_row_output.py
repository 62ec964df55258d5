"""A dataset's rows with the arrays of another library, for `open(output=)`.

Rows are read with NumPy's arrays, whose memory is then handed over.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._output import Converter, converter, holds_numbers
from ._parameters import ParameterSet
from ._tensors import Library, small_floats_as_bits


def read_as(output: Library, read: Callable[[Any], Any], key: Any) -> Any:
    """What `read(key)` gives, with each array of numbers converted."""
    with small_floats_as_bits(output == "torch"):
        rows = read(key)
    return _convert(rows, output, converter(output))


def _convert(value: Any, output: Library, convert: Converter) -> Any:
    if type(value) is dict:
        return {key: _convert(item, output, convert) for key, item in value.items()}
    if type(value) is list:
        return [_convert(item, output, convert) for item in value]
    if type(value) is ParameterSet:
        value._output = output
    elif isinstance(value, np.ndarray) and holds_numbers(value):
        if not value.dtype.isnative:
            value = value.astype(value.dtype.newbyteorder("="))
        return convert(value)
    return value
