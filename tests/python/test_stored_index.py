"""The index that a shard keeps for a video: who writes it, passes over it and doubts it."""

import json
import logging
import random
import shutil
import struct

import datasets
import numcodecs
import numpy as np
import pyarrow.parquet as pq
import pytest
import reelset
import xxhash
from containers import Videos, moved
from support import cli, ffmpeg, make_video

# Large enough to get an index.
NOISY = ("-f", "lavfi", "-i", "testsrc2=s=320x240:d=2,noise=alls=40:allf=t", "-q:v", 5)
FEATURES = {"video": reelset.Video()}
MARK = b"rsindex\x01"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return Videos(tmp_path_factory.mktemp("videos"), seconds=2)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "reelset")
    return caplog


def assert_reads(video, source, log, *, is_scanned=False):
    """The cell has the source's frames, and was scanned only if that is expected."""
    expected = reelset.VideoReader(source)[:]
    log.clear()
    assert np.array_equal(video.get_batch([45, 3]), expected[[45, 3]])
    assert len(video) == len(expected)
    assert any("scanning" in line for line in log.messages) == is_scanned
    assert any("comes from the dataset" in line for line in log.messages) != is_scanned


def shard_of(folder):
    (shard,) = (folder / "data").iterdir()
    return shard


def tables_of(shard):
    return json.loads(pq.read_metadata(shard).metadata[b"reelset"]).get("video_indexes", {})


def index_range(shard, row=0):
    """Where the index of a row lies, by the manual."""
    start, _ = tables_of(shard)["video"]
    offset, size = struct.unpack_from("<QI", shard.read_bytes(), start + 12 * row)
    offset += start + 12 * pq.read_metadata(shard).num_rows
    return slice(offset, offset + size)


def test_every_way_of_writing_stores_it(videos, tmp_path, log):
    sources = [videos["a.ts"], videos["cues.mkv"], videos["a.ts"]]
    (tmp_path / "clips").mkdir()
    for row, source in enumerate(sources):
        shutil.copy(source, tmp_path / "clips" / f"{row}{source.suffix}")
    rows = [{"video": source} for source in sources]
    for way, options in {"write": {}, "share": {"share": True}, "link": {"link": True}}.items():
        reelset.write(tmp_path / way, rows, features=FEATURES, **options)
    reelset.write(tmp_path / "append", rows[:1], features=FEATURES)
    reelset.write(tmp_path / "append", rows[1:], append=True)
    cli("build", tmp_path / "clips", tmp_path / "build")
    cli("build", tmp_path / "clips", tmp_path / "build-link", "--link")
    cli("build", tmp_path / "clips", tmp_path / "build-share", "--share")
    cli("build", tmp_path / "share", tmp_path / "build-again")
    cli("cast", tmp_path / "share", tmp_path / "cast")
    cli("cast", tmp_path / "write", tmp_path / "cast-share", "--share")
    cli("cast", tmp_path / "link", tmp_path / "cast-link", "--link")
    for folder in sorted(set(tmp_path.iterdir()) - {tmp_path / "clips"}):
        dataset = reelset.open(folder)
        for row, source in enumerate(sources):
            assert_reads(dataset[row]["video"], source, log)
    for way in ("write", "share", "build-link"):
        cli("verify", tmp_path / way)


def test_rows_that_link_to_one_file_share_its_index(videos, tmp_path):
    rows = [{"video": videos["a.ts"]}] * 50
    reelset.write(tmp_path / "set", rows, features=FEATURES, share=True)
    shard = shard_of(tmp_path / "set")
    assert shard.read_bytes().count(MARK) == 1 and index_range(shard, 49) == index_range(shard)


def test_a_push_keeps_it(hub, videos, tmp_path, log):
    sources = [videos["a.ts"], videos["cues.mkv"], videos["a.ts"]]
    rows = [{"video": source} for source in sources]
    reelset.write(tmp_path / "set", rows, features=FEATURES, share=True)
    reelset.push(tmp_path / "set", "acme/set", token="hf_good")
    dataset = reelset.open("hf://datasets/acme/set", token="hf_good")
    for row, source in enumerate(sources):
        assert_reads(dataset[row]["video"], source, log)


def test_it_follows_cells_into_lists_and_through_changes_of_columns(videos, tmp_path, log):
    ts, mkv, folder = videos["a.ts"], videos["cues.mkv"], tmp_path / "set"
    features = {"clips": [reelset.Video()], "pair": {"a": reelset.Array(), "b": reelset.Video()}}
    rows = [
        {"clips": [ts, None, mkv], "pair": {"a": np.zeros(2), "b": mkv}},
        {"clips": [], "pair": None},
        {"clips": [mkv], "pair": {"a": None, "b": ts}},
    ]
    reelset.write(folder, rows, features=features)
    reelset.add_columns(folder, {"video": [ts, None, mkv]}, features=FEATURES)
    reelset.rename_column(folder, "clips", "takes")
    first, _, last = reelset.open(folder)
    for video, source in [
        (first["takes"][0], ts),
        (first["takes"][2], mkv),
        (first["pair"]["b"], mkv),
        (first["video"], ts),
        (last["takes"][0], mkv),
        (last["pair"]["b"], ts),
        (last["video"], mkv),
    ]:
        assert_reads(video, source, log)
    cli("verify", folder)


