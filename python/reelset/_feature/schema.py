"""`Features`: a dataset's columns and their types.

It is a plain dict, which users may change. So it keeps no native type, and makes one from its
present items whenever it needs one.
"""

import json
from collections.abc import Mapping
from typing import Any

from .._reelset import NativeFeature
from .core import from_native, to_native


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
