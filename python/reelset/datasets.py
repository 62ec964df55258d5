"""Our reader inside a Hugging Face `datasets` pipeline.

    from reelset.datasets import Video

    dataset = dataset.cast_column("video", Video())

What such a dataset saves is a plain `Video` column, which opens without reelset.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import datasets

from . import _feature
from ._video import VideoReader

__all__ = ["Video"]


class Video(datasets.Video):  # type: ignore[misc]
    """`datasets.Video`, with cells that decode to `reelset.VideoReader`.

    `decode`, `id` and `stream_index` are honoured; the options for torchcodec are only kept.
    Frames can be encoded, and a pair keeps its bytes unless its path holds the same ones.
    """

    @property
    def _reelset_feature(self) -> _feature.Video:
        return _video_feature(self.decode, self.stream_index)

    def encode_example(self, value: Any) -> _feature.Pair:
        """Make a cell from a path, bytes, a pair, a reader of ours or of torchcodec, or frames."""
        return self._reelset_feature.encode_example(getattr(value, "_hf_encoded", value))

    def decode_example(self, value: Any, token_per_repo_id: Any = None) -> Any:
        """Open a pair or a path. As in `datasets`, what is decoded already is given back."""
        if not isinstance(value, dict | str):
            return value
        return self._reelset_feature.decode_example(value, token_per_repo_id)

    def cast_storage(self, storage: Any) -> Any:
        """Cast paths, binary, structs of either or both, and nested lists of pixels."""
        return self._reelset_feature.cast_storage(storage)

    def __eq__(self, other: object) -> bool:
        # Equal to its base, so that such a dataset still concatenates with a plain one.
        if not isinstance(other, datasets.Video):
            return NotImplemented
        return bool(datasets.utils.py_utils.asdict(self) == datasets.utils.py_utils.asdict(other))


@functools.cache
def _video_feature(decode: bool, stream_index: int | None) -> _feature.Video:
    return _feature.Video(decode=decode, stream_index=stream_index)


def _divert_readers(owner: Any, name: str, position: int, handle: Callable[[Any], Any]) -> None:
    """Patch the function `owner.name` to give `handle(reader)` for our readers.

    `position` is the index of the argument that may be a reader. Other calls are not changed.
    """
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def diverted(*arguments: Any, **options: Any) -> Any:
        if position < len(arguments) and isinstance(arguments[position], VideoReader):
            return handle(arguments[position])
        return original(*arguments, **options)

    setattr(owner, name, diverted)


def _install_hooks() -> None:
    """Teach `datasets` our readers, since it knows decoded objects by a fixed list of classes."""
    # `map` writes back a row whose video it has read. `True` says that the value has changed.
    _divert_readers(
        datasets.features.features,
        "_cast_to_python_objects",
        position=0,
        handle=lambda reader: (Video().encode_example(reader), True),
    )
    # A format would otherwise turn the reader into an array.
    for module, name in [("np", "Numpy"), ("torch", "Torch"), ("tf", "TF"), ("jax", "Jax")]:
        formatters = importlib.import_module(f"datasets.formatting.{module}_formatter")
        formatter = getattr(formatters, f"{name}Formatter")
        _divert_readers(formatter, "_tensorize", position=1, handle=lambda reader: reader)


_install_hooks()
