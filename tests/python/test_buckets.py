"""ClipLoader's `buckets`, and loading with no video column."""

import json
import pickle
import random
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import reelset
from support import ROOT, ffmpeg, make_video, read_codes

WIDE, SHORT, TALL, UNUSED = BUCKETS = [(8, 32, 64), (3, 32, 64), (4, 96, 48), (50, 64, 64)]
# Each video's frames, height and width, and where it belongs.
VIDEOS = [
    ((20, 64, 128), WIDE),
    ((8, 96, 192), WIDE),
    ((7, 64, 128), SHORT),
    ((2, 64, 128), SHORT),
    ((9, 256, 128), TALL),
]
ROWS = 23
SIZES = {WIDE: 2, SHORT: 4, TALL: 3, UNUSED: 1}


def bucket_of(row):
    return VIDEOS[row % len(VIDEOS)][1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [
        make_video(folder / f"{n}.mp4", frames, first_code=100 * n, height=height, width=width)
        for n, ((frames, height, width), _) in enumerate(VIDEOS)
    ]


def write(folder, videos, **columns):
    rows = []
    for row, video in enumerate(videos):
        latent = np.full(bucket_of(row), row, np.float16)
        more = {name: values[row] for name, values in columns.items()}
        rows.append({"video": video, "latent": latent, "caption": f"row {row}", **more})
    features = {"video": reelset.Video(), "latent": reelset.Array()}
    reelset.write(folder, rows, features=features, shard_size="150kB")
    return reelset.open(folder)


@pytest.fixture(scope="module")
def dataset(files, tmp_path_factory):
    videos = [files[row % len(files)] for row in range(ROWS)]
    return write(tmp_path_factory.mktemp("buckets") / "dataset", videos)


def new(dataset, **options):
    return reelset.ClipLoader(
        dataset, **{"buckets": BUCKETS, "batch_size": SIZES, "stride": 1} | options
    )


def shapes(loader):
    return {int(row): batch.clips.shape[1:4] for batch in loader for row in batch.rows}


def clips(batches):
    return [
        (int(row), tuple(frames.tolist()), clip.tobytes())
        for batch in batches
        for row, frames, clip in zip(batch.rows, batch.frame_indices, batch.clips, strict=True)
    ]


@pytest.mark.parametrize("shuffle", [False, True, "videos", "shards"])
def test_each_batch_has_one_shape_and_the_frames_that_it_claims(dataset, shuffle):
    loader = new(dataset, shuffle=shuffle, clips_per_video=2)
    batches = list(loader)
    assert len(batches) == len(loader)
    assert Counter(int(row) for batch in batches for row in batch.rows) == dict.fromkeys(
        range(ROWS), 2
    )
    short_batches = []
    for batch in batches:
        (bucket,) = {bucket_of(row) for row in batch.rows}
        assert batch.clips.shape == (len(batch), *bucket, 3) and len(batch) <= SIZES[bucket]
        short_batches += [bucket] * (len(batch) < SIZES[bucket])
        for index, row in enumerate(batch.rows % len(VIDEOS)):
            assert read_codes(batch.clips[index]) == list(100 * row + batch.frame_indices[index])
            assert batch.mask[index].sum() == min(bucket[0], VIDEOS[row][0][0])
    assert len(short_batches) == len(set(short_batches))
    assert clips(new(dataset, shuffle=shuffle, clips_per_video=2, threads=1)) == clips(batches)


def test_rows_are_cropped_and_not_stretched(dataset):
    options = {"buckets": [(2, 32, 32)], "batch_size": 1, "shuffle": False}
    assert next(iter(new(dataset, **options))).crops.tolist() == [[0, 32, 64, 64]]
    assert next(iter(new(dataset, crop="pad", **options))).crops.tolist() == [[0, 0, 64, 128]]


@pytest.mark.parametrize(
    ("options", "frames"),
    [
        ({"stride": 2}, [10, 4, 4, 1, 5]),
        ({"stride": None, "frame_rate": 15}, [10, 4, 4, 1, 5]),
        ({"stride": None, "frame_rate": 30}, [20, 8, 7, 2, 9]),
        ({"stride": None, "clips_per_video": 2}, [10, 4, 3, 1, 4]),
    ],
)
def test_a_row_gets_the_most_frames_that_it_fills(dataset, options, frames):
    buckets = [(count, 16, 16) for count in range(1, 25)]
    loader = new(dataset.select(range(5)), buckets=buckets, batch_size=4, **options)
    assert [shape[0] for _, shape in sorted(shapes(loader).items())] == frames
    assert all(batch.mask.all() for batch in loader)


def test_a_segment_and_a_rotation_count(tmp_path, files):
    ffmpeg("-i", files[0], "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    videos = [files[0], files[0], tmp_path / "turned.mp4"]
    dataset = write(tmp_path / "data", videos, start=[0.0, 0.5, None])
    turned = TALL if dataset[2]["video"][0].shape[0] == 128 else WIDE
    assert shapes(new(dataset, start="start")) == {0: WIDE, 1: SHORT, 2: turned}
    alone = [batch.rows.tolist() for batch in new(dataset, start="start", column=[], shuffle=False)]
    assert [1] in alone


def test_details_give_the_same_buckets_with_no_video(tmp_path, files):
    reelset.build(files[0].parent, tmp_path / "data", details=True)
    dataset = reelset.open(tmp_path / "data")
    expected = [batch.rows.tolist() for batch in new(dataset.select_columns(["video"]))]
    assert [batch.rows.tolist() for batch in new(dataset)] == expected
    details = dataset.select_columns([name for name in dataset.features if name != "video"])
    assert [batch.rows.tolist() for batch in new(details, column=[])] == expected
    with pytest.raises(reelset.Error, match="each row's video, or the columns of build --details"):
        new(details.select_columns(["video_frames"]), column=[])


def test_ranks_get_equal_numbers_of_batches_and_resume_on_other_ranks(dataset):
    draw = random.Random(0)
    for _ in range(25):
        options = draw.choice([{}, {"drop_last": True}, {"remainder": "keep"}]) | {
            "shuffle": draw.choice([False, True, "videos", "shards"]),
            "seed": draw.randrange(99),
            "weights": draw.choice([None, range(ROWS)]),
        }
        is_padded = "remainder" not in options
        whole = Counter(tuple(clips([batch])) for batch in new(dataset, **options))
        state, seen, padding = None, Counter(), 0
        for steps in (draw.randint(0, 2), draw.randint(0, 2), None):
            world_size = draw.randint(1, 4)
            padding += (world_size - 1) * is_padded
            counts = set()
            for rank in reversed(range(world_size)):
                loader = new(dataset, rank=rank, world_size=world_size, **options)
                if state:
                    loader.load_state_dict(state)
                batches = [tuple(clips([batch])) for batch in islice(loader, steps)]
                seen.update(batches)
                counts.add(len(batches))
            assert len(counts) == 1 or not is_padded
            state = json.loads(json.dumps(loader.state_dict()))
        assert seen >= whole and seen.total() <= whole.total() + padding, options


def test_the_remainder_counts_batches(dataset):
    whole = len(new(dataset))
    assert whole % 4
    for remainder, total in [("drop", whole - whole % 4), ("keep", whole)]:
        ranks = [new(dataset, rank=rank, world_size=4, remainder=remainder) for rank in range(4)]
        found = [tuple(batch.rows) for loader in ranks for batch in loader]
        assert len(set(found)) == len(found) == total == sum(map(len, ranks))


def test_a_bucket_that_never_fills_a_batch_is_named(dataset):
    with pytest.warns(UserWarning, match=r"\(4, 96, 48\) has only 4 of the 5 clips"):
        loader = new(dataset, batch_size=[2, 2, 5, 1], drop_last=True)
    assert TALL not in shapes(loader).values()


def test_a_bad_row_is_named_or_replaced_from_its_bucket(tmp_path, files):
    videos = [files[row % len(files)] for row in range(10)]
    videos[6] = {"bytes": b"no video" * 9, "path": "bad.mp4"}
    dataset = write(tmp_path / "data", videos)
    with pytest.raises(reelset.Error, match="row 6"):
        new(dataset)
    loader = new(dataset, on_error="skip")
    for epoch in range(5):
        loader.set_epoch(epoch)
        with pytest.warns(UserWarning, match="skipped 1 bad row"):
            assert all(bucket_of(row) == shape for row, shape in shapes(loader).items())
    assert loader.skipped == [6]


def test_a_copy_a_cache_and_a_state_keep_the_buckets(dataset, tmp_path):
    loader = new(dataset)
    assert clips(pickle.loads(pickle.dumps(loader))) == clips(loader)
    assert shapes(new(dataset, cache=tmp_path)) == shapes(loader)
    with pytest.raises(reelset.InvalidError, match="buckets"):
        new(dataset, batch_size=[3, 4, 3, 1]).load_state_dict(loader.state_dict())


def test_latents_load_alone_and_stack_by_bucket(dataset):
    for batch, with_video in zip(new(dataset, column=[]), new(dataset), strict=True):
        assert batch.rows.tolist() == with_video.rows.tolist() and batch.clips == {}
        assert batch["latent"].shape == with_video.clips.shape[:4]
        assert batch["latent"][:, 0, 0, 0].tolist() == batch.rows.tolist()
        assert batch["caption"] == [f"row {row}" for row in batch.rows]


def test_a_dataset_with_no_video_loads(dataset):
    latents = dataset.select_columns(["latent", "caption"])
    loader = reelset.ClipLoader(latents, column=[], shuffle=False, batch_size=5, output="torch")
    found = [tuple(latent.shape) for batch in loader for latent in batch["latent"]]
    assert found == [bucket_of(row) for row in range(ROWS)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"buckets": []}, "buckets is empty"),
        ({"buckets": [(8, 32)]}, r"a bucket is \(frames, height, width\)"),
        ({"buckets": [(0, 8, 8)], "batch_size": 1}, "frames must be at least 1"),
        ({"buckets": [WIDE, WIDE], "batch_size": 1}, "given twice"),
        ({"buckets": [(9, 10**5, 10**5)], "batch_size": 1}, "size of a batch"),
        ({"batch_size": [1, 2]}, "2 batch sizes for 4 buckets"),
        ({"batch_size": [1, 2, 0, 1]}, "batch_size must be at least 1"),
        ({"batch_size": {WIDE: 1}}, "only one has"),
        ({"frames": 4}, "take no frames"),
        ({"size": 64}, "take no size"),
        ({"crop": "three"}, "take no three crops"),
        ({"buckets": None}, "batch_size cannot be"),
        ({"column": [], "start": "nothing"}, "nothing"),
        ({"batch_size": None}, "batch_size must be at least 1"),
        ({"window": "keyframe", "cache": "unused"}, "key frames of their own"),
        ({"column": [], "cache": "unused"}, "need a video column"),
    ],
)
def test_mistakes_are_refused(dataset, options, words):
    with pytest.raises(reelset.Error, match=words):
        new(dataset, **options)


def test_the_example_goes_from_long_videos_to_batches_of_latents():
    lines = subprocess.check_output([sys.executable, ROOT / "examples/curate.py"], text=True)
    # Each video has two long shots that move, which are red, and two short ones, which are green.
    assert sorted(lines.splitlines()) == [
        f"(2, 3, {frames}, {height}, {width}) {[f'mostly {colour}'] * 2}"
        for frames, colour in [(3, "green"), (5, "red")]
        for height, width in [(4, 8), (8, 4)]
    ]
