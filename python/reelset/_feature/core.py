"""The base classes of features, and the conversions between them and their native types.

A feature holds nothing but a `NativeFeature`, which is the library's own type. Its constructor
declares the options as JSON, and its properties read them back from there. `to_native` accepts
every spelling of a type, and `from_native` wraps a native type in the class that fits it.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, ClassVar, TypedDict

from .._reelset import NativeFeature

Tokens = Mapping[str, str | bool | None]


class Pair(TypedDict):
    """A cell as it is stored."""

    bytes: bytes | None
    path: str | None


class Feature:
    """The type of a column. One that reelset does not know has this class, and passes through."""

    _native: NativeFeature
    # reelset's own subclasses by name, wherever in the package they are defined.
    _classes: ClassVar[dict[str, type["Feature"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("reelset._"):
            Feature._classes[cls.__name__] = cls

    def __init__(self) -> None:
        raise TypeError("a column's type is one of the subclasses, such as Video()")

    def _declare(self, name: str, options: Mapping[str, Any]) -> None:
        """Set the native type from its name and options. An option of `None` is left out."""
        given = {key: value for key, value in options.items() if value is not None}
        self._native = NativeFeature.from_json(json.dumps({**given, "_type": name}))

    @property
    def _options(self) -> dict[str, Any]:
        return {key: value for key, value in self.to_dict().items() if key != "_type"}

    @property
    def id(self) -> str | None:
        """A tag of your own, kept in the schema."""
        return self._options.get("id")

    @property
    def pa_type(self) -> Any:
        """The column's pyarrow type. Other Arrow libraries take the feature itself."""
        import pyarrow

        return pyarrow.field(self._native).type

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    def to_dict(self) -> dict[str, Any]:
        """The JSON with which `datasets` declares this type."""
        declaration: dict[str, Any] = json.loads(self._native.to_json())
        return declaration

    def cast_storage(self, storage: Any) -> Any:
        """Cast an Arrow array or chunked array to this type. Nulls stay null.

        A column of files is made from paths, binary, structs of either or both, and nested lists
        of values. pyarrow input gives pyarrow output; any other gives an object with the Arrow
        PyCapsule interface. A result of over 2 GiB is chunked.
        """
        return self._native.cast(storage)

    def embed_storage(self, storage: Any, token_per_repo_id: Tokens | None = None) -> Any:
        """Cast, then read each linked file into its cell and keep the file's name."""
        return self._native.embed(storage, _as_dict(token_per_repo_id))

    def flatten(self) -> "Feature | dict[str, Any]":
        """The feature itself, or the `bytes` and `path` fields of one that does not decode."""
        flat = self._native.flatten()
        return self if flat == self._native else from_native(flat)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Feature) or _is_datasets_feature(other):
            return self._native == to_native(other)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._native.kind)

    def __repr__(self) -> str:
        declaration = self.to_dict()
        name = declaration.pop("_type", None)
        if name == str(self._native):
            return _call(name, **declaration)
        return str(self._native)


class Value(Feature):
    """Numbers, text and the like: `Value("int64")`, `Value("timestamp[us, tz=UTC]")`."""

    def __init__(self, dtype: str, *, id: str | None = None) -> None:
        self._declare("Value", {"dtype": dtype, "id": id})

    @property
    def dtype(self) -> str:
        """The type's name."""
        return str(self._options["dtype"])

    def __repr__(self) -> str:
        options = self._options
        return _call("Value", options.pop("dtype"), **options)


class List(Feature):
    """Several items of one type: `List(Video())`. `length` fixes how many."""

    def __init__(self, feature: Any, *, length: int = -1, id: str | None = None) -> None:
        item = json.loads(to_native(feature).to_json())
        self._declare("List", {"feature": item, "length": length, "id": id})

    @property
    def feature(self) -> "Feature | dict[str, Any]":
        """The type of the items."""
        return from_native(self._native.parts()[0][1])

    @property
    def length(self) -> int:
        """The number of items in each row, or -1 if that is free."""
        return int(self._options.get("length", -1))

    def __repr__(self) -> str:
        options = self.to_dict()
        del options["feature"]
        return _call(options.pop("_type"), self.feature, **options)


