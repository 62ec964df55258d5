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
    def _ours(self) -> _feature.Video:
        return _our_video(self.decode, self.stream_index)

    def encode_example(self, value: Any) -> _feature.Pair:
        """Make a cell from a path, bytes, a pair, a reader of ours or of torchcodec, or frames."""
        return self._ours.encode_example(getattr(value, "_hf_encoded", value))

    def decode_example(self, value: Any, token_per_repo_id: Any = None) -> Any:
        """Open a pair or a path. As in `datasets`, what is decoded already is given back."""
        if not isinstance(value, dict | str):
            return value
        return self._ours.decode_example(value, token_per_repo_id)

    def cast_storage(self, storage: Any) -> Any:
        """Cast paths, binary, structs of either or both, and nested lists of pixels."""
        return self._ours.cast_storage(storage)

    def __eq__(self, other: object) -> bool:
        # Equal to its base, so that such a dataset still concatenates with a plain one.
        if not isinstance(other, datasets.Video):
            return NotImplemented
        return bool(datasets.utils.py_utils.asdict(self) == datasets.utils.py_utils.asdict(other))


@functools.cache
def _our_video(decode: bool, stream_index: int | None) -> _feature.Video:
    return _feature.Video(decode=decode, stream_index=stream_index)


def _divert_readers(owner: Any, name: str, position: int, handle: Callable[[Any], Any]) -> None:
    """Make a function of `datasets` give `handle(reader)` for our readers, and change no more."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def diverted(*arguments: Any, **options: Any) -> Any:
        value = arguments[position] if position < len(arguments) else None
        return handle(value) if isinstance(value, VideoReader) else original(*arguments, **options)

    setattr(owner, name, diverted)


# `datasets` knows decoded objects by a fixed list of classes. Without these hooks `map` could not
# write back a row whose video it has read, and a format would turn the reader into an array.
_divert_readers(
    datasets.features.features,
    "_cast_to_python_objects",
    0,
    lambda reader: (Video().encode_example(reader), True),
)
for _module, _name in [("np", "Numpy"), ("torch", "Torch"), ("tf", "TF"), ("jax", "Jax")]:
    _formatters = importlib.import_module(f"datasets.formatting.{_module}_formatter")
    _divert_readers(getattr(_formatters, f"{_name}Formatter"), "_tensorize", 1, lambda same: same)
