"""ClipLoader's `cache`: the copies stand in for the videos, whatever state their folder is in."""

import contextlib
import fcntl
import json
import logging
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import coded_frames, ffmpeg, make_video, read_codes
from urls import archived, links, write_with_datasets

# A copy's GOPs have 33 frames, in runs of 8.
LENGTHS = [70, 33, 1, 34, 2, 43]
SMALL = {"size": (32, 64), "frames": 6, "stride": 3, "batch_size": 4}
X264 = "-c:v libx264 -preset ultrafast -qp 10"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [make_video(folder / f"{r}.mp4", n, first_code=100 * r) for r, n in enumerate(LENGTHS)]


def write(folder, videos, **options):
    rows = ({"video": video} for video in videos)
    reelset.write(folder, rows, features={"video": reelset.Video()}, **options)
    return reelset.open(folder)


def linking(folder, *videos):
    """A dataset of links, which nothing has checked."""
    (folder / "links.parquet").write_bytes(links(*videos))
    return reelset.open(folder / "links.parquet")


@pytest.fixture(scope="module")
def folder(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cached") / "dataset"
    write(folder, files, shard_size="20kB")
    return folder


@pytest.fixture(scope="module")
def dataset(folder):
    return reelset.open(folder)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "copies"


@pytest.fixture(scope="module")
def expected(dataset, tmp_path_factory):
    """An epoch through a cache with which nothing is wrong."""
    return epoch(dataset, cache=tmp_path_factory.mktemp("sound"))


@pytest.fixture(autouse=True)
def _no_other_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


def claims(batches):
    fields = ("rows", "frame_indices", "timestamps", "mask", "crops", "flips")
    return [[getattr(batch, field).tolist() for field in fields] for batch in batches]


def content(batches):
    batches = list(batches)
    return claims(batches), [clip.tobytes() for batch in batches for clip in batch.clips]


def epoch(dataset, **options):
    return content(reelset.ClipLoader(dataset, **{**SMALL, **options}))


def codes(dataset, **options):
    """The bar code of each row's first frame."""
    loader = reelset.ClipLoader(
        dataset,
        frames=1,
        pairs=[(r, [0]) for r in range(len(dataset))],
        size=(32, 64),
        shuffle=False,
        **options,
    )
    return [read_codes(clip)[0] for batch in loader for clip in batch.clips]


def entries(cache):
    """Each finished copy, with what changes when it is made again."""
    found = {}
    for path in sorted(cache.glob("*/??/*.copy")):
        found[path] = path.stat().st_ino, path.stat().st_mtime_ns
    return found


def unfinished(cache):
    return list(cache.glob("*/incoming/*"))


def size_of(cache):
    return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())


def compare(dataset, cache, most=4.0, **options):
    """Check two epochs against a loader with no cache, and return the batches of the second."""
    plain = list(reelset.ClipLoader(dataset, **options))
    first = list(reelset.ClipLoader(dataset, cache=cache, **options))
    stored = entries(cache)
    second = list(reelset.ClipLoader(dataset, cache=cache, **options))
    assert stored and entries(cache) == stored
    assert content(first) == content(second)
    assert claims(second) == claims(plain)
    for ours, theirs in zip(second, plain, strict=True):
        for copy, original in zip(ours.clips, theirs.clips, strict=True):
            assert copy.shape == original.shape
            assert np.abs(copy.astype("f4") - original).mean() <= most
    return second


def every_frame(path):
    return {"pairs": [(0, range(len(reelset.VideoReader(path))))], "size": None}


@pytest.mark.parametrize(
    "options",
    [
        {"frames": 8},
        {"frames": 12, "stride": 4, "clips_per_video": 3, "shuffle": "videos"},
        {"frames": 5, "frame_rate": 7, "clips_per_video": 2, "shuffle": False, "threads": 3},
        {"frames": 4, "spread": "random", "pixel_format": "gray8"},
    ],
    ids=str,
)
def test_each_clip_holds_the_frames_that_it_claims(dataset, cache, options):
    for batch in compare(dataset, cache, most=6, size=(32, 64), **options):
        for clip, row, frames in zip(batch.clips, batch.rows, batch.frame_indices, strict=True):
            assert read_codes(clip) == (100 * row + frames).tolist()
    assert len(entries(cache)) == len(LENGTHS) and not unfinished(cache)


