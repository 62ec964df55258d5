"""What makes our features and their decoded values at home in `datasets`.

Our features are written to files as their plain bases, so that the files open anywhere. But
`datasets` also reads features back from files in the middle of a pipeline, as when a result comes
from its cache. `install` wraps each such step, and puts back the features that went in.

`datasets` knows decoded values by a fixed list of classes. `install` adds those of `DECODED`.
"""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import datasets

from . import _feature
from ._errors import InvalidError

Function = Callable[..., Any]

# The classes of decoded values, each with the function that makes a cell of one.
DECODED: dict[type, Callable[[Any], _feature.Pair]] = {}


class _OtherTypeError(InvalidError, TypeError):
    """`map` tries a column's old type on its new values, and gives that up after a `TypeError`."""


class Adapter:
    """A feature of `datasets` whose work one of ours does. It goes before the plain base."""

    @property
    def _reelset_feature(self) -> _feature.FileFeature:
        raise NotImplementedError

    def encode_example(self, value: Any) -> _feature.Pair:
        """Make a cell from a path, bytes, a pair, a reader of ours or of torchcodec, or values."""
        return self._reelset_feature.encode_example(getattr(value, "_hf_encoded", value))

    def decode_example(self, value: Any, token_per_repo_id: Any = None) -> Any:
        """Open a pair or a path. As in `datasets`, what is decoded already is given back."""
        if not isinstance(value, dict | str):
            return value
        return self._reelset_feature.decode_example(value, token_per_repo_id)

    def cast_storage(self, storage: Any) -> Any:
        """Cast paths, binary, structs of either or both, and nested lists of values."""
        try:
            return self._reelset_feature.cast_storage(storage)
        except InvalidError as error:
            raise _OtherTypeError(*error.args) from None

    def __eq__(self, other: object) -> bool:
        # Equal to its base, so that such a dataset still concatenates with a plain one.
        if not dataclasses.is_dataclass(other) or isinstance(other, type):
            return NotImplemented
        if isinstance(other, Adapter):
            return vars(self) == vars(other) and type(self) is type(other)
        # The options that only we have do not count.
        names = [field.name for field in dataclasses.fields(other)]
        return all(getattr(self, name, None) == getattr(other, name) for name in names)


def install() -> None:
    """Wrap the functions of `datasets`, or none of them if one is missing."""
    hooks: list[tuple[str, str, Callable[[Function], Function]]] = [
        ("arrow_dataset", "Dataset.map", _keeping(_features_of_map)),
        ("arrow_dataset", "Dataset.add_column", _keeping(_features_of_new_column)),
        ("arrow_dataset", "_concatenate_map_style_datasets", _keeping(_features_of_parts)),
        ("combine", "_concatenate_map_style_datasets", _keeping(_features_of_parts)),
        ("builder", "DatasetBuilder.as_dataset", _keeping(_features_of_builder)),
        ("features.features", "_cast_to_python_objects", _writing_cells),
        ("features.features", "decode_nested_example", _decoding_lists),
        ("formatting.np_formatter", "NumpyFormatter._tensorize", _passing_decoded),
        ("formatting.torch_formatter", "TorchFormatter._tensorize", _passing_decoded),
        ("formatting.tf_formatter", "TFFormatter._tensorize", _passing_decoded),
        ("formatting.jax_formatter", "JaxFormatter._tensorize", _passing_decoded),
    ]
    for module, path, wrap in hooks.copy():
        if wrap is _passing_decoded:
            hooks.append(
                (module, path.replace("_tensorize", "recursive_tensorize"), _passing_cells)
            )
    found = [(*_find(module, path), wrap) for module, path, wrap in hooks]
    for owner, name, wrap in found:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(wrap(original)))


