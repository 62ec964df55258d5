"""Trains a tiny policy on LeRobot datasets: `python train_steps.py DATASET [DATASET ...]`.

A dataset is a folder or an `hf://datasets/...` URL, of any version. The policy sees the last two
frames of one camera and the robot's state, and predicts the next eight actions.
"""

import sys

import reelset
import torch

STATE, ACTION, HORIZON, STEPS = "observation.state", "action", 8, 60


def train(sources: list[str]) -> None:
    datasets = [reelset.open(source) for source in sources]
    first = datasets[0]
    camera = first.cameras[0]
    loader = reelset.StepLoader(
        datasets,
        offsets={camera: [-1 / first.fps, 0], ACTION: [at / first.fps for at in range(HORIZON)]},
        columns=[STATE],
        size=32,
        crop="pad",
        dtype="float32",
        channels_first=True,
        output="torch",
        shuffle="episodes",
    )
    stats = first.stats

    def normalised(batch: reelset.StepBatch, name: str) -> torch.Tensor:
        mean, std = (torch.tensor(stats[name][measure]).float() for measure in ("mean", "std"))
        return (batch[name].float() - mean) / (std + 1e-6)

    torch.set_num_threads(1)  # The model is too small to share out.
    torch.manual_seed(0)
    states, actions = (len(stats[name]["mean"]) for name in (STATE, ACTION))
    eyes = torch.nn.Sequential(torch.nn.Conv2d(6, 4, 8, 8), torch.nn.ReLU(), torch.nn.Flatten())
    head = torch.nn.Linear(64 + states, HORIZON * actions)
    optimizer = torch.optim.Adam([*eyes.parameters(), *head.parameters()], lr=0.01)
    step = 0
    while True:
        for batch in loader:
            seen = torch.cat([eyes(batch[camera].flatten(1, 2)), normalised(batch, STATE)], dim=1)
            errors = head(seen).view(-1, HORIZON, actions) - normalised(batch, ACTION)
            loss = errors[~batch[f"{ACTION}_is_pad"]].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            print(f"step {step}: loss {loss.item():.3f}")
            if step == STEPS:
                return
        loader.set_epoch(loader.epoch + 1)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    train(sys.argv[1:])