@pytest.mark.parametrize(
    "options",
    [
        {"crop": reelset.RandomResizedCrop(scale=(0.3, 1)), "flip": 0.5},
        {"crop": "random", "short_side": (36, 48)},
        {"crop": "three", "short_side": 32},
        {"crop": "pad"},
        {"size": None, "short_side": 40},
    ],
    ids=str,
)
def test_crops_are_those_of_the_source(dataset, cache, options):
    compare(dataset.select([0, 5]), cache, most=12, **{"size": 32, "frames": 2, **options})


def test_a_last_gop_of_any_length_is_whole(tmp_path, cache):
    counts = [*range(3, 12), 17, 18, 32]
    for count in counts:
        with reelset.VideoWriter(tmp_path / f"{count}.mp4") as writer:
            for frame in coded_frames(count, width=64, height=16):
                writer.write(frame)
    dataset = linking(tmp_path, *(f"{count}.mp4" for count in counts))
    pairs = [(row, range(count)) for row, count in enumerate(counts)]
    for batch in reelset.ClipLoader(dataset, pairs=pairs, size=None, cache=cache):
        for clip, frames in zip(batch.clips, batch.frame_indices, strict=True):
            assert read_codes(clip) == frames.tolist()


TIMELINES = {
    "uneven.mp4": f"{X264} -vf setpts=N*N/100/TB -vsync passthrough -enc_time_base 1/9973",
    "repeated.mkv": f"{X264} -bsf:v setts=ts=floor(TS/100)*100",
    "late.ts": f"{X264} -output_ts_offset 5000",
    "open.mp4": "-c:v libx264 -x264-params keyint=12:open-gop=1:scenecut=0:b-adapt=0",
    "raw.h264": X264,
}


@pytest.mark.parametrize("name", [*TIMELINES, "edited.mp4"])
def test_the_times_are_exactly_those_of_the_source(tmp_path, files, cache, name):
    if name in TIMELINES:
        make_video(tmp_path / name, 40, *TIMELINES[name].split())
    else:
        ffmpeg("-ss", 0.5, "-i", files[0], "-c", "copy", tmp_path / name)
    dataset, reader = linking(tmp_path, name), reelset.VideoReader(tmp_path / name)
    (batch,) = compare(dataset, cache, **every_frame(tmp_path / name))
    assert batch.timestamps[0].tolist() == reader.timestamps.tolist()
    assert read_codes(batch.clips[0]) == read_codes(reader[:])
    compare(dataset, cache, size=None, frames=40, frame_rate=29, window="center")


COLOURS = {
    "bt709": "-vf scale=out_color_matrix=bt709 -colorspace bt709",
    "10 bits": "-vf scale=out_color_matrix=bt2020 -colorspace bt2020nc -pix_fmt yuv420p10le",
    "full range": "-pix_fmt yuvj422p",
    "full range, 12 bits": "-vf scale=out_range=pc -color_range pc -pix_fmt yuv444p12le -c:v ffv1",
    "smpte240m": "-vf scale=out_color_matrix=smpte240m -colorspace smpte240m",
    "rgb": "-c:v png -pix_fmt rgb24",
    "grey": "-c:v ffv1 -pix_fmt gray16le",
}


@pytest.mark.parametrize("name", COLOURS)
def test_flat_colours_keep_their_values(tmp_path, cache, name):
    colours = [(255, 0, 0), (0, 200, 40), (30, 60, 250), (0, 0, 0), (255, 255, 255), (90, 90, 90)]
    frame = np.repeat(np.array([colours] * 32, np.uint8), 32, axis=1)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "192x32", "-i", "-"]
    ffmpeg(*source, *COLOURS[name].split(), tmp_path / "a.mkv", input=frame.tobytes() * 3)
    (batch,) = compare(linking(tmp_path, "a.mkv"), cache, **every_frame(tmp_path / "a.mkv"))
    original = reelset.VideoReader(tmp_path / "a.mkv")[:].astype(int)
    assert np.abs(batch.clips[0] - original)[:, 16, 16::32].max() <= 3


