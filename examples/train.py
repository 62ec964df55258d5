"""Trains a tiny torch model to tell which way a pattern moves, on clips that it generates."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import reelset
import torch

DIRECTIONS = {"right": (0, 1), "left": (0, -1), "down": (1, 0), "up": (-1, 0)}
MIRRORED = torch.tensor([1, 0, 2, 3])  # A flip swaps right and left.
SIDE = 64


def generate(count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for row in range(count):
        label, step = list(DIRECTIONS.items())[row % len(DIRECTIONS)]
        frames = np.empty((24, SIDE, SIDE, 3), np.uint8)
        frames[0] = random.integers(0, 256, (8, 8, 1)).repeat(SIDE // 8, 0).repeat(SIDE // 8, 1)
        for time in range(1, len(frames)):
            frames[time] = np.roll(frames[time - 1], step, (0, 1))
        yield {"video": frames, "label": label}


def train(folder: str) -> None:
    features = {"video": reelset.Video(), "label": reelset.ClassLabel(names=list(DIRECTIONS))}
    reelset.write(folder, generate(48), features=features)
    loader = reelset.ClipLoader(
        reelset.open(folder),
        frames=4,
        stride=4,
        size=16,
        crop=reelset.RandomResizedCrop(scale=(0.5, 1.0)),
        flip=0.5,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        layout="NCTHW",
        output="torch",
    )

    torch.set_num_threads(1)  # The model is too small to share out.
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv3d(3, 16, 3),
        torch.nn.ReLU(),
        torch.nn.AdaptiveAvgPool3d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, len(DIRECTIONS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(12):
        loader.set_epoch(epoch)
        losses = []
        for batch in loader:
            labels = torch.where(batch.flips, MIRRORED[batch["label"]], batch["label"])
            loss = torch.nn.functional.cross_entropy(model(batch.clips), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(scratch)
