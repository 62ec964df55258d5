"""Two ranks under accelerate and under Lightning, and torchdata's loader.

scripts/test-release installs those packages and runs this. Run as a program, this file is one rank.
The ranks meet through a file, since torch's own meeting point would listen on every interface.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import reelset
import torch
from support import make_video
from torch.utils.data import DataLoader

ROWS, RANKS, EPOCHS, BATCH = 16, 2, 3, 2
STEPS = ROWS // RANKS // BATCH


def new_loader(folder, **options):
    recipe = {"frames": 2, "size": 16, "crop": reelset.RandomResizedCrop(), "flip": 0.5}
    recipe |= {"mean": 0.5, "std": 0.25, "layout": "NCTHW", "batch_size": BATCH, "threads": 1}
    return reelset.ClipLoader(reelset.open(folder / "data"), output="torch", **recipe | options)


def new_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 2 * 16 * 16, 2))


def step(epoch, batch):
    """What identifies a batch: the epoch, the rows and their random crops."""
    return [epoch, batch["rows"].tolist(), batch["crops"].tolist()]


def expected(folder, **options):
    """The steps of a plain loop."""
    loader, steps = new_loader(folder, **options), []
    for epoch in range(EPOCHS):
        loader.set_epoch(epoch)
        steps += [step(epoch, batch) for batch in loader]
    return steps


def checksum(model):
    return [parameter.double().abs().sum().item() for parameter in model.parameters()]


def under_accelerate(folder):
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader
    from accelerate.utils import send_to_device

    def train(resume):
        accelerator = Accelerator(cpu=True)
        place = {"rank": accelerator.process_index, "world_size": accelerator.num_processes}
        loader, model = new_loader(folder, **place), new_model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        accelerator.register_for_checkpointing(loader)
        if resume:
            accelerator.load_state(folder / "accelerate")
        steps = []
        for epoch in range(loader.epoch, EPOCHS):
            loader.set_epoch(epoch)
            for batch in loader:
                batch = batch.to(accelerator.device)
                loss = torch.nn.functional.cross_entropy(model(batch.clips), batch["label"])
                optimizer.zero_grad()
                accelerator.backward(loss)
                optimizer.step()
                steps.append(step(epoch, batch))
                if not resume and len(steps) == STEPS + 1:
                    accelerator.save_state(folder / "accelerate")
        assert send_to_device(batch, "meta").clips.is_meta
        return {"steps": steps, "weights": checksum(model)}

    found = {"whole": train(resume=False), "resumed": train(resume=True)}

    accelerator = Accelerator(cpu=True)
    as_dicts = {"batch_size": None, "collate_fn": reelset.Batch.as_dict}
    prepared = accelerator.prepare(DataLoader(new_loader(folder), **as_dicts))
    found["dispatched"] = [step(epoch, batch) for epoch in range(EPOCHS) for batch in prepared]

    place = {"rank": accelerator.process_index, "world_size": RANKS}
    for prepared in (
        accelerator.prepare(DataLoader(new_loader(folder, **place), **as_dicts)),
        prepare_data_loader(DataLoader(new_loader(folder, **place), collate_fn=min)),
    ):
        with pytest.raises(reelset.InvalidError, match="needs no `prepare`"):
            next(iter(prepared))
    return found


def fit(folder, *callbacks, ranks=RANKS, resume=None, sets_epoch=False, **options):
    """Trains with Lightning, from the checkpoint that `resume` names or from the start."""
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.steps = new_model(), []

        def train_dataloader(self):
            return new_loader(folder, rank=self.global_rank, world_size=self.trainer.world_size)

        def val_dataloader(self):
            return new_loader(folder, shuffle=False, batch_size=ROWS)

        def validation_step(self, batch):
            assert batch.rows.tolist() == list(range(ROWS))

        def on_train_epoch_start(self):
            if sets_epoch:
                self.trainer.train_dataloader.set_epoch(self.current_epoch)

        def training_step(self, batch):
            assert type(batch) is reelset.Batch and batch.clips.dtype == self.dtype
            self.steps.append(step(self.current_epoch, batch))
            loss = torch.nn.functional.cross_entropy(self.model(batch.clips), batch["label"])
            self.log("loss", loss, on_epoch=True, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    module = Module()
    options |= {"accelerator": "cpu", "devices": ranks, "strategy": "ddp" if ranks > 1 else "auto"}
    options |= {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options |= {"enable_checkpointing": bool(callbacks), "callbacks": list(callbacks)}
    trainer = lightning.Trainer(max_epochs=EPOCHS, default_root_dir=folder, **options)
    trainer.fit(module, ckpt_path=resume and folder / "lightning" / f"{resume}.ckpt")
    return {"steps": module.steps, "weights": checksum(module)}


def under_lightning(folder):
    from lightning.pytorch.callbacks import ModelCheckpoint

    saved = {"dirpath": folder / "lightning", "save_top_k": -1}
    each_step = ModelCheckpoint(filename="{step}", every_n_train_steps=1, **saved)
    each_epoch = ModelCheckpoint(filename="{epoch}", **saved)
    found = {"whole": fit(folder, each_step, each_epoch, sets_epoch=True)}
    found["float64"] = fit(folder, precision="64-true")
    for name in ("step=1", f"step={STEPS}", f"step={STEPS + 2}", "epoch=0"):
        found[name] = fit(folder, resume=name)
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    video = make_video(folder / "video.mp4", 6)
    rows = [{"video": video, "label": row % 2} for row in range(ROWS)]
    reelset.write(folder / "data", rows, features={"video": reelset.Video()})
    return folder


def run_ranks(trainer, folder):
    """What each rank found."""
    shared = {"WORLD_SIZE": RANKS, "LOCAL_WORLD_SIZE": RANKS, "OMP_NUM_THREADS": 1}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 9, "GLOO_SOCKET_IFNAME": "lo"}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(RANKS):
            own = shared | {"RANK": rank, "LOCAL_RANK": rank}
            environment = os.environ | {name: str(value) for name, value in own.items()}
            command = [sys.executable, __file__, trainer, folder]
            ranks.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(ranks[-1].kill)
        assert [process.wait(timeout=500) for process in ranks] == [0] * RANKS
    return [json.loads((folder / f"{trainer}-{rank}.json").read_text()) for rank in range(RANKS)]


def check_epochs(steps_of_ranks):
    """Each epoch has each row once, in an order of its own."""
    orders = set()
    for epoch in range(EPOCHS):
        steps = [one for steps in steps_of_ranks for one in steps if one[0] == epoch]
        rows = [row for _, rows, _ in steps for row in rows]
        assert sorted(rows) == list(range(ROWS))
        orders.add(tuple(rows))
    assert len(orders) == EPOCHS


def test_two_ranks_under_accelerate(folder):
    ranks = run_ranks("accelerate", folder)
    check_epochs([found["whole"]["steps"] for found in ranks])
    check_epochs([found["dispatched"] for found in ranks])
    for rank, found in enumerate(ranks):
        steps = expected(folder, rank=rank, world_size=RANKS)
        weights = ranks[0]["whole"]["weights"]
        assert found["whole"] == {"steps": steps, "weights": weights}
        assert found["resumed"] == {"steps": steps[STEPS + 1 :], "weights": weights}


def test_two_ranks_under_lightning(folder):
    ranks = run_ranks("lightning", folder)
    check_epochs([found["whole"]["steps"] for found in ranks])
    done = {"whole": 0, "step=1": 1, f"step={STEPS}": STEPS, f"step={STEPS + 2}": STEPS + 2}
    done["epoch=0"] = STEPS
    for rank, found in enumerate(ranks):
        steps = expected(folder, rank=rank, world_size=RANKS)
        weights = ranks[0]["whole"]["weights"]
        assert found["float64"]["steps"] == steps
        for name, count in done.items():
            assert found[name] == {"steps": steps[count:], "weights": weights}, name

    before = [found["whole"]["steps"][: STEPS + 2] for found in ranks]
    check_epochs([*before, fit(folder, ranks=1, resume=f"step={STEPS + 2}")["steps"]])


@pytest.mark.filterwarnings("ignore:Trying to infer the `batch_size`")
def test_lightnings_helpers_take_a_batch(folder):
    from lightning.pytorch.utilities import move_data_to_device
    from lightning.pytorch.utilities.data import extract_batch_size
    from lightning_utilities import apply_to_collection

    batch = next(iter(new_loader(folder, size=None, crop=None, batch_size=5)))
    assert extract_batch_size(batch) == 5
    assert move_data_to_device({"main": batch}, "meta")["main"].clips[0].is_meta
    doubled = apply_to_collection(batch, torch.Tensor, lambda tensor: tensor * 2)
    assert type(doubled) is reelset.Batch and torch.equal(doubled.rows, batch.rows * 2)


@pytest.mark.filterwarnings("error:this state lacks")
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("done", [STEPS + 1, 2 * STEPS])
def test_a_stateful_data_loader_resumes_every_rank(folder, workers, persistent, done):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def train(rank, state=None):
        loader = new_loader(folder, rank=rank, world_size=RANKS)
        options = {"num_workers": workers, "persistent_workers": persistent}
        data = StatefulDataLoader(loader, batch_size=None, **options)
        if state:
            data.load_state_dict(state)
        for epoch in range(1 if state else 0, EPOCHS):
            loader.set_epoch(epoch)
            for batch in data:
                yield step(epoch, batch), data.state_dict()

    steps, states = zip(*train(0), strict=True)
    assert list(steps) == expected(folder, world_size=RANKS)
    for rank in range(RANKS):
        resumed = [one for one, _ in train(rank, states[done - 1])]
        assert resumed == expected(folder, rank=rank, world_size=RANKS)[done:]


if __name__ == "__main__":
    trainer, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
    meeting = f"file://{folder}/{trainer}.meeting"
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=RANKS)
    found = {"accelerate": under_accelerate, "lightning": under_lightning}[trainer](folder)
    (folder / f"{trainer}-{rank}.json").write_text(json.dumps(found))
    torch.distributed.destroy_process_group()
