"""What a decoder can do to its frames: `VideoDecoder(source, transforms=[Resize((224, 224))])`.

The classes of the same names in torchcodec and in torchvision's v2 are taken too. torch does each
step on the RGB frames. Our reader could resize sooner, but torchcodec converts the colour first,
and the order shows at sharp edges.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._stand_in import RefusalError

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]

Size = tuple[int, int]
# From frames of (N, H, W, C) to others.
Step = Callable[[torch.Tensor], torch.Tensor]

# The values that torchvision's options may have.
_PLAIN_OPTIONS: dict[str, tuple[Any, ...]] = {
    "interpolation": ("bilinear",),
    "antialias": (True, None),
    "padding": (None,),
    "pad_if_needed": (False,),
}


class DecoderTransform:
    """A step that gives frames of `size`, which is `(height, width)`."""

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            raise ValueError(f"{type(self).__name__} takes a height and a width, not {size}")
        self.size = size

    def _step(self, given: Size) -> Step:
        raise NotImplementedError


class Resize(DecoderTransform):
    """Stretches frames, with an antialiased bilinear filter."""

    def _step(self, given: Size) -> Step:
        return functools.partial(_resize, size=tuple(self.size))


class CenterCrop(DecoderTransform):
    """Cuts out the middle."""

    def _step(self, given: Size) -> Step:
        top, left = (round(spare / 2) for spare in _margins(given, self.size))
        return functools.partial(_crop, top=top, left=left, size=self.size)


class RandomCrop(DecoderTransform):
    """Cuts out a part that torch's generator chooses, once for all frames of a decoder."""

    def _step(self, given: Size) -> Step:
        margins = _margins(given, self.size, ValueError)
        top, left = (int(torch.randint(spare + 1, ())) for spare in margins)
        return functools.partial(_crop, top=top, left=left, size=self.size)


def _margins(given: Size, size: Sequence[int], error: type[Exception] = RuntimeError) -> Size:
    if size[0] > given[0] or size[1] > given[1]:
        raise error(f"a crop of {tuple(size)} does not fit into frames of {given}")
    return given[0] - size[0], given[1] - size[1]


def _crop(frames: torch.Tensor, top: int, left: int, size: Sequence[int]) -> torch.Tensor:
    return frames[:, top : top + size[0], left : left + size[1]].contiguous()


def _resize(frames: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    planes = frames.permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).contiguous()


def _own_transform(transform: Any) -> DecoderTransform:
    """Ours for a transform of any of the three packages, told without importing the others."""
    name, package = type(transform).__name__, type(transform).__module__.split(".")[0]
    kind = {"Resize": Resize, "CenterCrop": CenterCrop, "RandomCrop": RandomCrop}.get(name)
    if kind is None or package not in ("reelset", "torchcodec", "torchvision"):
        raise RefusalError(f"a decoder does Resize, CenterCrop and RandomCrop, and not {name}")
    for option, plain in _PLAIN_OPTIONS.items():
        value = getattr(transform, option, plain[0])
        if getattr(value, "value", value) not in plain:
            raise RefusalError(f"a decoder does no {name} with {option}={value}")
    own = kind(transform.size or ())
    if min(own.size) < 1:
        raise RuntimeError(f"{name} cannot give frames of {tuple(own.size)}")
    return own