def _find(module: str, path: str) -> tuple[Any, str]:
    """The module or class that holds a function of `datasets`, and the function's name."""
    *classes, name = path.split(".")
    try:
        owner = functools.reduce(getattr, classes, importlib.import_module(f"datasets.{module}"))
        getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"reelset.datasets does not work with datasets {datasets.__version__}, which has no "
            f"datasets.{module}.{path}; upgrade reelset, or install 'datasets>=4,<5.3'"
        ) from error
    return owner, name


def _writing_cells(original: Function) -> Function:
    """`map` writes back a row whose video it has read."""

    def cast(obj: Any, *arguments: Any, **options: Any) -> Any:
        for decoded, encode in DECODED.items():
            if isinstance(obj, decoded):
                has_changed = True
                return encode(obj), has_changed
        return original(obj, *arguments, **options)

    return cast


def _decoding_lists(original: Function) -> Function:
    """`datasets` decodes no list whose first item equals its pair, as a cell of sound does."""

    def holds_adapter(feature: Any) -> bool:
        if isinstance(feature, dict):
            return any(map(holds_adapter, feature.values()))
        if hasattr(feature, "feature"):
            return holds_adapter(feature.feature)
        return isinstance(feature, Adapter)

    def decode(schema: Any, obj: Any, *arguments: Any, **options: Any) -> Any:
        if obj is not None and hasattr(schema, "feature") and holds_adapter(schema):
            return [decode(schema.feature, item, *arguments, **options) for item in obj]
        return original(schema, obj, *arguments, **options)

    return decode


def _passing_decoded(original: Function) -> Function:
    """A format would turn a reader into an array."""

    def tensorize(formatter: Any, value: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(value, tuple(DECODED)):
            return value
        return original(formatter, value, *arguments, **options)

    return tensorize


def _passing_cells(original: Function) -> Function:
    """A format would make a plain dict of a cell of sound."""

    def holds_cell(value: Any) -> bool:
        if isinstance(value, _feature.AudioCell):
            return True
        return isinstance(value, dict) and any(map(holds_cell, value.values()))

    def tensorize(formatter: Any, value: Any) -> Any:
        if isinstance(value, _feature.AudioCell):
            return value
        if holds_cell(value):
            return {name: tensorize(formatter, field) for name, field in value.items()}
        return original(formatter, value)

    return tensorize


def _keeping(
    features_of: Callable[[dict[str, Any]], Iterable[Any]],
) -> Callable[[Function], Function]:
    """Wrap a step, so that its result has the adapters that `features_of` its arguments gives."""

    def wrap(original: Function) -> Function:
        signature = inspect.signature(original)

        def step(*arguments: Any, **options: Any) -> Any:
            result = original(*arguments, **options)
            parts = result.values() if isinstance(result, Mapping) else [result]
            for earlier in features_of(signature.bind_partial(*arguments, **options).arguments):
                for part in parts:
                    if earlier and isinstance(part, datasets.Dataset):
                        part.info.features.update(_restored(part.info.features, earlier))
            return result

        return step

    return wrap


def _features_of_map(arguments: dict[str, Any]) -> list[Any]:
    return [arguments.get("features") or arguments["self"].features]


def _features_of_new_column(arguments: dict[str, Any]) -> list[Any]:
    return [{arguments["name"]: arguments.get("feature")}]


def _features_of_parts(arguments: dict[str, Any]) -> list[Any]:
    return [part.features for part in arguments["dsets"]]


def _features_of_builder(arguments: dict[str, Any]) -> list[Any]:
    return [getattr(arguments["self"].config, "features", None)]


def _restored(feature: Any, earlier: Any) -> Any:
    """`feature`, with each adapter of `earlier` in the place where it has become its base."""
    if isinstance(earlier, Adapter):
        return earlier if earlier == feature else feature
    if isinstance(feature, dict) and isinstance(earlier, dict):
        return {name: _restored(field, earlier.get(name)) for name, field in feature.items()}
    if hasattr(feature, "feature") and hasattr(earlier, "feature"):
        return dataclasses.replace(feature, feature=_restored(feature.feature, earlier.feature))
    return feature
