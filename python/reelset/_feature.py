"""Column types and the schema, spelled as in Hugging Face `datasets`."""

import dataclasses
import json
import operator
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, overload

from numpy.typing import NDArray

from ._errors import InvalidError
from ._reelset import NativeFeature

if TYPE_CHECKING:
    from ._video import VideoReader

__all__ = [
    "ClassLabel",
    "Feature",
    "Features",
    "FileFeature",
    "Image",
    "List",
    "Pair",
    "Value",
    "Video",
]

Tokens = Mapping[str, str | bool | None]


class Pair(TypedDict):
    """A cell as it is stored."""

    bytes: bytes | None
    path: str | None


class Feature:
    """The type of a column. One that reelset does not know has this class, and passes through."""

    _native: NativeFeature
    _classes: ClassVar[dict[str, type["Feature"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("reelset._"):
            Feature._classes[cls.__name__] = cls

    def __init__(self) -> None:
        raise TypeError("a column's type is one of the subclasses, such as Video()")

    def _declare(self, name: str, options: Mapping[str, Any]) -> None:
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
        if isinstance(other, Feature) or _is_of_datasets(other):
            return self._native == to_native(other)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._native.kind)

    def __repr__(self) -> str:
        declaration = self.to_dict()
        name = declaration.pop("_type", None)
        return _call(name, **declaration) if name == str(self._native) else str(self._native)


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


class ClassLabel(Feature):
    """A class out of a list of names, stored as its index. `-1` means "no label"."""

    def __init__(
        self,
        names: Iterable[str] | None = None,
        *,
        num_classes: int | None = None,
        id: str | None = None,
    ) -> None:
        listed = None if names is None or isinstance(names, str) else [*map(str, names)]
        if listed is None and num_classes is None:
            raise InvalidError("a ClassLabel needs a list of names, or num_classes")
        if listed is not None and num_classes not in (None, len(listed)):
            raise InvalidError(f"there are {len(listed)} names for {num_classes} classes")
        self._declare("ClassLabel", {"names": listed, "num_classes": num_classes, "id": id})

    @property
    def names(self) -> list[str]:
        """The names, in the order of their indices."""
        return list(self._options["names"])

    @property
    def num_classes(self) -> int:
        """How many classes there are."""
        return len(self.names)

    @overload
    def str2int(self, names: str) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def str2int(self, names: Iterable[str]) -> list[int]: ...
    def str2int(self, names: str | Iterable[str]) -> int | list[int]:
        """The index of a name, or of each of several."""
        index = self._native.class_index
        return index(names) if isinstance(names, str) else [*map(index, names)]

    @overload
    def int2str(self, indices: int) -> str: ...
    @overload
    def int2str(self, indices: Iterable[int]) -> list[str]: ...
    def int2str(self, indices: Any) -> str | list[str]:
        """The name of an index, or of each of several."""
        if isinstance(indices, Iterable) and getattr(indices, "ndim", None) != 0:
            return [*map(self._native.class_name, indices)]
        return self._native.class_name(operator.index(indices))

    def encode_example(self, value: int | str) -> int:
        """The index for a name or an index."""
        return self.str2int(value) if isinstance(value, str) else self._native.check_class(value)

    def __repr__(self) -> str:
        return _call("ClassLabel", **self._options)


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


class Video(FileFeature):
    """A column of videos. A cell decodes to a `VideoReader`.

    Besides files, it encodes an open reader, which is not re-encoded, and frames: an array
    (time, height, width, 3 or 1), nested lists or a list of images.

    Args:
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
        stream_index: The stream to decode, counted among all the streams of a file.
        frame_rate, codec, quality, key_frame_interval, lossless: How frames are encoded, as in
            `VideoWriter`.
    """

    def __init__(
        self,
        *,
        decode: bool = True,
        id: str | None = None,
        stream_index: int | None = None,
        frame_rate: float | None = None,
        codec: str | None = None,
        quality: int | None = None,
        key_frame_interval: int | None = None,
        lossless: bool = False,
    ) -> None:
        given = {
            "frame_rate": frame_rate,
            "codec": codec,
            "quality": quality,
            "key_frame_interval": key_frame_interval,
            "lossless": lossless or None,
        }
        encoding = {name: value for name, value in given.items() if value is not None}
        options = {"decode": decode, "id": id, "stream_index": stream_index}
        super().__init__("Video", {**options, "encoding": encoding or None})

    @property
    def stream_index(self) -> int | None:
        """The stream to decode; `None` for the best one."""
        return self._options.get("stream_index")

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> "VideoReader":
        """Open a pair or a path. A pair's bytes win over its path."""
        reader: VideoReader = super().decode_example(value, token_per_repo_id)
        return reader

    def __repr__(self) -> str:
        options = self._options
        encoding = options.pop("encoding", {})
        return _call("Video", **{**options, **encoding})


class Image(FileFeature):
    """A column of PNG, JPEG, WebP, GIF, TIFF or BMP files, of 8 or 16 bits.

    A cell decodes to an upright array: (height, width) for grey, else (height, width, channels).
    Arrays encode to PNG, and Pillow images keep their mode.

    Args:
        decode: `False` makes rows hold `{bytes, path}` pairs.
        id: A tag of your own, kept in the schema.
        mode: `"L"`, `"LA"`, `"RGB"`, `"RGBA"` or `"I;16"` to convert as Pillow does, or `"P"` for
            the indices of a PNG with a palette, which is how masks are often stored.
    """

    def __init__(
        self, *, decode: bool = True, id: str | None = None, mode: str | None = None
    ) -> None:
        super().__init__("Image", {"decode": decode, "id": id, "mode": mode})

    @property
    def mode(self) -> str | None:
        """The mode that cells decode to; `None` for each file's own."""
        return self._options.get("mode")

    def decode_example(self, value: Any, token_per_repo_id: Tokens | None = None) -> NDArray[Any]:
        """Decode a pair or a path. A pair's bytes win over its path."""
        pixels: NDArray[Any] = super().decode_example(value, token_per_repo_id)
        return pixels


class Features(dict[str, Any]):
    """A schema: column names and their types, in order.

    A type is a feature of reelset or of `datasets`, an Arrow type, a name such as `"int64"` or
    `"video"`, a dict for a struct, or `[type]` for a list. An Arrow schema may stand for it all.
    """

    def __init__(self, columns: Any = (), /, **more: Any) -> None:
        if not isinstance(columns, Mapping) and hasattr(columns, "__arrow_c_schema__"):
            columns = from_native(NativeFeature.from_arrow_schema(columns))
        named = dict(columns, **more).items()
        super().__init__((name, from_native(to_native(feature))) for name, feature in named)

    @property
    def _native(self) -> NativeFeature:
        return to_native(self)

    @classmethod
    def from_arrow_schema(cls, schema: Any) -> "Features":
        """The features in a schema's metadata. A column with none is described by its type."""
        return cls(schema)

    @classmethod
    def from_dict(cls, declaration: Mapping[str, Any]) -> "Features":
        """Read the JSON of `datasets`, old spellings too."""
        named = declaration.items()
        return cls({name: NativeFeature.from_json(json.dumps(one)) for name, one in named})

    @classmethod
    def from_yaml(cls, text: str) -> "Features":
        """Read the list that a dataset card keeps under `dataset_info.features`."""
        return cls(from_native(NativeFeature.from_yaml(text)))

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `datasets`, which `datasets.Features.from_dict` reads."""
        declaration: dict[str, Any] = json.loads(self._native.to_json())
        return declaration

    def to_yaml(self) -> str:
        """The list that a dataset card keeps under `dataset_info.features`."""
        return self._native.to_yaml()

    @property
    def arrow_schema(self) -> Any:
        """The pyarrow schema, with the features in its metadata."""
        import pyarrow

        return pyarrow.schema(self._native)

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    def flatten(self) -> "Features":
        """Structs, and features that do not decode, as one column a field: `video.bytes`."""
        return Features(from_native(self._native.flatten()))

    def copy(self) -> "Features":
        """Features that can be changed without changing these."""
        return Features(self)


def to_native(feature: Any) -> NativeFeature:
    """Any spelling of a type."""
    if isinstance(feature, NativeFeature):
        return feature
    if isinstance(feature, Feature):
        return feature._native
    if isinstance(feature, Mapping):
        return NativeFeature.from_fields([(name, to_native(f)) for name, f in feature.items()])
    if isinstance(feature, list | tuple) and len(feature) == 1:
        return List(feature[0])._native
    if isinstance(feature, str):
        named = Feature._classes.get(feature.capitalize(), Feature)
        return (named() if FileFeature in named.__bases__ else Value(feature))._native
    if _is_of_datasets(feature):
        return NativeFeature.from_json(json.dumps(_declaration(feature), default=str))
    if isinstance(feature, type):
        raise TypeError(f"{feature.__name__} is a class; a column's type is such as Video()")
    if hasattr(feature, "__arrow_c_schema__"):
        return NativeFeature.from_arrow_type(feature)
    raise TypeError(f"{feature!r} is not the type of a column, such as Video() or 'int64'")


def from_native(native: NativeFeature) -> Feature | dict[str, Any]:
    """A feature of the fitting class, or a dict for a struct."""
    if native.kind == "Struct":
        return {name: from_native(field) for name, field in native.parts()}
    kind = Feature._classes.get(native.kind, Feature)
    if kind is FileFeature:
        named = Feature._classes.get(native.file_options()[0], kind)
        kind = named if issubclass(named, FileFeature) else kind
    feature = object.__new__(kind)
    feature._native = native
    return feature


def _is_of_datasets(feature: Any) -> bool:
    is_instance = dataclasses.is_dataclass(feature) and not isinstance(feature, type)
    return is_instance and hasattr(feature, "_type")


def _declaration(feature: Any) -> dict[str, Any]:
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
    named = (f"{key}={value!r}" for key, value in options.items())
    return f"{name}({', '.join([*map(repr, arguments), *named])})"
