"""Nested training state, as named arrays and a layout.

Each array is named by the keys that lead to it, joined with `/`. The layout is JSON that holds all
else. Null, booleans, numbers, text and lists stand for themselves, and any other value is an object
with one key for its kind, such as `{"tuple": [0.9, 0.999]}` or `{"array": "model/weight"}`. Reading
a layout makes only these kinds of values, and runs no code of the file's choosing.

In flat state each value is one array, even a number or a list. Its layout only says what those
were, from the outside in: `{"flat": {"step": ["plain"], "ema": ["list", "array"]}}`.
"""

import base64
import json
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import CorruptError, Error, InvalidError, UnsupportedError
from ._tensors import Library, take_apart

_MAX_DEPTH = 64
_MAPPINGS: dict[str, Any] = {"ordered_dict": OrderedDict, "counter": Counter, "dict": dict}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")
# Each whole number up to this is also a float.
_MAX_EXACT_INT = 2**53
# An array with no elements takes no memory, but each of its empty lists would.
_MAX_EMPTY_LISTS = 1 << 20

# Gives an array by its name, as one of a library's or else as an `AnyLibrary`.
_Read = Callable[[str, Library | None], Any]


class AnyLibrary(np.ndarray[Any, Any]):
    """An array on its way from one set into another, which is in NumPy only for that."""


def is_flat(state: Mapping[Any, Any], *, with_strings: bool) -> bool:
    """Whether each key is a name, and each value makes one array."""
    return all(
        isinstance(name, str) and _makes_array(value, with_strings) for name, value in state.items()
    )


def _makes_array(value: Any, with_strings: bool) -> bool:
    if _is_array(value):
        return True
    if value is None or isinstance(value, Mapping) or hasattr(value, "state_dict"):
        return False
    try:
        dtype = take_apart(value)[0]
    except (Error, TypeError, RuntimeError):
        return False
    if dtype in ("string", "binary"):
        return with_strings
    # In one array, items of several types would be cast to a common one.
    leaves = list(_leaves(value))
    if len({str(leaf.dtype) for leaf in leaves if hasattr(leaf, "dtype") and leaf.shape}) > 1:
        return False
    has_large_int = any(type(leaf) is int and abs(leaf) > _MAX_EXACT_INT for leaf in leaves)
    return not has_large_int or np.dtype(dtype).kind in "iu"


def _leaves(value: Any) -> Iterator[Any]:
    if not isinstance(value, list | tuple):
        yield value
        return
    for item in value:
        yield from _leaves(item)


def _is_array(value: Any) -> bool:
    if isinstance(value, type):
        return False
    return any(hasattr(value, protocol) for protocol in _ARRAY_PROTOCOLS)


def flat_layout(state: Mapping[str, Any]) -> str | None:
    """The layout of flat state, or `None` for weights: arrays, and lists of numbers."""
    kinds = {name: _flat_kinds(value) for name, value in state.items()}
    kinds = {name: own for name, own in kinds.items() if own != ["array"]}
    if all(len(own) > 1 and own[-1] != "array" for own in kinds.values()):
        return None
    # The library knows a flat layout by how it starts.
    return json.dumps({"flat": kinds}, separators=(",", ":"))