def test_it_is_of_the_stream_that_the_column_names(videos, tmp_path, log):
    both, small = tmp_path / "both.mkv", "-c:v:1 libx264 -preset ultrafast -s:v:1 64x48 -r:v:1 25"
    ffmpeg("-i", videos["cues.mkv"], *f"-map 0:v -map 0:v -c:v:0 copy {small}".split(), both)
    features = {"video": reelset.Video(stream_index=1)}
    reelset.write(tmp_path / "set", [{"video": both}], features=features)
    cell = reelset.open(tmp_path / "set")[0]["video"]
    assert_reads(cell, reelset.VideoReader(both, stream=1), log)
    other = reelset.VideoReader(cell, stream=0)
    assert np.array_equal(other[:], reelset.VideoReader(both)[:])


def test_what_needs_none_gets_none(videos, tmp_path):
    small, text = make_video(tmp_path / "small.mkv"), b"no video " * 50_000
    rows = [{"video": video} for video in (videos.recording("h264"), small, text, None)]
    reelset.write(tmp_path / "set", rows, features=FEATURES)
    assert not tables_of(shard_of(tmp_path / "set"))


@pytest.mark.parametrize("name", ["a.nut", "a.mxf", "a.ogv"])
def test_a_container_that_only_ffmpeg_knows_by_its_first_bytes_gets_one(name, tmp_path, log):
    path = tmp_path / name
    ffmpeg(*NOISY, path)
    reelset.write(tmp_path / "set", [{"video": path}], features=FEATURES)
    assert_reads(reelset.open(tmp_path / "set")[0]["video"], path, log)


def test_a_video_after_junk_keeps_its_index_through_a_cast(tmp_path):
    ffmpeg(*NOISY, tmp_path / "a.mpg")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a.mpg").write_bytes(b"\xff" * 5000 + (tmp_path / "a.mpg").read_bytes())
    cli("build", tmp_path / "source", tmp_path / "built")
    cli("cast", tmp_path / "built", tmp_path / "copy")
    assert tables_of(shard_of(tmp_path / "built")) and tables_of(shard_of(tmp_path / "copy"))


def test_other_readers_pass_over_it_and_the_cells_are_unchanged(videos, tmp_path, log):
    source = videos["a.ts"]
    for name in ("set", "again"):
        reelset.write(tmp_path / name, [{"video": source}], features=FEATURES)
    shard = shard_of(tmp_path / "set")
    assert shard.read_bytes() == shard_of(tmp_path / "again").read_bytes()
    assert shard.read_bytes()[index_range(shard)].startswith(MARK)
    table = pq.read_table(shard)
    assert table["video"][0]["bytes"].as_py() == source.read_bytes()
    theirs = datasets.load_dataset(str(tmp_path / "set"), split="train")
    assert theirs.data["video"][0]["bytes"].as_py() == source.read_bytes()
    # This copies the footer's key, whose offsets mean nothing in the new file.
    pq.write_table(table, tmp_path / "copy.parquet")
    assert_reads(reelset.open(tmp_path / "copy.parquet")[0]["video"], source, log, is_scanned=True)


def test_a_frame_of_a_shard_with_a_thousand_videos_moves_little(hub, monkeypatch, videos, tmp_path):
    """The rows link to one file under many names, so that the shard has an index for each."""
    folder, source = hub.root / "acme/set", tmp_path / "short.ts"
    ffmpeg("-i", videos["a.ts"], "-frames:v", 20, "-an", "-c", "copy", source)
    folder.mkdir(parents=True)
    names = [folder / f"{row}.ts" for row in range(1000)]
    for name in names:
        name.hardlink_to(source)
    rows = [{"video": name} for name in names]
    reelset.write(folder, rows, features=FEATURES, link=True, overwrite=True)
    assert shard_of(folder).read_bytes().count(MARK) == len(names)
    for name in names[:634] + names[635:]:
        name.unlink()
    url = "hf://datasets/acme/set"
    frame, cost = moved(hub, monkeypatch, lambda: reelset.open(url)[634]["video"][0])
    assert np.array_equal(frame, reelset.VideoReader(source)[0])
    assert cost < 300_000 < tables_of(shard_of(folder))["video"][1]