@pytest.mark.parametrize("size", ["1x1", "3x2", "129x65", "4096x16", "16x2900", "17000x2"])
def test_any_size_has_a_copy(tmp_path, cache, size):
    ramp = f"nullsrc=s={size}:d=0.12,format=yuv444p,geq=lum=40+X*90/W+Y*60/H+N*15:cb=100:cr=150"
    ffmpeg("-f", "lavfi", "-i", ramp, "-c:v", "ffv1", tmp_path / "a.mkv")
    (batch,) = compare(linking(tmp_path, "a.mkv"), cache, most=6, **every_frame(tmp_path / "a.mkv"))
    assert "{2}x{1}".format(*batch.clips[0].shape) == size


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)])
def test_a_copy_is_turned_as_its_source_and_has_its_true_size(tmp_path, files, cache, matrix):
    data, (a, b, c, d) = bytearray(files[1].read_bytes()), matrix
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    struct.pack_into(">2H", data, data.rindex(b"avc1") + 28, 320, 240)
    (tmp_path / "a.mp4").write_bytes(data)
    compare(linking(tmp_path, "a.mp4"), cache, most=8, size=40, short_side=48, crop="random")


def test_the_short_side_follows_the_crop_unless_it_is_given(dataset, cache, caplog):
    def copy_size(**options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, logger="reelset"):
            epoch(dataset.select([2]), cache=cache, **options)
        return re.findall(r"new copy .* at (\w+)", caplog.text)

    assert copy_size(size=24, short_side=32) == ["64x32"]
    assert copy_size(size=30, short_side=32, flip=0.5, seed=3) == []
    assert copy_size(size=24, short_side=(32, 48), crop="random") == ["96x48"]
    assert copy_size(cache_short_side=20) == ["40x20"]
    assert copy_size(cache_short_side=500) == ["128x64"]


def test_mistakes_are_refused_at_once(dataset, tmp_path):
    with pytest.raises(reelset.InvalidError, match=r"cache .* pixel_format gray16"):
        reelset.ClipLoader(dataset, cache=tmp_path, pixel_format="gray16")
    (tmp_path / "file").write_text("mine")
    with pytest.raises(reelset.Error, match="file: the cache's folder cannot be made"):
        reelset.ClipLoader(dataset, cache=tmp_path / "file")
    assert (tmp_path / "file").read_text() == "mine"


def test_the_copies_are_the_same_on_any_threads(dataset, tmp_path, expected):
    made = []
    for threads in (1, 4):
        assert epoch(dataset, cache=tmp_path / str(threads), threads=threads) == expected
        made.append({path.name: path.read_bytes() for path in entries(tmp_path / str(threads))})
    assert made[0] == made[1]


def test_views_find_the_same_copies(folder, dataset, cache):
    epoch(dataset, cache=cache)
    stored = entries(cache)
    view = reelset.concat([reelset.open(folder).select([5, 0]), dataset.select([3])])
    assert codes(view, cache=cache) == [500, 0, 300]
    assert entries(cache) == stored


def test_segments_of_one_video_share_one_copy(tmp_path, files, cache):
    rows = [{"video": files[0], "start": start / 4, "end": start / 4 + 0.4} for start in range(8)]
    reelset.write(tmp_path / "set", rows, features={"video": reelset.Video()}, share=True)
    dataset = reelset.open(tmp_path / "set")
    for batch in compare(dataset, cache, most=6, start="start", end="end", **SMALL):
        assert [read_codes(clip) for clip in batch.clips] == batch.frame_indices.tolist()
    assert len(entries(cache)) == 1


def test_each_stream_has_its_own_copy(tmp_path, files, cache):
    ffmpeg("-i", files[1], "-i", files[3], "-map", 0, "-map", 1, "-c", "copy", tmp_path / "a.mp4")
    dataset = write(tmp_path / "set", [tmp_path / "a.mp4"])
    for stream, code in enumerate([100, 300]):
        view = dataset.cast_column("video", reelset.Video(stream_index=stream))
        assert codes(view, cache=cache) == [code]