def _flat_kinds(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        inner = _flat_kinds(value[0]) if value else ["plain"]
        return ["list" if isinstance(value, list) else "tuple", *inner]
    if isinstance(value, np.generic):
        return ["scalar"]
    return ["plain" if isinstance(value, int | float | complex | str | bytes) else "array"]


def flatten(state: Mapping[Any, Any]) -> tuple[dict[str, Any], str]:
    """The arrays by name, and the layout."""
    writer = _LayoutWriter()
    tree = writer.node(state, [])
    # Beside a framework's tensors, NumPy's arrays are there for NumPy, as its random state is.
    if len(writer.of_numpy) < len(writer.of_any_library):
        for node in writer.of_numpy:
            node["numpy"] = node.pop("array")
    return writer.arrays, json.dumps(tree, separators=(",", ":"))


class _LayoutWriter:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.of_any_library: list[dict[str, str]] = []
        self.of_numpy: list[dict[str, str]] = []

    def node(self, value: Any, path: list[str]) -> Any:
        if len(path) > _MAX_DEPTH:
            raise InvalidError(f"the state is nested too deeply at {path[0]!r}, or holds itself")
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, bytes):
            return {"bytes": base64.b64encode(value).decode()}
        if isinstance(value, np.generic):
            return {"scalar": self._add(value, path)}
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, complex):
            return {"complex": [self.node(value.real, path), self.node(value.imag, path)]}
        if hasattr(value, "_stored_state"):
            return self._mapping(value._stored_state(), path)
        if hasattr(value, "state_dict") and not isinstance(value, type):
            return self._mapping(value.state_dict(), path)
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.node(item, [*path, str(index)]) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {_kind(value, _COLLECTIONS): items}
        if not _is_array(value):
            raise UnsupportedError(
                f"{'/'.join(path)!r} is a {type(value).__name__}, which would have to be pickled; "
                "give it as numbers, text, arrays, or lists and dicts of them"
            )
        node = {"array": self._add(value, path)}
        self.of_any_library.append(node)
        if isinstance(value, np.ndarray) and not isinstance(value, AnyLibrary):
            self.of_numpy.append(node)
        return node

    def _mapping(self, mapping: Mapping[Any, Any], path: list[str]) -> Any:
        entries = []
        for key, value in mapping.items():
            inner = [*path, str(key)]
            entries.append([self.node(key, inner), self.node(value, inner)])
        node = {_kind(mapping, _MAPPINGS): entries}
        # A module's state has the versions of its parts here, which `load_state_dict` goes by.
        if isinstance(mapping, OrderedDict) and hasattr(mapping, "_metadata"):
            node["versions"] = self.node(mapping._metadata, [*path, "_metadata"])
        return node

    def _add(self, array: Any, path: list[str]) -> str:
        name = wanted = "/".join(path)
        # The keys 0 and "0" give the same name, as do "a/b" and "b" within "a".
        count = 1
        while name in self.arrays or name == "__metadata__":
            count += 1
            name = f"{wanted}~{count}"
        self.arrays[name] = array
        return name


def _kind(value: Any, kinds: dict[str, Any]) -> str:
    return next((kind for kind, cls in kinds.items() if isinstance(value, cls)), "dict")


def restore(
    layout: str | None, names: list[str], read: _Read, output: Library | None
) -> dict[Any, Any]:
    """The state, with each array from `read(name, library)`."""
    if layout is None:
        return {name: read(name, output) for name in names}
    try:
        state = _LayoutReader(read, output).state(json.loads(layout), names)
    except Error:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise CorruptError(f"the layout of the nested state is damaged: {error}") from error
    if not isinstance(state, dict):
        raise CorruptError("the layout of the nested state is damaged: it is no dict")
    return state


class _LayoutReader:
    def __init__(self, read: _Read, output: Library | None) -> None:
        self._read = read
        self._output = output
        self._used: set[str] = set()

    def state(self, root: Any, names: list[str]) -> Any:
        if not isinstance(root, dict) or "flat" not in root:
            return self.value(root)
        kinds = dict(root["flat"])
        return {name: self._flat_value(name, kinds.get(name, ["array"])) for name in names}

    def _flat_value(self, name: str, kinds: list[str]) -> Any:
        array = self._read(name, self._output if kinds[-1] == "array" else "numpy")
        shape = tuple(array.shape)
        if (
            0 in shape
            and math.prod(shape[: min(shape.index(0), len(kinds) - 1)]) > _MAX_EMPTY_LISTS
        ):
            raise ValueError(f"the array {name!r} is too many empty lists")
        return _unstacked(array, kinds)

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = next(iter(node), "")
        content: Any = node.get(kind)
        if kind in _MAPPINGS:
            mapping = _MAPPINGS[kind]({self.value(key): self.value(item) for key, item in content})
            if kind == "ordered_dict" and "versions" in node:
                mapping._metadata = self.value(node["versions"])
            return mapping
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(self.value, content))
        if kind == "array":
            return self._array(content, self._output)
        if kind == "numpy":
            return self._array(content, "numpy")
        if kind == "scalar":
            return self._array(content, "numpy")[()]
        if kind == "float":
            return float(content)
        if kind == "complex":
            return complex(*map(self.value, content))
        if kind == "bytes":
            return base64.b64decode(content, validate=True)
        raise UnsupportedError(f"the nested state holds a value of the unknown kind {kind!r}")

    def _array(self, name: str, output: Library | None) -> Any:
        # Otherwise a short layout could fill the memory with copies of one array.
        if name in self._used:
            raise ValueError(f"the array {name!r} is in two places")
        self._used.add(name)
        return self._read(name, output)


def _unstacked(array: Any, kinds: list[str]) -> Any:
    """The value that an array of flat state was made from."""
    kind, *inner = kinds
    if kind in ("list", "tuple"):
        # With the ellipsis, an item of a vector is still an array.
        items = [_unstacked(array[index, ...], inner) for index in range(len(array))]
        return items if kind == "list" else tuple(items)
    if kind == "plain":
        return array.item()
    return array[()] if kind == "scalar" else array
