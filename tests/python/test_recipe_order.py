"""ClipLoader's ways to sample, its shared passes, and resuming on other ranks."""

import json
import logging
import random
import re
from collections import Counter

import av
import numpy as np
import pytest
import reelset
from support import cli, make_video, read_codes

LENGTHS = [48, 33, 5, 60, 24, 1, 41]
ROWS = len(LENGTHS)
WEIGHTS = [1, 0, 0, 6, 0, 0, 3]
SMALL = {"size": (16, 64), "frames": 3, "batch_size": 4}
X264 = "-c:v", "libx264", "-preset", "veryfast", "-g", 12, "-sc_threshold", 0


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [
        make_video(folder / f"{row}.mp4", length, *X264, first_code=100 * row)
        for row, length in enumerate(LENGTHS)
    ]


def write(folder, rows):
    reelset.write(folder, rows, features={"video": reelset.Video()}, shard_size="15kB")
    return reelset.open(folder)


@pytest.fixture(scope="module")
def dataset(files, tmp_path_factory):
    rows = [
        {"video": path, "weight": weight, "name": path.name, "gappy": weight or None}
        for path, weight in zip(files, WEIGHTS, strict=True)
    ]
    return write(tmp_path_factory.mktemp("order") / "dataset", rows)


def samples(batches):
    """All that each sample claims and shows."""
    found = []
    for batch in batches:
        for index, row in enumerate(batch.rows.tolist()):
            frames, crop = (
                tuple(part[index].tolist()) for part in (batch.frame_indices, batch.crops)
            )
            found.append(
                (row, frames, crop, bool(batch.flips[index]), batch.clips[index].tobytes())
            )
    return found


def checked_frames(loader):
    """Each clip's row and frames, once its bar codes have borne them out."""
    found = []
    for batch in loader:
        for clip, row, frames in zip(batch.clips, batch.rows, batch.frame_indices, strict=True):
            assert read_codes(clip) == (100 * row + frames).tolist()
            found.append((int(row), frames.tolist()))
    return found


def over_epochs(loader, epochs):
    found = []
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        found += checked_frames(loader)
    return found


def test_spread_takes_one_frame_from_each_equal_part(dataset):
    def spread(row, how, epochs=1, **options):
        options = SMALL | {"frames": 4, "spread": how, "shuffle": False} | options
        loader = reelset.ClipLoader(dataset.select([row]), **options)
        return [frames for epoch in range(epochs) for frames in frames_of(loader, epoch)]

    def frames_of(loader, epoch):
        loader.set_epoch(epoch)
        return next(iter(loader)).frame_indices.tolist()

    assert spread(0, "ends") == [[0, 15, 31, 47]]
    assert spread(0, "center") == [[6, 18, 30, 42]]
    assert spread(0, "center", clips_per_video=2) == [[3, 9, 15, 21], [27, 33, 39, 45]]
    assert spread(5, "random") == [[0, 0, 0, 0]]
    parts = np.array(spread(4, "random", epochs=60)).T
    assert [set(part) for part in parts] == [set(range(6 * i, 6 * i + 6)) for i in range(4)]
    assert len(set(parts[1] - parts[0])) > 1
    assert len(checked_frames(reelset.ClipLoader(dataset, spread="random", **SMALL))) == ROWS


@pytest.mark.parametrize("step", [{"stride": 4}, {"frame_rate": 7.5}], ids=str)
def test_keyframe_windows_start_at_every_key_frame_that_leaves_room(dataset, step):
    loader = reelset.ClipLoader(dataset, window="keyframe", clips_per_video=30, **SMALL, **step)
    starts = {(row, frames[0]) for row, frames in checked_frames(loader)}
    fitting = [range(0, max(1, length - 8), 12) for length in LENGTHS]
    assert starts == {(row, start) for row in range(ROWS) for start in fitting[row]}


