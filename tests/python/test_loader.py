"""ClipLoader, on videos whose frames show their row and their number."""

import contextlib
import gc
import json
import pickle
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import ROOT, cli, make_video, read_codes

LENGTHS = [40, 33, 5, 60, 24, 1, 48, 36, 29, 52, 45]
ROWS = len(LENGTHS)
SMALL = {"size": (16, 64), "batch_size": 3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [make_video(folder / f"{r}.mp4", n, first_code=100 * r) for r, n in enumerate(LENGTHS)]


def write(folder, rows, **features):
    reelset.write(folder, rows, features={"video": reelset.Video(), **features}, shard_size="15kB")
    return reelset.open(folder)


@pytest.fixture(scope="module")
def folder(files, tmp_path_factory):
    rows = [
        {"video": path, "label": 7 * row, "name": path.name, "pose": np.full((2, 3), row, "f4")}
        for row, path in enumerate(files)
    ]
    folder = tmp_path_factory.mktemp("loader") / "dataset"
    write(folder, rows, pose=reelset.Array())
    return folder


@pytest.fixture(scope="module")
def dataset(folder):
    return reelset.open(folder)


def content(batches):
    return [
        (b.rows.tolist(), b.frame_indices.tolist(), np.asarray(b.clips).tobytes()) for b in batches
    ]


def rows_of(batches):
    return [row for batch in batches for row in batch.rows.tolist()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 3},
        {"stride": 2, "window": "center", "clips_per_video": 3},
        {"frame_rate": 12.5},
        {"clips_per_video": 2, "shuffle": "shards"},
    ],
    ids=str,
)
def test_each_clip_holds_the_frames_and_columns_that_it_claims(dataset, options):
    loader = reelset.ClipLoader(dataset, columns=["label", "name", "pose"], **SMALL, **options)
    batches = list(loader)
    assert len(batches) == len(loader)
    assert Counter(rows_of(batches)) == dict.fromkeys(
        range(ROWS), options.get("clips_per_video", 1)
    )
    for batch in batches:
        assert batch.clips.shape == (len(batch), 8, 16, 64, 3)
        assert batch.columns["label"].tolist() == (7 * batch.rows).tolist()
        assert batch.columns["name"] == [f"{row}.mp4" for row in batch.rows]
        assert batch.columns["pose"][:, 1, 2].tolist() == batch.rows.tolist()
        assert batch.timestamps == pytest.approx(batch.frame_indices / 30)
        for clip, row, frames in zip(batch.clips, batch.rows, batch.frame_indices, strict=True):
            assert read_codes(clip) == (100 * row + frames).tolist()


def test_sampling_and_padding(dataset):
    def sample(row, **options):
        loader = reelset.ClipLoader(
            dataset.select([row]), frames=4, shuffle=False, **SMALL, **options
        )
        (batch,) = loader
        return np.where(batch.mask, batch.frame_indices, -1 - batch.frame_indices).tolist()

    assert sample(0) == [[0, 13, 26, 39]]
    assert sample(0, clips_per_video=2) == [[0, 6, 12, 19], [20, 26, 32, 39]]
    assert sample(0, stride=5, window="center") == [[12, 17, 22, 27]]
    assert sample(0, stride=1, window="center", clips_per_video=2) == [
        [0, 1, 2, 3],
        [36, 37, 38, 39],
    ]
    assert sample(0, frame_rate=10, window="center") == [[15, 18, 21, 24]]
    assert sample(2, stride=3) == [[0, 3, -4, -4]]
    assert sample(2, frame_rate=10) == [[0, 3, -4, -4]]
    assert sample(5) == [[0, -1, -1, -1]]
    assert sample(0, pairs=[(0, [9, 2, 2]), (0, [30])]) == [[9, 2, 2], [30, -31, -31]]
    starts = {sample(2, stride=1, seed=seed)[0][0] for seed in range(20)}
    assert starts == {0, 1}


def test_batches_depend_on_seed_and_epoch_alone(dataset):
    def run(epoch=0, **options):
        loader = reelset.ClipLoader(
            dataset, stride=2, short_side=80, crop="random", **SMALL, **options
        )
        loader.set_epoch(epoch)
        return content(loader)

    assert run(threads=1) == run(threads=5, fetchers=7, prefetch=1, open_videos=1)
    assert run() != run(seed=1) and run() != run(epoch=1) and run(seed=1) != run(epoch=1)


def test_the_order_is_pinned(dataset):
    order = rows_of(reelset.ClipLoader(dataset, frames=1, seed=3, **SMALL))
    assert order == [0, 1, 3, 10, 5, 4, 6, 2, 8, 7, 9]