def test_a_changed_source_is_noticed(tmp_path, files, cache):
    size = max(file.stat().st_size for file in files)
    one, other, third = (file.read_bytes().ljust(size, b"\0") for file in files[1:4])
    path = tmp_path / "a.mp4"
    path.write_bytes(one)
    dataset = linking(tmp_path, "a.mp4")
    assert codes(dataset, cache=cache) == [100]

    before = path.stat()
    path.write_bytes(other)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert codes(dataset, cache=cache) == [200]

    (tmp_path / "new").write_bytes(third)
    os.replace(tmp_path / "new", path)
    assert codes(dataset, cache=cache) == [300]

    for row in (1, 2):
        assert codes(write(tmp_path / "set", [files[row]], overwrite=True), cache=cache) == [
            100 * row
        ]
        (tmp_path / "a.zip").write_bytes(archived("deflated", {"a.mp4": files[row].read_bytes()}))
        assert codes(reelset.open(tmp_path / "a.zip"), cache=cache) == [100 * row]


def test_plain_bytes_in_a_compressed_page_are_known_by_their_content(tmp_path, files, cache):
    table = pa.table({"held": [files[row].read_bytes() for row in (1, 2, 1)]})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd")
    view = reelset.open(tmp_path / "a.parquet").cast_column("held", reelset.Video())
    assert codes(view, cache=cache) == [100, 200, 100]
    assert len(entries(cache)) == 2


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "index", "swapped"])
def test_a_damaged_copy_is_made_again(dataset, cache, expected, damage):
    epoch(dataset, cache=cache)
    sound = {path: path.read_bytes() for path in entries(cache)}
    for path, other in zip(sound, [*sound.values()][::-1], strict=True):
        data = bytearray(sound[path])
        flipped = slice(-20, -19) if damage == "index" else slice(50, -200, 40)
        data[flipped] = bytes(byte ^ 1 for byte in data[flipped])
        path.write_bytes(
            {"cut": sound[path][:-100], "empty": b"", "swapped": other}.get(damage, data)
        )
    with pytest.warns(UserWarning, match="has a damaged copy") as heard:
        loader = reelset.ClipLoader(dataset, cache=cache, on_error="skip", **SMALL)
        assert content(loader) == expected
    assert len(heard) == 1 and not loader.skipped
    assert {path: path.read_bytes() for path in entries(cache)} == sound


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_full_cache_keeps_what_it_has_and_gives_the_same_batches(
    dataset, tmp_path, cache, expected, share
):
    epoch(dataset, cache=tmp_path / "whole")
    bound = max(int(size_of(tmp_path / "whole") * share), 1000)
    with pytest.warns(UserWarning, match="is full at .* cache_size") as heard:
        loader = reelset.ClipLoader(dataset, cache=cache, cache_size=bound, **SMALL)
        assert content(loader) == expected
        stored = entries(cache)
        loader.set_epoch(1)
        later = content(loader)
    assert len(heard) == 1
    assert bool(stored) == bool(share) and stored.items() <= entries(cache).items()
    assert size_of(cache) <= bound and not unfinished(cache)
    loader = reelset.ClipLoader(dataset, cache=tmp_path / "whole", **SMALL)
    loader.set_epoch(1)
    assert content(loader) == later


def test_only_idle_copies_give_way_and_no_other_file(dataset, cache):
    epoch(dataset.select([0]), cache=cache)
    (old,) = entries(cache)
    bound = old.stat().st_size + 4096
    others = [cache / "mine.copy", old.with_name("notes.copy"), old.parents[1] / "incoming/a.mp4"]
    for path in others:
        path.write_text("mine")
    with pytest.warns(UserWarning, match="is full"):
        epoch(dataset.select([1]), cache=cache, cache_size=bound)
    assert list(cache.glob(f"*/??/{'?' * 32}.copy")) == [old]

    for path in cache.rglob("*"):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    epoch(dataset.select([1]), cache=cache, cache_size=bound)
    (new,) = cache.glob(f"*/??/{'?' * 32}.copy")
    assert new != old

    reelset.ClipLoader(dataset, cache=cache, cache_size=1000)
    assert not new.exists() and all(path.read_text() == "mine" for path in others)