def test_a_segment_with_no_key_frame_starts_at_its_first_frame(files, tmp_path):
    dataset = write(tmp_path / "out", [{"video": files[0], "a": 0.1, "b": 0.35}])
    loader = reelset.ClipLoader(dataset, start="a", end="b", window="keyframe", stride=1, **SMALL)
    assert checked_frames(loader) == [(0, [3, 4, 5])]


def test_bench_says_what_share_keyframe_windows_reach(files, tmp_path):
    write(tmp_path / "out", [{"video": files[0]}])
    arguments = "bench", tmp_path / "out", "--frames", 3, "--stride", 4
    assert "reach 25% of the frames" in cli(*arguments, "--window", "keyframe").stdout
    found = json.loads(cli(*arguments, "--window", "keyframe", "--json").stdout)
    assert found["reachable_share"] == 12 / 48
    assert "reachable_share" not in json.loads(cli(*arguments, "--json").stdout)


@pytest.mark.parametrize("shuffle", [False, True, "videos", "shards"])
def test_weights_draw_rows_with_replacement(dataset, shuffle):
    options = {"shuffle": shuffle, "stride": 1, **SMALL}
    drawn = over_epochs(reelset.ClipLoader(dataset, weights="weight", **options), 40)
    counts = Counter(row for row, _ in drawn)
    assert len(drawn) == 40 * ROWS and counts.keys() == {0, 3, 6}
    assert [counts[row] / len(drawn) for row in (0, 3, 6)] == pytest.approx(
        [0.1, 0.6, 0.3], abs=0.08
    )
    first_epoch = drawn[:ROWS]
    assert checked_frames(reelset.ClipLoader(dataset, weights=WEIGHTS, **options)) == first_epoch
    assert len({frames[0] for row, frames in first_epoch if row == 3}) > 1

    parts = []
    for rank in range(3):
        ranks = {"rank": rank, "world_size": 3, "remainder": "keep"}
        parts += checked_frames(reelset.ClipLoader(dataset, weights=WEIGHTS, **ranks, **options))
    assert sorted(parts) == sorted(first_epoch)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 2], "2 weights for 7 rows"),
        ([1, 1, -1, 1, 1, 1, 1], "row 2.*-1"),
        ([0] * ROWS, "every weight is 0"),
        ("gappy", "row 1.*gappy.*missing"),
        ("name", "name.*numbers"),
        ("nope", "nope"),
    ],
    ids=str,
)
def test_bad_weights_are_refused_at_once(dataset, weights, cause):
    with pytest.raises(reelset.Error, match=cause):
        reelset.ClipLoader(dataset, weights=weights)


def test_a_state_knows_its_weights_and_its_recipe(dataset):
    state = reelset.ClipLoader(dataset, weights=WEIGHTS, flip=0.5, layout="NTCHW").state_dict()
    same = {"weights": "weight", "flip": 0.5, "channels_first": True}
    reelset.ClipLoader(dataset, **same).load_state_dict(state)
    for change, cause in [
        ({"weights": [1] * ROWS}, "other data"),
        ({"flip": 0.0}, "flip = 0.5"),
        ({"dtype": "float16"}, "dtype"),
    ]:
        with pytest.raises(reelset.InvalidError, match=cause):
            reelset.ClipLoader(dataset, **same | change).load_state_dict(state)


def shared_passes(loader, caplog):
    """The row and the number of clips of each pass of the decoder that several clips shared."""
    caplog.clear()
    with caplog.at_level(logging.DEBUG, logger="reelset"):
        list(loader)
    found = re.findall(r"row (\d+): (\d+) clips came from one pass", caplog.text)
    return sorted((int(row), int(clips)) for row, clips in found)