@pytest.mark.parametrize("shuffle", [False, True, "shards"])
@pytest.mark.parametrize("ranks", [1, 3, 4, 13])
def test_ranks_split_an_epoch(dataset, shuffle, ranks):
    def split(remainder):
        options = {"shuffle": shuffle, "shuffle_window": 2, "remainder": remainder, "frames": 1}
        loaders = (
            reelset.ClipLoader(dataset, rank=r, world_size=ranks, **SMALL, **options)
            for r in range(ranks)
        )
        parts = [rows_of(loader) for loader in loaders]
        return {len(part) for part in parts}, sorted(row for part in parts for row in part)

    assert split("keep")[1] == list(range(ROWS))
    sizes, rows = split("pad")
    assert sizes == {-(-ROWS // ranks)} and set(rows) == set(range(ROWS))
    sizes, rows = split("drop")
    assert sizes == {ROWS // ranks} and len(set(rows)) == len(rows)


def test_shuffling_by_shards_gives_ranks_their_own(files, tmp_path):
    for shard in range(6):
        cells = [{"bytes": files[0].read_bytes(), "path": None}] * 4
        pq.write_table(pa.table({"video": cells}), tmp_path / f"{shard}.parquet")
    dataset = reelset.open(tmp_path)
    options = {"shuffle": "shards", "world_size": 3, "frames": 1, **SMALL}
    seen = [
        {row // 4 for row in rows_of(reelset.ClipLoader(dataset, rank=r, **options))}
        for r in range(3)
    ]
    assert sorted(shard for own in seen for shard in own) == list(range(6))


def test_a_state_resumes_with_the_batches_that_remain(dataset):
    def new(data=dataset, **options):
        return reelset.ClipLoader(data, stride=2, **{**SMALL, **options})

    loader = new()
    loader.set_epoch(4)
    whole, states = [], [loader.state_dict()]
    for batch in loader:
        whole += content([batch])
        states.append(json.loads(json.dumps(loader.state_dict())))
    for done, state in enumerate(states):
        resumed = new(threads=3)
        resumed.load_state_dict(state)
        resumed.set_epoch(4)
        assert content(pickle.loads(pickle.dumps(resumed))) == content(resumed) == whole[done:]
        assert content(resumed) == whole
    for other, words in [
        (new(seed=1), "seed"),
        (new(batch_size=2), "batch_size"),
        (new(dataset.select(range(10))), "other data"),
    ]:
        with pytest.raises(reelset.InvalidError, match=words):
            other.load_state_dict(states[1])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_data_loader_workers_share_the_batches(dataset, start_method):
    import torch

    loader = reelset.ClipLoader(dataset, output="torch", **SMALL)
    loader.set_epoch(2)
    expected = content(loader)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": start_method}
    batches = list(torch.utils.data.DataLoader(loader, **options))
    assert (
        isinstance(batches[0].clips, torch.Tensor)
        and batches[0].columns["label"].dtype == torch.int64
    )
    assert content(batches) == expected[1:]


def test_sizes_crops_and_layouts(dataset, files):
    def clip(**options):
        return next(iter(reelset.ClipLoader(dataset, pairs=[(0, [4, 9])], **options))).clips[0]

    whole = reelset.VideoReader(files[0], size=(32, 64)).get_batch([4, 9])
    assert np.array_equal(clip(size=(32, 64)), whole)
    assert np.array_equal(clip(size=None, short_side=32), whole)
    assert np.array_equal(clip(size=(32, 64), channels_first=True), whole.transpose(0, 3, 1, 2))
    assert np.abs(np.int16(clip(size=20, short_side=32)) - whole[:, 6:26, 22:42]).max() <= 2
    assert np.abs(np.int16(clip(size=32, crop="center")) - whole[:, :, 16:48]).max() <= 2
    assert clip(size=None, pixel_format="gray16").shape == (2, 64, 128, 1)
    lefts = set()
    for seed in range(6):
        cropped = np.int16(clip(size=32, crop="random", seed=seed))
        (left,) = [x for x in range(33) if np.abs(cropped - whole[:, :, x : x + 32]).max() <= 2]
        lefts.add(left)
    assert len(lefts) > 2


def test_cameras_and_segments_of_one_long_video(files, tmp_path):
    slow = make_video(tmp_path / "slow.mp4", 30, first_code=5000, rate=15)
    rows = [{"video": files[3], "side": slow, "from": n / 2, "to": n / 2 + 0.5} for n in range(4)]
    dataset = write(tmp_path / "dataset", rows, side=reelset.Video())
    options = {"start": "from", "end": "to", "frames": 3, "size": (16, 64), "shuffle": False}
    (batch,) = reelset.ClipLoader(dataset, column=["video", "side"], **options)
    assert batch.frame_indices["video"].tolist() == [[n, n + 7, n + 14] for n in (0, 15, 30, 45)]
    assert read_codes(batch.clips["video"][2]) == [330, 337, 344]
    assert read_codes(batch.clips["side"][2]) == [5015, 5018, 5022]
    assert batch.frame_indices["side"][1].tolist() == [7, 11, 14]
    with pytest.raises(reelset.Error, match="side"):
        reelset.ClipLoader(dataset)


def test_bad_rows(files, tmp_path):
    blanked = bytearray(files[0].read_bytes())
    blanked[900:3000] = bytes(2100)
    cells = [files[0], b"not a video", files[3], None, bytes(blanked), files[4], files[6]]
    dataset = write(tmp_path, [{"video": cell, "label": n} for n, cell in enumerate(cells)])
    with pytest.raises(reelset.CorruptError, match='row 1, column "video"') as caught:
        list(reelset.ClipLoader(dataset, shuffle=False, **SMALL))
    assert caught.value.row == 1

    loaders = [reelset.ClipLoader(dataset, on_error="skip", threads=n, **SMALL) for n in (1, 4)]
    batches = list(loaders[0])
    assert content(batches) == content(loaders[1])
    assert len(rows_of(batches)) == 7 and set(rows_of(batches)) == {0, 2, 5, 6}
    assert all(batch.columns["label"].tolist() == batch.rows.tolist() for batch in batches)
    assert loaders[0].skipped == [1, 3, 4] and "null" in str(loaders[0].skip_reasons[3])
    with pytest.raises(reelset.Error, match="every row is bad"):
        list(reelset.ClipLoader(dataset.select([1, 3]), on_error="skip"))
    for rows in ([1] * 150, [1] * 100 + [0] * 100):
        with pytest.raises(reelset.Error, match="100 rows running"):
            list(
                reelset.ClipLoader(
                    dataset.select(rows), on_error="skip", shuffle=False, frames=1, **SMALL
                )
            )


def test_remote_data_gives_the_same_batches_and_a_dead_network_raises(dataset, folder, hub):
    for file in folder.rglob("*.*"):
        hub.put(f"acme/loader/{file.relative_to(folder)}", file)
    remote = reelset.open("hf://datasets/acme/loader")
    hub.faults({"kind": "cut", "bytes": 0, "times": -1})
    with pytest.raises(reelset.NetworkError):
        list(reelset.ClipLoader(remote, on_error="skip", max_outage=0, **SMALL))
    hub.faults()
    options = {"shuffle": "shards", "stride": 2, **SMALL}
    assert content(reelset.ClipLoader(remote, **options)) == content(
        reelset.ClipLoader(dataset, **options)
    )


def test_dropping_a_pass_ends_its_threads(dataset):
    def threads():
        names = Path("/proc/self/task").glob("*/comm")
        return sum(name.read_text().startswith("reelset-decode") for name in names)

    gc.collect()
    batches = iter(reelset.ClipLoader(dataset, clips_per_video=10**7, threads=3, **SMALL))
    next(batches)
    # A thread takes its name only once it first runs.
    assert eventually(lambda: threads() == 3)
    del batches
    assert eventually(lambda: threads() == 0)


def eventually(condition):
    for _ in range(3000):
        with contextlib.suppress(OSError):
            if condition():
                return True
        time.sleep(0.01)
    return False


def test_ctrl_c_ends_a_wait_and_no_framework_is_imported(folder):
    script = f"""
import os, signal, sys, threading, reelset
dataset = reelset.open({str(folder)!r})
loader = reelset.ClipLoader(dataset, size=4, batch_size=10**6, clips_per_video=10**6, frames=1)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    next(iter(loader))
except KeyboardInterrupt:
    print([*sys.modules.keys() & ["torch", "jax", "tensorflow", "datasets", "pyarrow"]])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "[]\n"


@pytest.mark.parametrize(
    "options",
    [
        {"frames": 0},
        {"rank": 1},
        {"batch_size": -1},
        {"remainder": "wrap"},
        {"shuffle": "yes"},
        {"stride": 1, "frame_rate": 5},
        {"columns": ["nope"]},
        {"pairs": [(99, [0])]},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_at_once(dataset, options):
    with pytest.raises(reelset.Error):
        reelset.ClipLoader(dataset, **options)


def test_the_bench_command(folder):
    found = json.loads(cli("bench", folder, "--json").stdout)
    assert found["clips"] == ROWS and found["limit"] in ("decoding", "fetching")
    assert "clips a second" in cli("bench", folder, "--stride", 2).stdout


def test_the_training_example_learns():
    losses = subprocess.check_output([sys.executable, ROOT / "examples/train.py"], text=True)
    first, *_, last = (float(line.split()[-1]) for line in losses.splitlines() if "loss" in line)
    assert last < first / 2


def test_a_state_with_an_unknown_option_is_refused(dataset):
    loader = reelset.ClipLoader(dataset, threads=0, **SMALL)
    state = loader.state_dict()
    state["settings"]["of_a_later_release"] = 1
    with pytest.raises(reelset.InvalidError, match="of_a_later_release"):
        loader.load_state_dict(state)


@pytest.mark.parametrize("size", [None, (224, 224)])
def test_clips_past_the_limits_are_refused_at_once(dataset, size):
    with pytest.raises(reelset.LimitError, match="REELSET_MAX_"):
        reelset.ClipLoader(dataset, frames=2_000_000_000 if size is None else 30_000_000, size=size)