@pytest.fixture
def written(videos, tmp_path):
    """A dataset of one transport stream, and a function that changes the bytes of its index."""
    reelset.write(tmp_path / "set", [{"video": videos["a.ts"]}], features=FEATURES)
    shard = shard_of(tmp_path / "set")
    content, place, (table, _) = shard.read_bytes(), index_range(shard), tables_of(shard)["video"]

    def replace(change):
        index = change(content[place])
        changed = bytearray(content)
        assert len(index) <= place.stop - place.start
        changed[place.start : place.start + len(index)] = index
        struct.pack_into("<I", changed, table + 8, len(index))
        shard.write_bytes(changed)
        return reelset.open(tmp_path / "set")[0]["video"]

    return replace


def sealed(block):
    return MARK + struct.pack("<Q", xxhash.xxh3_64_intdigest(block)) + block


def forged(change):
    """A change to the record inside an index, which then passes its checksum."""
    lz4 = numcodecs.LZ4()
    return lambda index: sealed(lz4.encode(change(bytearray(lz4.decode(index[16:])))))


def without_headers(record):
    """A record up to its field 19, so that a changed one is sure to fit in the old one's place."""
    return record[: record.index(b"\x9a\x01", record.rindex(b"\xf0\x2e" * 20))]


DAMAGE = {
    "a flipped bit": lambda index: index[:99] + bytes([index[99] ^ 1]) + index[100:],
    "zeros": lambda index: bytes(len(index)),
    "cut short": lambda index: index[:11],
    "a huge size": lambda index: sealed(b"\xff\xff\xff\xff" + index[20:]),
    "lists of other lengths": forged(lambda record: record[: len(record) // 2]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_passed_over_and_verify_reports_it(
    written, videos, tmp_path, log, damage
):
    assert_reads(written(DAMAGE[damage]), videos["a.ts"], log, is_scanned=True)
    done = cli("verify", tmp_path / "set", status=1)
    assert "the index that is stored for it is wrong" in done.stdout + done.stderr


def test_an_index_of_another_version_is_passed_over(written, videos, log):
    video = written(lambda index: b"rsindex\x02" + index[8:])
    assert_reads(video, videos["a.ts"], log, is_scanned=True)


def test_a_forged_index_never_crashes_a_reader_or_makes_up_a_picture(written, videos):
    frames = {frame.tobytes() for frame in reelset.VideoReader(videos["a.ts"])}
    rng = random.Random(0)

    def change(record):
        record = without_headers(record)
        record[rng.randrange(len(record))] ^= 1 << rng.randrange(8)
        return record

    read = 0
    for _ in range(60):
        try:
            video = written(forged(change))
            assert all(video[index].tobytes() in frames for index in (50, 7, -1))
            read += 1
        except reelset.Error as error:
            assert "bug in reelset" not in str(error)
    assert read > 50


def test_verify_finds_false_times(written, tmp_path):
    def slower(record):
        # Each step between two frames is 3000 ticks, and the frames' times are the last such list.
        at = record.rindex(b"\xf0\x2e" * 20)
        record[at] += 2
        return without_headers(record)

    written(forged(slower))
    done = cli("verify", tmp_path / "set", status=1)
    assert "differs from what a scan of the video finds" in done.stdout + done.stderr


def test_the_index_of_a_linked_file_that_was_replaced_is_not_believed(videos, tmp_path, log):
    linked = shutil.copy(videos["a.ts"], tmp_path / "a.ts")
    reelset.write(tmp_path / "set", [{"video": linked}], features=FEATURES, link=True)
    shutil.copy(videos["cues.mkv"], linked)
    assert_reads(reelset.open(tmp_path / "set")[0]["video"], linked, log, is_scanned=True)
    done = cli("verify", tmp_path / "set", status=1)
    assert "it was made for another file" in done.stdout + done.stderr


def test_a_change_between_the_ends_of_a_file_is_found_when_it_is_read(tmp_path):
    """Two recordings trade places in a raw stream, so its length and its ends stay the same."""
    options = (
        "-c:v",
        "libx264",
        "-preset",
        "ultrafast",
        "-qp",
        0,
        "-g",
        12,
        "-vf",
        "noise=alls=30:allf=t",
    )
    a, b, c = (
        make_video(tmp_path / f"{code}.h264", count, *options, first_code=code).read_bytes()
        for code, count in [(0, 12), (100, 24), (200, 36)]
    )
    linked = tmp_path / "joined.h264"
    linked.write_bytes(a + b + c + a)
    reelset.write(tmp_path / "set", [{"video": linked}], features=FEATURES, link=True)
    assert tables_of(shard_of(tmp_path / "set"))
    linked.write_bytes(a + c + b + a)
    dataset, expected = reelset.open(tmp_path / "set"), reelset.VideoReader(linked)[:]
    assert np.array_equal(dataset[0]["video"][40], expected[40])
    (batch,) = reelset.ClipLoader(dataset, frames=8, size=None, batch_size=1)
    assert np.array_equal(batch.clips[0], expected[batch.frame_indices[0]])