@pytest.mark.parametrize(
    ("options", "clips"),
    [
        ({"shuffle": "videos", "clips_per_video": 5}, 5),
        ({"shuffle": "videos", "clips_per_video": 5, "size": None}, 5),
        ({"shuffle": False, "clips_per_video": 10, "crop": "three"}, 30),
        ({"shuffle": True, "crop": "three"}, 3),
    ],
    ids=str,
)
def test_a_videos_clips_come_from_one_pass(dataset, caplog, options, clips):
    loader = reelset.ClipLoader(dataset, stride=2, threads=2, **SMALL | options)
    assert shared_passes(loader, caplog) == [(row, clips) for row in range(ROWS)]


def test_the_pairs_of_a_video_come_from_one_pass(dataset, caplog):
    pairs = [(row, [frame, 0]) for frame in range(4) for row in (0, 3, 4)]
    loader = reelset.ClipLoader(dataset, pairs=pairs, shuffle="videos", threads=1, **SMALL)
    assert shared_passes(loader, caplog) == [(0, 4), (3, 4), (4, 4)]
    assert sorted(checked_frames(loader)) == sorted(pairs)


def test_clips_that_are_larger_than_was_assumed_share_no_pass(tmp_path, caplog):
    make_video(tmp_path / "wide.mp4", 12, width=256, height=32)
    options = {"size": None, "short_side": 16, "clips_per_video": 6, "frames": 2, "batch_size": 2}
    dataset = reelset.open(tmp_path)
    loader = reelset.ClipLoader(dataset, shuffle="videos", threads=1, **options)
    assert shared_passes(loader, caplog) == []
    assert sorted(samples(loader)) == sorted(samples(reelset.ClipLoader(dataset, **options)))


def test_shuffling_by_videos_mixes_a_window_that_is_bounded_in_bytes(dataset):
    def rows(epoch=0, **options):
        loader = reelset.ClipLoader(
            dataset, shuffle="videos", clips_per_video=4, **SMALL, **options
        )
        loader.set_epoch(epoch)
        return [row for batch in loader for row in batch.rows.tolist()]

    # Two blocks are held at once, so this is room for blocks of two videos, and a bit more.
    bounded = rows(shuffle_bytes=2 * 9 * (3 * 16 * 64 * 3))
    assert Counter(bounded) == dict.fromkeys(range(ROWS), 4)
    assert [len(set(bounded[i : i + 8])) for i in range(0, 28, 8)] == [2, 2, 2, 1]
    assert len(set(bounded[:4])) + len(set(bounded[8:12])) + len(set(bounded[16:20])) > 3
    assert len(set(rows()[:8])) > 2
    assert rows(shuffle_bytes=1) != rows(1, shuffle_bytes=1)
    assert [len(set(rows(rank=rank, world_size=7))) for rank in range(7)] == [1] * 7


def test_sharing_changes_no_sample_on_any_number_of_threads(dataset):
    options = {"stride": 2, "clips_per_video": 5, "crop": reelset.RandomResizedCrop(), "flip": 0.5}
    options |= {"mean": 0.5, "layout": "NCTHW", **SMALL}
    alone = sorted(samples(reelset.ClipLoader(dataset, **options)))
    for shuffle in (False, "videos"):
        runs = [
            samples(reelset.ClipLoader(dataset, shuffle=shuffle, **options, **threads))
            for threads in ({"threads": 1}, {"threads": 16, "prefetch": 1, "fetchers": 1}, {})
        ]
        assert runs[0] == runs[1] == runs[2] and sorted(runs[0]) == alone


@pytest.mark.filterwarnings("ignore:the loader skipped")
def test_damage_in_a_shared_pass_fails_only_the_clips_that_it_touches(files, tmp_path):

    data = bytearray(files[0].read_bytes())
    with av.open(files[0]) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][2]
        data[packet.pos : packet.pos + 4] = b"\xff" * 4
    rows = [{"video": bytes(data)}, {"video": files[1]}]
    options = {"clips_per_video": 4, "shuffle": False, **SMALL, "batch_size": 1}
    dataset = write(tmp_path / "out", rows)

    batches = iter(reelset.ClipLoader(dataset, threads=1, **options))
    assert checked_frames([next(batches), next(batches)]) == [(0, [0, 5, 11]), (0, [12, 17, 23])]
    with pytest.raises(reelset.Error, match=r"row 0.*frame 24"):
        next(batches)
    shared, alone = (
        checked_frames(reelset.ClipLoader(dataset, on_error="skip", threads=threads, **options))
        for threads in (1, 8)
    )
    assert shared == alone and [row for row, _ in shared] == [0, 0, 1, 0, 1, 1, 1, 1]


