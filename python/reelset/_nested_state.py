"""Nested training state, as named arrays and a layout.

Each array is named by the keys that lead to it, joined with `/`. The layout is JSON that holds all
else. Null, booleans, numbers, text and lists stand for themselves, and any other value is an object
with one key for its kind, such as `{"tuple": [0.9, 0.999]}` or `{"array": "model/weight"}`. Reading
a layout makes only these kinds of values, and runs no code of the file's choosing.
"""

import base64
import json
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._errors import CorruptError, Error, InvalidError, UnsupportedError
from ._tensors import Library, take_apart

_MAX_DEPTH = 64
_MAPPINGS: dict[str, Any] = {"ordered_dict": OrderedDict, "counter": Counter, "dict": dict}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")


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
    return with_strings or dtype not in ("string", "binary")


def _is_array(value: Any) -> bool:
    return any(hasattr(value, protocol) for protocol in _ARRAY_PROTOCOLS)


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
        if hasattr(value, "state_dict"):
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
        if isinstance(value, np.ndarray):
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


def restore(layout: str, read: Callable[[str, Library], Any], output: Library) -> dict[Any, Any]:
    """The state, with each array from `read(name, library)`."""
    try:
        state = _LayoutReader(read, output).value(json.loads(layout))
    except Error:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise CorruptError(f"the layout of the nested state is damaged: {error}") from error
    if not isinstance(state, dict):
        raise CorruptError("the layout of the nested state is damaged: it is no dict")
    return state


class _LayoutReader:
    def __init__(self, read: Callable[[str, Library], Any], output: Library) -> None:
        self._read = read
        self._output = output
        self._used: set[str] = set()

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

    def _array(self, name: str, output: Library) -> Any:
        # Otherwise a short layout could fill the memory with copies of one array.
        if name in self._used:
            raise ValueError(f"the array {name!r} is in two places")
        self._used.add(name)
        return self._read(name, output)