def test_a_cache_that_cannot_be_written_serves_what_it_has(dataset, cache, expected):
    epoch(dataset.select([0, 1]), cache=cache)
    stored = entries(cache)
    # Permissions would not stop root.
    (usage,) = cache.glob("*/usage")
    usage.unlink()
    usage.mkdir()
    with pytest.warns(UserWarning, match="cannot take a video: Is a directory") as heard:
        assert epoch(dataset, cache=cache) == expected
    assert len(heard) == 1 and entries(cache) == stored


def test_a_cache_may_be_deleted_between_epochs(dataset, cache, expected):
    loader = reelset.ClipLoader(dataset, cache=cache, **SMALL)
    assert content(loader) == expected
    shutil.rmtree(cache)
    assert content(loader) == expected and len(entries(cache)) == len(LENGTHS)


def packet_places(path):
    command = ["ffprobe", "-v", "error", "-show_packets", "-of", "json", path]
    packets = json.loads(subprocess.check_output(command))["packets"]
    return [(int(packet["pos"]), int(packet["size"])) for packet in packets]


@pytest.mark.parametrize("fault", ["damaged", "refuted", "first picture"])
def test_where_a_source_is_faulty_its_clips_are_those_of_no_cache(tmp_path, cache, fault):
    path = make_video(tmp_path / "a.mp4", 99, "-c:v", "mpeg4", "-q:v", 2, "-g", 11)
    data, places = bytearray(path.read_bytes()), packet_places(path)
    start, size = places[0 if fault == "first picture" else 50]
    if fault == "refuted":
        # With `vop_coded` cleared, the packet gives no picture.
        data[start + 5] &= ~0x20
    else:
        data[start : start + size] = bytes(size)
    path.write_bytes(data)
    (tmp_path / "text.mp4").write_text("no video")
    dataset = linking(tmp_path, "a.mp4", "text.mp4", "missing.mp4")

    def outcome(row, first, **options):
        try:
            (batch,) = reelset.ClipLoader(
                dataset, pairs=[(row, [first, first + 3])], size=None, **options
            )
        except reelset.Error as error:
            return type(error), str(error)
        return claims([batch]), read_codes(batch.clips[0])

    asked = [(0, first) for first in (0, 20, 31, 40, 47, 52, 60, 70, 97)] + [(1, 0), (2, 0)]
    plain = [outcome(*pair) for pair in asked]
    assert plain[1][1] == [20, 23]
    if fault == "refuted":
        assert plain[4][1] == [47, 51]
    else:
        assert plain[4 if fault == "damaged" else 0][0] is reelset.CorruptError
    for _ in range(2):
        assert [outcome(*pair, cache=cache) for pair in asked] == plain
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is full")
        assert [outcome(*pair, cache=tmp_path / "full", cache_size=1) for pair in asked] == plain


def write_compressed(path, videos):
    schema = reelset.Features(video=reelset.Video()).arrow_schema
    cells = [{"bytes": video.read_bytes()} for video in videos]
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"video": cells}, schema), path, compression="snappy")


@pytest.mark.parametrize("form", ["ours", "datasets", "compressed", "files"])
def test_a_second_epoch_fetches_no_video(hub, tmp_path, cache, form, monkeypatch):
    noisy = f"-vf noise=alls=40:allf=t {X264}".split()
    videos = [make_video(tmp_path / f"{n}.mp4", 50, *noisy, first_code=100 * n) for n in range(2)]
    repo = hub.root / "acme/set"

    def publish(videos):
        shutil.rmtree(repo, ignore_errors=True)
        if form == "ours":
            write(repo, videos)
        elif form == "files":
            for row, video in enumerate(videos):
                hub.put(f"acme/set/{row}.mp4", video)
        else:
            writer = write_with_datasets if form == "datasets" else write_compressed
            writer(repo / "data/train.parquet", videos)

    def fetched(run, expected):
        # Each folder for byte ranges also has a memory of its own.
        monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / f"ranges-{run}"))
        dataset = reelset.open("hf://datasets/acme/set")
        hub.stats()
        assert codes(dataset, cache=cache, columns=[]) == expected
        return hub.stats()["bytes_sent"]

    publish(videos)
    assert fetched(0, [0, 100]) > videos[0].stat().st_size > 200_000
    assert fetched(1, [0, 100]) < 10_000
    publish(videos[::-1])
    fetched(2, [100, 0])


