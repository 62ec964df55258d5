"""What a loader hands out, in the forms that training code and its helpers expect.

A `Batch` is indexed by name but is no `Mapping`: its length counts clips, and a torch `DataLoader`
would rebuild a mapping as a dict. It is not frozen, since Lightning assigns to the fields of a copy
when it changes the precision.
"""

import sys
from collections.abc import Callable, ItemsView, KeysView
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ._errors import UnsupportedError
from ._output import converter, holds_numbers

__all__ = ["Batch", "StepBatch"]


class TimedClips(list[Any]):
    """A list of a batch's clips that knows their times, for `reelset.transformers.inputs`."""

    frame_indices: Any
    timestamps: Any

    @classmethod
    def of(cls, clips: Any, frame_indices: Any, timestamps: Any) -> Any:
        """`clips` with each list in it made one of these."""
        if not isinstance(clips, list):
            return clips
        timed = cls(map(cls.of, clips, frame_indices, timestamps))
        timed.frame_indices, timed.timestamps = frame_indices, timestamps
        return timed


@dataclass(kw_only=True, eq=False, repr=False)
class Batch:
    """The clips of some rows, and their other columns.

    `batch[name]` gives a field or a column, and `**batch` unpacks them all. A column that has a
    field's name, such as `mask`, goes by `"columns.mask"`.

    If the loader's `column` is a list, then `clips`, `frame_indices`, `timestamps`, `mask`, `crops`
    and `flips` are dicts with an entry for each of those columns. With a range of `frames`, they
    are lists with an item for each row. With a column of lists of videos, each such item is a list.
    """

    # Lightning and accelerate take the first tensor's length as the batch size, and `clips` may be
    # a list.
    rows: Any
    clips: Any
    """(clips, frames, height, width, channels), or a list of clips if the loader has no size."""
    frame_indices: Any
    """(clips, frames): each frame's number in its whole video."""
    timestamps: Any
    """(clips, frames): each frame's time in its whole video, in seconds."""
    mask: Any
    """(clips, frames): false where a video was too short, and its last frame is repeated."""
    crops: Any = None
    """(clips, 4): the top, left, height and width of each clip's region, in its video's pixels."""
    flips: Any = None
    """(clips,): whether each clip was mirrored."""
    audio: Any = None
    """(clips, channels, samples): the sound, padded with zeros, if the loader gives any."""
    audio_mask: Any = None
    """(clips, samples): false for the padding, and throughout for a row with no sound."""
    audio_starts: Any = None
    """(clips,): when each clip's sound begins in its whole video or file, in seconds."""
    columns: dict[str, Any]
    """Numbers, and arrays and images of one shape, are stacked. Anything else is a list."""

    # Otherwise Python would iterate by `batch[0]`, `batch[1]` and so on.
    __iter__ = None

    def __post_init__(self) -> None:
        if isinstance(self.timestamps, list):
            self.clips = TimedClips.of(self.clips, self.frame_indices, self.timestamps)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Any:
        named = self.as_dict()
        if name in named:
            return named[name]
        if name == "columns":
            return self.columns
        raise KeyError(f"the batch has no {name!r}; it has {', '.join(named)}")

    def __contains__(self, name: object) -> bool:
        return name == "columns" or name in self.as_dict()

    def __repr__(self) -> str:
        shapes = _map_arrays(self.clips, lambda array: tuple(array.shape))
        sound = "" if self.audio is None else f", audio {tuple(self.audio.shape)}"
        held = f"clips {shapes}{sound}, columns {list(self.columns)}"
        return f"<reelset.Batch of {len(self)}: {held}>"

    def keys(self) -> KeysView[str]:
        """The names in `as_dict()`."""
        return self.as_dict().keys()

    def items(self) -> ItemsView[str, Any]:
        """The names and values in `as_dict()`."""
        return self.as_dict().items()

    def as_dict(self) -> dict[str, Any]:
        """The fields and the columns side by side. Nothing is copied."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        named = {name: own[name] for name in own if name != "columns" and own[name] is not None}
        for name, values in self.columns.items():
            while name == "columns" or name in named:
                name = f"columns.{name}"
            named[name] = values
        return named

    def to(self, device: Any = None, dtype: Any = None, *, non_blocking: bool = False) -> "Batch":
        """A batch with every array on `device`, and with `clips` alone converted to `dtype`.

        NumPy's arrays become torch tensors, and JAX's go to a JAX device. Text stays as it is.
        """
        torch = sys.modules.get("torch")
        if torch and isinstance(device, torch.dtype):
            device, dtype = None, device
        moved = self._map(lambda array: _move(array, device, non_blocking))
        if dtype is not None:
            moved.clips = _map_arrays(moved.clips, lambda array: _cast(array, dtype))
        return moved

    def pin_memory(self) -> "Batch":
        """What a torch `DataLoader` calls for `pin_memory=True`."""
        return self._map(
            lambda array: array.pin_memory() if hasattr(array, "pin_memory") else array
        )

    def _map(self, change: Callable[[Any], Any]) -> "Batch":
        return Batch(**{f.name: _map_arrays(getattr(self, f.name), change) for f in fields(self)})


class StepBatch(dict[str, Any]):
    """Some steps of a robot: a dict with an entry for each column."""

    def to(self, device: Any, *, non_blocking: bool = False) -> "StepBatch":
        """A batch with every array on `device`, as `Batch.to` moves them."""
        return self._map(lambda array: _move(array, device, non_blocking))

    def _map(self, change: Callable[[Any], Any]) -> "StepBatch":
        return StepBatch(_map_arrays(self, change))


def _map_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each array in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: _map_arrays(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_arrays(item, change) for item in value]
    return change(value) if hasattr(value, "shape") else value


def _move(array: Any, device: Any, non_blocking: bool) -> Any:
    if isinstance(array, np.ndarray):
        if not holds_numbers(array):
            return array
        array = converter("torch")(array)
    torch, jax, tensorflow = (sys.modules.get(name) for name in ("torch", "jax", "tensorflow"))
    if torch and isinstance(array, torch.Tensor):
        # Apple's GPUs have no float64, which `timestamps` and `crops` hold.
        if array.dtype == torch.float64 and str(device).startswith("mps"):
            array = array.float()
        return array.to(device=device, non_blocking=non_blocking)
    if jax and isinstance(array, jax.Array):
        return jax.device_put(array, device)
    if tensorflow and isinstance(array, tensorflow.Tensor):
        raise UnsupportedError("TensorFlow moves its tensors by itself; use tf.device")
    return array


def _cast(array: Any, dtype: Any) -> Any:
    """`array` is torch's or JAX's."""
    return array.astype(dtype) if hasattr(array, "astype") else array.to(dtype)
