"""Named model parameters, and the models that follow them.

The library holds the set. This module turns dicts, modules and protobuf messages into what it
takes, and gives a torch module the three methods that it asks of a model. Nested state is a set of
its arrays, which also carries the layout that `_nested_state` writes.
"""

import json
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from . import _nested_state
from ._errors import Error, InvalidError, NotFoundError
from ._files import Source, listing
from ._reelset import NativeArrayFile, NativeParameterSet
from ._tensors import Library, dtype_name, small_floats_as_bits

__all__ = ["ParameterSet"]


# How many names of each side the error of a strict `attach` spells out.
_MAX_NAMES_LISTED = 50
_LIST_ADVICE = 'state that is a list goes into a dict, as {"state": state}'


class _UnknownNameError(NotFoundError, KeyError):
    """What a mapping raises, and what this library does."""


class ParameterSet(Mapping[str, Any]):
    """Named arrays in order, each with its config, that can follow live models.

    It is a mapping whose names, shapes and types are fixed. One that comes from a file or a
    dataset reads each array when it is asked for. A pickle holds the values, not the models.

    Args:
        source: A dict of arrays; a torch module, whose state is copied; nested state, such as
            `{"model": ..., "optimizer": ..., "step": 7}`; a list of configs; or Paddle's
            `ModelConfig`, as a message or its bytes. A config is Paddle's
            `ParameterConfig`, or a dict of `name`, `shape`, maybe `dtype` (float32), and options
            such as `initial_mean`, `initial_std` and `initial_strategy` (0 normal, 1 uniform).
        seed: Decides the initial values that configs ask for.
    """

    _native: NativeParameterSet
    # That of the dataset whose row this is.
    _output: Library = "numpy"

    def __init__(self, source: Any = (), *, seed: int = 0) -> None:
        if isinstance(source, ParameterSet):
            self._native = NativeParameterSet(*source._native.__getnewargs__())
            self._output = source._output
        elif hasattr(source, "state_dict") or isinstance(source, Mapping):
            self._native = _from_state(source, with_strings=True)
        elif (message := _protobuf(source)) is not None:
            self._native = NativeParameterSet.from_model_config(message, seed)
        elif isinstance(source, Iterable) and not isinstance(source, str):
            configs = [_config(config) for config in source]
            # A config may hold NumPy's numbers, which `json` does not know.
            text = json.dumps(configs, default=lambda number: number.tolist())
            self._native = NativeParameterSet.from_configs(text, seed)
        else:
            raise TypeError(
                "parameters are made from a dict of arrays, a module or configs, not from "
                f"{type(source).__name__}; ParameterSet.load reads a file"
            )

    @staticmethod
    def load(
        source: Source, *, token: str | bool | None = None, flax: bool = False
    ) -> "ParameterSet":
        """Open what `reelset.load` reads, such as a sharded model. `reelset.save` writes one."""
        file = NativeArrayFile(source, token, flax)
        if file.format() == "msgpack" and not flax and not file.names():
            warnings.warn("the file holds no arrays; those of Flax need flax=True", stacklevel=2)
        return from_native(file.to_parameters())

    @property
    def names(self) -> list[str]:
        """The names, in order."""
        return self._native.names()

    def keys(self) -> list[str]:  # type: ignore[override]
        """The names, so that `dict(parameters)` works."""
        return self.names

    def values(self) -> Iterator[Any]:  # type: ignore[override]
        """Each array, in order."""
        return map(self.__getitem__, self)

    def items(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        """Each name with its array, in order."""
        return ((name, self[name]) for name in self)

    def shape(self, name: str) -> tuple[int, ...]:
        """One parameter's shape."""
        return tuple(self._native.shape(name))

    def config(self, name: str) -> dict[str, Any]:
        """One parameter's config, with the options that are set."""
        config: dict[str, Any] = json.loads(self._native.config(name))
        return config

    def get(self, name: str, *, output: Library = "numpy") -> Any:  # type: ignore[override]
        """A copy of the value in its declared type, from the first attached model that has it.

        An unknown name is an error.
        """
        return self._native.get(name, output)

    def set(self, name: str, value: Any) -> None:
        """Cast a value to the declared type and store it, in every model that has it or in none."""
        self._native.set(name, value)

    def __getitem__(self, name: str, *, output: Library | None = None) -> Any:
        if name not in self:
            raise _UnknownNameError(f"there is no parameter {json.dumps(str(name))}")
        return self._native.get(name, output or self._output)

    __setitem__ = set

    def update(self, values: Mapping[str, Any]) -> None:
        """`set` each of these. An unknown name or another shape changes nothing."""
        for name, value in values.items():
            shape = tuple(np.shape(value))
            # On a `TypeError`, a torch `DataLoader` puts the arrays that it has stacked in a dict.
            if shape != self.shape(name):
                raise TypeError(
                    f"the shape of {name!r} is fixed at {self.shape(name)}, not {shape}"
                )
        for name, value in values.items():
            self.set(name, value)

    def state_dict(self, *, output: Library | None = None) -> dict[Any, Any]:
        """Read everything: a dict of the arrays, or nested state as it was given.

        Args:
            output: The library whose arrays come out. By default that is NumPy, or for a dataset's
                row the one that the dataset was opened with.
        """
        layout = self._native.state_layout()
        return _nested_state.restore(layout, self.names, self._read, output or self._output)

    def _stored_state(self) -> dict[Any, Any]:
        """The state, to be stored again. It needs no package for any type."""
        return _nested_state.restore(self._native.state_layout(), self.names, self._read, None)

    def _read(self, name: str, output: Library | None) -> Any:
        if output is not None:
            return self._native.get(name, output)
        with small_floats_as_bits(True):
            return self._native.get(name, "numpy").view(_nested_state.AnyLibrary)

    def attach(self, model: Any, *, strict: bool = False) -> list[str]:
        """Copy the values into a model, which `get` and `set` reach from then on.

        Args:
            model: A torch module, or an object with `shape(name)` (`None` if it lacks the name),
                `read(name)` and `write(name, array)`.
            strict: Change nothing and raise an error if either side lacks a name. Tied weights
                need only one of theirs. A model that is no torch module must also have `keys()`.

        Returns:
            The names that the model lacks, which are skipped.
        """
        if hasattr(model, "state_dict") and not isinstance(model, ParameterSet):
            model = _TorchModel(model)
        for method in ("shape", "read", "write", *(["keys"] if strict else [])):
            if not hasattr(model, method):
                raise TypeError(f"{type(model).__name__} is no torch module, and lacks {method}()")
        if strict:
            self._check_same_names(model)
        return self._native.attach(model)

    def _check_same_names(self, model: Any) -> None:
        not_in_model = [name for name in self if model.shape(name) is None]
        if isinstance(model, _TorchModel):
            not_in_set = model.left_unset_by(self)
        else:
            not_in_set = [name for name in model.keys() if name not in self]  # noqa: SIM118
        faults = []
        if not_in_model:
            faults.append(f"the model lacks {listing(not_in_model, _MAX_NAMES_LISTED)}")
        if not_in_set:
            faults.append(f"the parameters lack {listing(not_in_set, _MAX_NAMES_LISTED)}")
        if faults:
            raise InvalidError("; ".join(faults))

    def serialize(self, name: str) -> bytes:
        """One parameter in Paddle's layout: a header, and its values as float32."""
        return self._native.serialize(name)

    def deserialize(self, name: str, source: Source) -> None:
        """Set one parameter from a file in Paddle's layout."""
        self._native.deserialize(name, source)

    def _to_file(self, format: str | None) -> NativeArrayFile:
        return (self._without_strings() if format == "safetensors" else self._native).to_file()

    def _without_strings(self) -> NativeParameterSet:
        """The set with the text that it was given in its layout, as safetensors needs it."""
        is_text = (self.config(name).get("dtype") in ("string", "binary") for name in self)
        if self._native.state_layout() is None or not any(is_text):
            return self._native
        return _from_state(self._stored_state(), with_strings=False)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._native.contains(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ParameterSet):
            return NotImplemented
        return self._native.equals(other._native)

    def __repr__(self) -> str:
        return f"<reelset.ParameterSet: {listing(self.names)}>"


# A torch `DataLoader` copies and updates such a mapping. It would make any other anew from its
# items, which lack the configs and the layout.
MutableMapping.register(ParameterSet)


class _TorchModel:
    """A module's parameters and buffers, by their names in `state_dict`."""

    library = "torch"

    def __init__(self, module: Any) -> None:
        self._module = module

    def keys(self) -> list[str]:
        return list(self._module.state_dict())

    def left_unset_by(self, names: Container[str]) -> list[str]:
        """Its other names, but for those of a tensor that is tied to one of these."""
        tensors = {name: self.read(name) for name in self.keys()}
        loaded = {id(tensor) for name, tensor in tensors.items() if name in names}
        return [name for name, tensor in tensors.items() if id(tensor) not in loaded]

    def read(self, name: str) -> Any:
        # Looked up each time, since moving a module to a device replaces its tensors.
        path, _, leaf = name.rpartition(".")
        try:
            owner = self._module.get_submodule(path)
            found = owner._parameters.get(leaf, owner._buffers.get(leaf))
        except AttributeError:
            found = None
        # Hooks and wrappers can give the state other names than the attributes have.
        return self._module.state_dict().get(name) if found is None else found

    def shape(self, name: str) -> tuple[int, ...] | None:
        shape = getattr(self.read(name), "shape", None)
        return None if shape is None else tuple(shape)

    def write(self, name: str, value: Any) -> None:
        self.read(name).detach().copy_(value)


def _protobuf(message: Any) -> bytes | None:
    """The bytes of a protobuf message, or `None` for anything else."""
    if hasattr(message, "SerializeToString"):
        return bytes(message.SerializeToString())
    return bytes(message) if isinstance(message, bytes | bytearray | memoryview) else None


def _config(config: Any) -> Any:
    """One config as the JSON value that the library takes."""
    if (message := _protobuf(config)) is not None:
        return json.loads(NativeParameterSet.parse_config(message))
    if not isinstance(config, Mapping):
        kind = type(config).__name__
        raise TypeError(f"a config is a dict or a protobuf message, not {kind}; {_LIST_ADVICE}")
    if "name" not in config and _holds_state(list(config.values())):
        raise InvalidError(f"a parameter's config needs a name; {_LIST_ADVICE}")
    return {**config, "dtype": dtype_name(config.get("dtype", "float32"))}


def _from_state(source: Any, *, with_strings: bool) -> NativeParameterSet:
    """The set for a mapping or a module. Text makes it nested, unless it may become an array."""
    state = source if isinstance(source, Mapping) else source.state_dict()
    if _nested_state.is_flat(state, with_strings=with_strings):
        arrays, layout = dict(state), _nested_state.flat_layout(state)
    else:
        arrays, layout = _nested_state.flatten(state)
    native = NativeParameterSet.from_arrays(list(arrays.items()))
    if layout is not None:
        native.set_state_layout(layout)
    return native


def name_array(error: BaseException, name: str) -> None:
    """Put an array's name before the message of the error that it caused."""
    if type(error) in (TypeError, RuntimeError, NotImplementedError) or isinstance(error, Error):
        error.args = (f"array {json.dumps(name, ensure_ascii=False)}: {error}",)


def is_checkpoint(value: Any) -> bool:
    """Whether this is a set, or state with arrays beside the keys of a `{bytes, path}` pair."""
    if isinstance(value, ParameterSet):
        return True
    if not isinstance(value, Mapping):
        return False
    return _holds_state([item for item in value.values() if not isinstance(item, memoryview)])


def _holds_state(value: Any, max_depth: int = 8) -> bool:
    if isinstance(value, list | tuple):
        return max_depth > 0 and any(_holds_state(item, max_depth - 1) for item in value)
    return isinstance(value, Mapping) or hasattr(value, "shape") or hasattr(value, "state_dict")


def to_native(value: Any) -> NativeParameterSet:
    """The library's set for a `ParameterSet`, or for anything that makes one."""
    if isinstance(value, ParameterSet):
        return value._without_strings()
    if isinstance(value, Mapping) or hasattr(value, "state_dict"):
        # safetensors has no arrays of strings.
        return _from_state(value, with_strings=False)
    return ParameterSet(value)._native


def from_native(native: NativeParameterSet) -> ParameterSet:
    """Wrap one of the library's sets, without copying it."""
    parameters = object.__new__(ParameterSet)
    parameters._native = native
    return parameters


def read_state(native: NativeParameterSet, output: Library) -> dict[Any, Any]:
    """What `load` gives for a file of nested state."""
    return from_native(native).state_dict(output=output)
