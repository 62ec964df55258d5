"""Trains a tiny torch model to tell which way a square moves, on clips that it generates."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import reelset
import torch

DIRECTIONS = {"right": (0, 1), "left": (0, -1), "down": (1, 0), "up": (-1, 0)}
SIDE = 64


def generate(count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for row in range(count):
        label, step = list(DIRECTIONS.items())[row % len(DIRECTIONS)]
        frames = np.zeros((24, SIDE, SIDE, 3), np.uint8)
        frames[0, :20, :20] = random.integers(128, 256, 3)
        frames[0] = np.roll(frames[0], random.integers(0, SIDE, 2), (0, 1))
        for time in range(1, len(frames)):
            frames[time] = np.roll(frames[time - 1], step, (0, 1))
        yield {"video": frames, "label": label}


def train(folder: str) -> None:
    features = {"video": reelset.Video(), "label": reelset.ClassLabel(names=list(DIRECTIONS))}
    reelset.write(folder, generate(48), features=features)
    loader = reelset.ClipLoader(
        reelset.open(folder), frames=4, stride=4, size=16, channels_first=True, output="torch"
    )

    torch.set_num_threads(1)  # The model is too small to share out.
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv3d(3, 16, 3),
        torch.nn.ReLU(),
        torch.nn.AdaptiveMaxPool3d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, len(DIRECTIONS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(12):
        loader.set_epoch(epoch)
        losses = []
        for batch in loader:
            clips = batch.clips.transpose(1, 2) / 255
            loss = torch.nn.functional.cross_entropy(model(clips), batch.columns["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(scratch)
