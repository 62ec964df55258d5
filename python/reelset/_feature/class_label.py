"""`ClassLabel`: a number that stands for a name."""

import operator
from collections.abc import Iterable
from typing import Any, overload

from .._errors import InvalidError
from .core import Feature, _call


class ClassLabel(Feature):
    """A class out of a list of names, stored as its index. `-1` means "no label"."""

    def __init__(
        self,
        names: Iterable[str] | None = None,
        *,
        num_classes: int | None = None,
        id: str | None = None,
    ) -> None:
        listed = None
        if names is not None and not isinstance(names, str):
            listed = [str(name) for name in names]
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
        if isinstance(names, str):
            return self._native.class_index(names)
        return [self._native.class_index(name) for name in names]

    @overload
    def int2str(self, indices: int) -> str: ...
    @overload
    def int2str(self, indices: Iterable[int]) -> list[str]: ...
    def int2str(self, indices: Any) -> str | list[str]:
        """The name of an index, or of each of several."""
        # An array with no axes claims to be iterable, but is one index.
        if isinstance(indices, Iterable) and getattr(indices, "ndim", None) != 0:
            return [self._native.class_name(index) for index in indices]
        return self._native.class_name(operator.index(indices))

    def encode_example(self, value: int | str) -> int:
        """The index for a name or an index."""
        return self.str2int(value) if isinstance(value, str) else self._native.check_class(value)

    def __repr__(self) -> str:
        return _call("ClassLabel", **self._options)