def run_ranks(dataset, world_size, state, batches, **options):
    """What all ranks hand out in some batches each, and rank 0's state after them."""
    given = []
    for rank in reversed(range(world_size)):
        loader = reelset.ClipLoader(dataset, rank=rank, world_size=world_size, **options)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        loader.set_epoch(2)
        given.insert(0, samples(batch for _, batch in zip(range(batches), loader, strict=False)))
    return given, loader.state_dict()


@pytest.mark.parametrize("seed", range(24))
def test_rank_0s_state_resumes_any_ranks_with_each_remaining_clip_once(dataset, seed):
    draw = random.Random(seed)
    options = {
        "shuffle": [False, True, "videos", "shards"][seed % 4],
        "remainder": ["keep", "pad"][seed // 4 % 2],
        "crop": draw.choice(["three", reelset.RandomResizedCrop()]),
        "weights": draw.choice([None, None, WEIGHTS]),
        "clips_per_video": draw.randint(3, 5),
        "batch_size": draw.randint(1, 3),
        "shuffle_window": draw.choice([3, 8, 1024]),
    }
    options |= {"size": 8, "frames": 1, "stride": 1, "flip": 0.5, "seed": seed}
    (whole,), _ = run_ranks(dataset, 1, None, 1000, **options)

    world_size = draw.randint(2, 4)
    unbroken, _ = run_ranks(dataset, world_size, None, 1000, **options)
    first, state = run_ranks(dataset, world_size, None, 1, **options)
    rest, _ = run_ranks(dataset, world_size, state, 1000, **options)
    assert [a + b for a, b in zip(first, rest, strict=True)] == unbroken

    seen = first
    for batches in (1, 0, 1, 1000):
        world_size = draw.randint(1, 5)
        given, state = run_ranks(dataset, world_size, state, batches, **options)
        seen += given
        if options["remainder"] == "pad":
            assert len({len(part) for part in given}) == 1
    counts = Counter(sample for part in seen for sample in part)
    assert not Counter(whole) - counts
    repeats = (counts - Counter(whole)).total()
    views = 3 if options["crop"] == "three" else 1
    assert repeats == 0 if options["remainder"] == "keep" else repeats < 5 * views


def test_the_padding_of_earlier_ranks_is_not_dealt_again(dataset):
    for shuffle in (True, "shards", "videos"):
        options = {
            "shuffle": shuffle,
            "size": 8,
            "frames": 1,
            "batch_size": 1,
            "clips_per_video": 3,
        }
        seen, state = run_ranks(dataset, 4, None, 1, **options)
        rest, state = run_ranks(dataset, 1, state, 1000, **options)
        (whole,), _ = run_ranks(dataset, 1, None, 1000, **options)
        assert set().union(*seen, *rest) == set(whole) and len(rest[0]) <= len(whole) - 3

        loader = reelset.ClipLoader(dataset, **options)
        loader.load_state_dict(state)
        assert samples(loader) == [] and samples(loader) == whole


def test_another_ranks_state_resumes_that_rank_alone(dataset):
    state = reelset.ClipLoader(dataset, rank=1, world_size=3).state_dict()
    reelset.ClipLoader(dataset, rank=1, world_size=3).load_state_dict(state)
    for ranks in ({"rank": 2, "world_size": 3}, {"rank": 1, "world_size": 2}):
        with pytest.raises(reelset.InvalidError, match="only the state of rank 0"):
            reelset.ClipLoader(dataset, **ranks).load_state_dict(state)
