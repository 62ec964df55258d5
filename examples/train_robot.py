"""Trains a tiny policy on a LeRobot dataset: `python train_robot.py REPO_ID [ROOT]`.

To run on lerobot's own classes instead, only the import of `LeRobotDataset` has to change.
"""

import sys

import torch
from reelset.lerobot import LeRobotDataset, LeRobotDatasetMetadata

HORIZON = 8
UPDATES = 40


def train(repo_id: str, root: str | None = None) -> None:
    meta = LeRobotDatasetMetadata(repo_id, root)
    camera, (joints,) = meta.camera_keys[0], meta.shapes["action"]
    stats = (meta.stats or {})["action"]
    mean, std = (torch.tensor(stats[name], dtype=torch.float32) for name in ("mean", "std"))
    offsets = {"action": [step / meta.fps for step in range(HORIZON)]}
    dataset = LeRobotDataset(repo_id, root, delta_timestamps=offsets)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=8 * UPDATES)

    torch.manual_seed(0)
    policy = torch.nn.Sequential(
        torch.nn.AdaptiveAvgPool2d(16),
        torch.nn.Flatten(),
        torch.nn.Linear(3 * 16 * 16, HORIZON * joints),
        torch.nn.Unflatten(1, (HORIZON, joints)),
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-3)
    for batch in torch.utils.data.DataLoader(dataset, batch_size=8, sampler=sampler):
        errors = policy(batch[camera] - 0.5) - (batch["action"] - mean) / (std + 1e-8)
        # Padding repeats the episode's last action, which is nothing to learn.
        loss = errors[~batch["action_is_pad"]].abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"{loss.item():.4f}")


if __name__ == "__main__":
    train(*sys.argv[1:])