def test_a_server_that_gives_no_version_gets_no_copies(site, tmp_path, files, cache):
    site.files["/a.mp4"] = files[1].read_bytes()
    dataset = linking(tmp_path, f"{site.url}/a.mp4")
    versioned = epoch(dataset, cache=tmp_path / "versioned")
    site.habits.add("no version")
    with pytest.warns(UserWarning, match="does not say when it changes"):
        assert epoch(dataset, cache=cache) == versioned
    assert not entries(cache)


RANK = """
import sys, reelset
dataset = reelset.open(sys.argv[1])
options = dict(frames=6, stride=3, size=(32, 64), batch_size=4, cache=sys.argv[2])
loader = reelset.ClipLoader(dataset, **{**options, **eval(sys.argv[3])})
print(flush=True)
input()
try:
    sys.stdout.buffer.write(b"".join(batch.clips.tobytes() for batch in loader))
except KeyboardInterrupt:
    print("interrupted")
"""


@contextlib.contextmanager
def ranks(count, source, cache, **options):
    """Processes that begin an epoch at the same moment."""
    command = [sys.executable, "-c", RANK, source, cache, repr(options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(count)]
        for process in processes:
            stack.callback(process.kill)
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
            process.stdin.flush()
        yield processes


@pytest.mark.parametrize("bound", [None, 30_000])
def test_processes_share_a_cache_within_its_bound(folder, cache, expected, bound, monkeypatch):
    monkeypatch.setenv("REELSET_LOG", "debug")
    with ranks(3, folder, cache, cache_size=bound) as processes:
        outputs = [process.communicate(timeout=120) for process in processes]
    assert [out for out, _ in outputs] == [b"".join(expected[1])] * 3
    assert sum(log.count(b"has a new copy") for _, log in outputs) == len(entries(cache))
    assert size_of(cache) <= bound if bound else len(entries(cache)) == len(LENGTHS)
    assert not unfinished(cache)


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """A folder with one video that takes far longer to copy than any test waits."""
    folder = tmp_path_factory.mktemp("long")
    part = make_video(
        tmp_path_factory.mktemp("part") / "a.mp4", 300, "-preset", "ultrafast", "-crf", 40
    )
    ffmpeg("-stream_loop", 299, "-i", part, "-c", "copy", folder / "long.mp4")
    return folder


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_stopped_writer_holds_nobody_up_and_a_killed_one_leaves_nothing(long_video, cache):
    dataset = reelset.open(long_video)
    with ranks(1, long_video, cache) as (writer,):
        wait_until(lambda: unfinished(cache))
        # It is not stopped during one of its short turns at the folder's lock.
        with next(cache.glob("*/usage")).open() as usage:
            fcntl.flock(usage, fcntl.LOCK_EX)
            writer.send_signal(signal.SIGSTOP)
            os.waitpid(writer.pid, os.WUNTRACED)
        (batch,) = reelset.ClipLoader(dataset, cache=cache, **SMALL)
        assert read_codes(batch.clips[0]) == (batch.frame_indices[0] % 300).tolist()
    assert unfinished(cache) and not entries(cache)
    reelset.ClipLoader(dataset, cache=cache)
    assert not unfinished(cache)


def test_encoding_ends_with_the_pass(long_video, cache):
    with ranks(1, long_video, cache) as (writer,):
        wait_until(lambda: unfinished(cache))
        writer.send_signal(signal.SIGINT)
        assert writer.communicate(timeout=120)[0] == b"interrupted\n"
    batches = iter(reelset.ClipLoader(reelset.open(long_video), cache=cache, **SMALL))
    wait_until(lambda: unfinished(cache))
    del batches
    wait_until(lambda: not unfinished(cache))
    assert not entries(cache)


def test_workers_of_a_data_loader_share_the_cache(dataset, cache, expected):
    import torch

    loader = reelset.ClipLoader(dataset, cache=cache, **SMALL)
    workers = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=2, multiprocessing_context="fork"
    )
    clips = [np.asarray(clip).tobytes() for batch in workers for clip in batch.clips]
    assert clips == expected[1] and len(entries(cache)) == len(LENGTHS)