class FileFeature(Feature):
    """A column whose cells are files, stored as `struct<bytes: binary, path: string>`."""

    def __init__(self, name: str, options: Mapping[str, Any], /) -> None:
        self._declare(name, options)

    @property
    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = json.loads(self._native.file_options()[1])
        return options

    @property
    def decode(self) -> bool:
        """Whether rows hold decoded values rather than `{bytes, path}` pairs."""
        return self._native.flatten() == self._native

    def encode_example(self, value: Any) -> Pair:
        """Make a cell from a path or URL, bytes, a file object, a pair, or a value to encode.

        A pair with bytes keeps them, unless its path is absolute and that file holds the same
        bytes; then the path alone is kept.
        """
        pair: Pair = self._native.encode(value)
        return pair

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> Any:
        """Open a pair or a path. A pair's bytes win over its path."""
        return self._native.decode(value, _as_dict(token_per_repo_id))

    def __repr__(self) -> str:
        return _call(self._native.file_options()[0], **self._options)


def to_native(feature: Any) -> NativeFeature:
    """The native type for any spelling of one, as `Features` lists them."""
    if isinstance(feature, NativeFeature):
        return feature
    if isinstance(feature, Feature):
        return feature._native
    if isinstance(feature, Mapping):
        fields = [(name, to_native(field)) for name, field in feature.items()]
        return NativeFeature.from_fields(fields)
    if isinstance(feature, list | tuple) and len(feature) == 1:
        return List(feature[0])._native
    if isinstance(feature, str):
        return _from_name(feature)._native
    if _is_datasets_feature(feature):
        return NativeFeature.from_json(json.dumps(_datasets_json(feature), default=str))
    if isinstance(feature, type):
        raise TypeError(f"{feature.__name__} is a class; a column's type is such as Video()")
    if hasattr(feature, "__arrow_c_schema__"):
        return NativeFeature.from_arrow_type(feature)
    raise TypeError(f"{feature!r} is not the type of a column, such as Video() or 'int64'")


def from_native(native: NativeFeature) -> Feature | dict[str, Any]:
    """A feature of the fitting class, or a dict for a struct."""
    if native.kind == "Struct":
        return {name: from_native(field) for name, field in native.parts()}
    feature = object.__new__(_class_of(native))
    feature._native = native
    return feature


def _from_name(name: str) -> Feature:
    """A feature with its defaults, such as `"video"` or `"json"`, or else a `Value`."""
    feature_class = Feature._classes.get(name.capitalize(), Feature)
    if FileFeature in feature_class.__bases__ or name == "json":
        return feature_class()
    return Value(name)


def _class_of(native: NativeFeature) -> type[Feature]:
    """The most specific of our classes that can wrap a native type."""
    feature_class = Feature._classes.get(native.kind, Feature)
    if feature_class is FileFeature:
        name, _ = native.file_options()
        named_class = Feature._classes.get(name, FileFeature)
        if issubclass(named_class, FileFeature):
            return named_class
    return feature_class


def _is_datasets_feature(feature: Any) -> bool:
    """Whether this is a feature of `datasets`, told without importing that package."""
    is_instance = dataclasses.is_dataclass(feature) and not isinstance(feature, type)
    return is_instance and hasattr(feature, "_type")


def _datasets_json(feature: Any) -> dict[str, Any]:
    """The JSON of a feature of `datasets`, which leaves out defaults."""
    declaration = {}
    for field in dataclasses.fields(feature):
        value = getattr(feature, field.name)
        if field.name == "feature":
            declaration["feature"] = json.loads(to_native(value).to_json())
        elif not field.init or value != field.default:
            declaration[field.name] = value
    return declaration


def _as_dict(tokens: Tokens | None) -> dict[str, str | bool | None] | None:
    return None if tokens is None else dict(tokens)


def _call(name: str, /, *arguments: Any, **options: Any) -> str:
    """The text of a call, for a `repr`."""
    named = (f"{key}={value!r}" for key, value in options.items())
    return f"{name}({', '.join([*map(repr, arguments), *named])})"
