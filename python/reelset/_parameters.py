"""Named model parameters, and the models that follow them.

The library holds the set. This module turns dicts, modules and protobuf messages into what it
takes, and gives a torch module the three methods that it asks of a model.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._files import Source, listing
from ._reelset import NativeArrayFile, NativeParameterSet
from ._tensors import Library, dtype_name

__all__ = ["ParameterSet"]


class ParameterSet:
    """Named arrays in order, each with its config, that can follow live models.

    It reads like a dict, but its names, shapes and types are fixed. One that comes from a file or
    a dataset reads each array when it is asked for. A pickle holds the values, not the models.

    Args:
        source: A dict of arrays; a torch module, whose state is copied; a list of configs; or
            Paddle's `ModelConfig`, as a message or its bytes. A config is Paddle's
            `ParameterConfig`, or a dict of `name`, `shape`, maybe `dtype` (float32), and options
            such as `initial_mean`, `initial_std` and `initial_strategy` (0 normal, 1 uniform).
        seed: Decides the initial values that configs ask for.
    """

    _native: NativeParameterSet

    def __init__(self, source: Any = (), *, seed: int = 0) -> None:
        if isinstance(source, ParameterSet):
            self._native = NativeParameterSet(*source._native.__getnewargs__())
        elif hasattr(source, "state_dict") or isinstance(source, Mapping):
            arrays = source if isinstance(source, Mapping) else source.state_dict()
            self._native = NativeParameterSet.from_arrays(list(arrays.items()))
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
    def load(source: Source, *, token: str | bool | None = None) -> "ParameterSet":
        """Open a file of any format that `reelset.load` reads. `reelset.save` writes one."""
        return from_native(NativeArrayFile(source, token).to_parameters())

    @property
    def names(self) -> list[str]:
        """The names, in order."""
        return self._native.names()

    def keys(self) -> list[str]:
        """The names, so that `dict(parameters)` works."""
        return self.names

    def values(self) -> Iterator[Any]:
        """Each array, in order."""
        return map(self.get, self)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each name with its array, in order."""
        return ((name, self.get(name)) for name in self)

    def shape(self, name: str) -> tuple[int, ...]:
        """One parameter's shape."""
        return tuple(self._native.shape(name))

    def config(self, name: str) -> dict[str, Any]:
        """One parameter's config, with the options that are set."""
        config: dict[str, Any] = json.loads(self._native.config(name))
        return config

    def get(self, name: str, *, output: Library = "numpy") -> Any:
        """A copy of the value in its declared type, from the first attached model that has it.

        An unknown name is an error.
        """
        return self._native.get(name, output)

    def set(self, name: str, value: Any) -> None:
        """Cast a value to the declared type and store it, in every model that has it or in none."""
        self._native.set(name, value)

    __getitem__ = get
    __setitem__ = set

    def attach(self, model: Any) -> list[str]:
        """Copy the values into a model, which `get` and `set` reach from then on.

        Args:
            model: A torch module, or an object with `shape(name)` (`None` if it lacks the name),
                `read(name)` and `write(name, array)`.

        Returns:
            The names that the model lacks, which are skipped.
        """
        if hasattr(model, "state_dict"):
            return self._native.attach(_TorchModel(model))
        for method in ("shape", "read", "write"):
            if not hasattr(model, method):
                raise TypeError(f"{type(model).__name__} is no torch module, and lacks {method}()")
        return self._native.attach(model)

    def serialize(self, name: str) -> bytes:
        """One parameter in Paddle's layout: a header, and its values as float32."""
        return self._native.serialize(name)

    def deserialize(self, name: str, source: Source) -> None:
        """Set one parameter from a file in Paddle's layout."""
        self._native.deserialize(name, source)

    def _to_file(self) -> NativeArrayFile:
        return self._native.to_file()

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


class _TorchModel:
    """A module's parameters and buffers, by their names in `state_dict`."""

    library = "torch"

    def __init__(self, module: Any) -> None:
        self._module = module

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
        raise TypeError(f"a config is a dict or a protobuf message, not {type(config).__name__}")
    return {**config, "dtype": dtype_name(config.get("dtype", "float32"))}


def to_native(value: Any) -> NativeParameterSet:
    """The library's set for a `ParameterSet`, or for anything that makes one."""
    return (value if isinstance(value, ParameterSet) else ParameterSet(value))._native


def from_native(native: NativeParameterSet) -> ParameterSet:
    """Wrap one of the library's sets, without copying it."""
    parameters = object.__new__(ParameterSet)
    parameters._native = native
    return parameters
