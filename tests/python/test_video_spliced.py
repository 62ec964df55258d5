"""Headers that change, packets with no picture, joins and false times: any read is still right."""

import dataclasses
import functools
import json
import random
import re

import datasets
import numpy as np
import pytest
import reelset
from splicing import (
    CONTAINERS,
    MESSAGES,
    SETUPS,
    START,
    Packet,
    mux,
    plain_decode,
    record,
    with_headers,
)
from support import SHARED, CountingFile, cli, ffmpeg, make_video, read_codes


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return functools.cache(functools.partial(record, tmp_path_factory.mktemp("recordings")))


def check_reads(source, expected, seed=0):
    """Each frame from a fresh reader, random batches from a used one, and all frames in order."""
    rng, count = random.Random(seed), len(expected)
    assert len(reelset.VideoReader(source)) == count
    for index in rng.sample(range(count), min(count, 40)):
        assert np.array_equal(reelset.VideoReader(source)[index], expected[index]), index
    for threads in (1, 2):
        reader = reelset.VideoReader(source, threads=threads)
        for _ in range(12):
            batch = [rng.randrange(count) for _ in range(rng.choice([1, 1, 2, 6]))]
            assert np.array_equal(reader.get_batch(batch), expected[batch]), (threads, batch)
        assert np.array_equal(np.stack(list(reader)), expected), threads
        assert np.array_equal(reader[:], expected), threads
        assert (np.diff(reader.timestamps) > 0).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("codec", "container"), [(codec, name) for codec in CONTAINERS for name in CONTAINERS[codec]]
)
def test_random_splices_read_as_their_recordings_do(codec, container, seed, recording, tmp_path):
    rng = random.Random(f"{codec} {container} {seed}")
    numbers = [rng.randrange(len(SETUPS[codec]))]
    for _ in range(3):
        numbers.append(rng.choice([n for n in range(len(SETUPS[codec])) if n != numbers[-1]]))
    recordings = [recording(codec, number) for number in numbers]
    # Seed 0 only changes headers, so that an MP4 is still read by its tables.
    parts = [with_headers(each, apart=seed > 0 and rng.random() < 0.4) for each in recordings]
    is_only_in_container = container in ("mp4", "matroska") and codec in ("h264", "hevc", "mpeg4")
    if is_only_in_container and rng.random() < 0.6:
        parts[0] = list(recordings[0].packets)
    else:
        parts[0] = with_headers(recordings[0])
    for part in parts if seed > 0 else []:
        for _ in range(rng.randrange(3)):
            part.insert(rng.randint(2, len(part)), Packet(rng.choice(MESSAGES[codec])))
    path = mux(tmp_path / "video", container, recordings[0], parts)
    expected = np.concatenate([each.frames for each in recordings])
    check_reads(rng.choice([path, path.read_bytes()]), expected, seed)


def padded(packets, size):
    """H.264 packets with filler data, which makes a large file of few pixels."""
    filler = START + b"\x0c" + b"\xff" * size + b"\x80"
    return [p if p.frame is None else dataclasses.replace(p, data=p.data + filler) for p in packets]


def verify(video, folder, status):
    """In a shard by `datasets`, since one of ours would keep the video's true index."""
    features = datasets.Features({"video": datasets.Video(decode=False)})
    rows = {"video": [{"bytes": video.read_bytes(), "path": video.name}]}
    datasets.Dataset.from_dict(rows, features).to_parquet(folder / "train.parquet")
    done = cli("verify", folder, status=status)
    return done.stdout + done.stderr


def test_a_large_local_mp4_is_checked_at_its_key_frames_and_smallest_packets(recording, tmp_path):
    first, second = recording("h264", 0), recording("h264", 1)
    parts = [first.packets] * 45 + [with_headers(second)] + [second.packets] * 45
    expected = np.concatenate([first.frames] * 45 + [second.frames] * 46)
    parts = [padded(part, 4200) for part in parts]
    check_reads(mux(tmp_path / "a.mp4", "mp4", first, parts), expected)
    verify(tmp_path / "a.mp4", tmp_path / "a", 0)
    parts[50] = [*parts[50], Packet(MESSAGES["h264"][1])]
    check_reads(mux(tmp_path / "b.mp4", "mp4", first, parts), expected)


@pytest.mark.parametrize("fault", ["headers change at packet", "holds no picture"])
def test_what_opening_cannot_afford_to_find_is_stored_or_reported(fault, recording, hub, tmp_path):
    first, second = recording("h264", 0), recording("h264", 1)
    parts = [list(first.packets) for _ in range(45)]
    if "headers" in fault:
        # They come with a picture that is no key frame, and after its data.
        last = parts[-1].pop()
        parts[-1].append(dataclasses.replace(last, data=last.data + second.headers))
    else:
        parts[-1] += padded([Packet(b"", 0)], 5000)
        parts[-1][-1] = Packet(parts[-1][-1].data)
    parts += [(second if "headers" in fault else first).packets] * 45
    path = mux(tmp_path / "a.mp4", "mp4", first, [padded(part, 4200) for part in parts])
    assert fault in verify(path, tmp_path / "a", 1)

    last = (second if "headers" in fault else first).frames[-1]
    (tmp_path / "src").mkdir()
    path = path.rename(tmp_path / "src/a.mp4")
    reelset.write(hub.root / "a/written", [{"video": path}], features={"video": reelset.Video()})
    reelset.build(tmp_path / "src", hub.root / "a/built", details=True)
    assert reelset.open(hub.root / "a/built")[0]["video_frames"] == 1080
    for name in ("a/written", "a/built"):
        cli("verify", hub.root / name)
        video = reelset.open(f"hf://datasets/{name}")[0]["video"]
        assert len(video) == 1080 and np.array_equal(video[-1], last)


@pytest.mark.parametrize("clue", ["first packet", "passing by", "damage"])
def test_a_remote_mp4_is_searched_for_headers_once_there_is_a_clue(clue, recording, hub, tmp_path):
    first, second = recording("h264", 0), recording("h264", 2 if clue == "damage" else 1)
    start = with_headers(first) if clue == "first packet" else first.packets
    parts = [padded(part, 20_000) for part in (start, with_headers(second))]
    reader = reelset.VideoReader(hub.put("a/b/c.mp4", mux(tmp_path / "a.mp4", "mp4", first, parts)))
    if clue == "passing by":
        reader[12]
    assert np.array_equal(reader[21], second.frames[9])
    assert np.array_equal(reader[5], first.frames[5])


@pytest.mark.parametrize("message", MESSAGES["h264"], ids=len)
def test_a_message_is_found_in_a_far_mp4_by_its_size_alone(message, recording, tmp_path):
    first = recording("h264", 0)
    parts = [padded(first.packets, 20_000)] * 8
    parts[5] = [*parts[5], Packet(message)]
    assert (
        len(
            reelset.VideoReader(CountingFile(mux(tmp_path / "a", "mp4", first, parts).read_bytes()))
        )
        == 96
    )
    file = CountingFile(mux(tmp_path / "b", "mp4", first, parts[:5]).read_bytes())
    assert len(reelset.VideoReader(file)) == 60 and file.count < 20_000


def test_a_long_matroska_file_is_read_by_time_past_a_change_of_headers(recording, tmp_path):
    first, second = recording("h264", 0), recording("h264", 1)
    parts = [with_headers(first), *[first.packets] * 4, with_headers(second), *[second.packets] * 4]
    path = mux(tmp_path / "a.mkv", "matroska", first, [padded(part, 10_000) for part in parts])
    assert np.array_equal(reelset.VideoReader(path).get_at_seconds([3.81])[0], second.frames[6])
    verify(path, tmp_path / "a", 0)
    parts[0] = first.packets
    path = mux(tmp_path / "b.mkv", "matroska", first, [padded(part, 10_000) for part in parts])
    assert "headers change at packet 60" in verify(path, tmp_path / "b", 1)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg2"])
@pytest.mark.parametrize("claim", ["in turn", "swapped"])
def test_times_that_misstate_the_order_of_a_later_gop(claim, codec, container, recording, tmp_path):
    source = recording(codec, 0)
    false = [dataclasses.replace(packet, frame=at) for at, packet in enumerate(source.packets)]
    if claim == "swapped":
        false = list(source.packets)
        false[2:4] = [dataclasses.replace(false[at], frame=false[5 - at].frame) for at in (2, 3)]
    assert false != source.packets
    parts = [with_headers(source), source.packets, false]
    check_reads(mux(tmp_path / "a", container, source, parts), np.concatenate([source.frames] * 3))


JOINED = {
    "live.webm": ["-c:v libvpx-vp9 -cpu-used 8 -g 5 -live 1"] * 3,
    "vp8.webm": ["-c:v libvpx -g 5"] * 2,
    "h264.mkv": SETUPS["h264"],
    "live_h264.mkv": [f"{setup} -live 1" for setup in SETUPS["h264"][2::-1]],
    "hevc.mkv": SETUPS["hevc"],
    "mpeg4.mkv": SETUPS["mpeg4"],
    "av1.mkv": SETUPS["av1"],
    "fragments.mp4": [
        f"{setup} -movflags frag_keyframe+empty_moov+default_base_moof" for setup in SETUPS["h264"]
    ],
    "h264.ts": SETUPS["h264"],
    "hevc.ts": SETUPS["hevc"],
    "mpeg2.mpg": SETUPS["mpeg2"],
}


@pytest.mark.parametrize("name", JOINED)
def test_files_that_were_appended_to_each_other_run_on(name, tmp_path):
    paths = [
        make_video(tmp_path / f"{number}{name}", 8 + number, *setup.split(), first_code=50 * number)
        for number, setup in enumerate(JOINED[name])
    ]
    joined = b"".join(path.read_bytes() for path in paths)
    expected = np.concatenate([plain_decode(path) for path in paths])
    check_reads(joined, expected)
    assert reelset.VideoReader(joined).metadata.duration == pytest.approx(
        len(expected) / 30, abs=0.2
    )


@pytest.mark.parametrize("live", [0, 1])
def test_long_appended_matroska_files_are_read_by_time(live, tmp_path):
    options = f"-c:v libx264 -preset ultrafast -g 10 -live {live} -b:v 4M -maxrate 4M -bufsize 1M"
    options += " -x264-params nal-hrd=cbr"
    parts = [
        make_video(tmp_path / f"{first}.mkv", count, *options.split(), first_code=first)
        for first, count in [(0, 40), (40, 60)]
    ]
    joined = b"".join(part.read_bytes() for part in parts)
    assert len(joined) > 1 << 20
    assert reelset.VideoReader(joined).metadata.duration == pytest.approx(100 / 30, abs=0.01)
    for frame in (5, 39, 45, 70, 99):
        assert read_codes(reelset.VideoReader(joined).get_at_seconds([frame / 30 + 0.01])) == [
            frame
        ]


def test_appended_files_of_different_codecs_are_refused(tmp_path):
    parts = [make_video(tmp_path / f"{c}.webm", 5, "-c:v", c) for c in ("libvpx", "libvpx-vp9")]
    with pytest.raises(reelset.UnsupportedError, match="joins a recording in vp9 to one in vp8"):
        reelset.VideoReader(b"".join(part.read_bytes() for part in parts))


def without_control_parameters(layer):
    """An MPEG-4 layer header by FFmpeg, as an encoder writes it that leaves `low_delay` unsaid."""
    bits = f"{int.from_bytes(layer):0{8 * len(layer)}b}"
    assert bits[21] == "1"
    bits = bits[:21] + "0" + bits[26:].rstrip("1")
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize("container", ["m4v", "avi", "mp4", "mkv", "ts"])
@pytest.mark.parametrize("header", ["says nothing", "denies them"])
def test_b_frames_that_an_mpeg4_header_does_not_announce(header, container, tmp_path):
    options = "-c:v mpeg4 -bf 2 -g 9 -q:v 2 -f m4v"
    source = make_video(tmp_path / "a.m4v", 22, *options.split())

    def change(layer):
        if header == "says nothing":
            return without_control_parameters(layer[0])
        return layer[0][:3] + bytes([layer[0][3] | 0x80]) + layer[0][4:]

    path = tmp_path / "b.m4v"
    path.write_bytes(re.sub(b"(?s)(?<=\0\0\1\x20).*?(?=\0\0\1)", change, source.read_bytes()))
    if container != "m4v":
        stamps = ("-bsf:v", "setts=pts=N/30/TB:dts=N/30/TB")
        ffmpeg("-i", path, "-c", "copy", *stamps, path := path.with_suffix(f".{container}"))
    check_reads(path, plain_decode(source))


def test_b_frames_that_an_mpeg2_header_denies(tmp_path):
    source = make_video(tmp_path / "a.m2v", 22, *SETUPS["mpeg2"][0].split())
    data = bytearray(source.read_bytes())
    for extension in re.finditer(b"\0\0\1\xb5[\x10-\x1f]", bytes(data)):
        data[extension.start() + 9] |= 0x80
    check_reads(bytes(data), plain_decode(source))


@pytest.mark.parametrize("container", ["mpeg2video", "mp4"])
def test_quantiser_matrices_that_one_picture_loads_last_into_later_gops(
    container, recording, tmp_path
):
    source = recording("mpeg2", 0)
    bits = "0011" + "1" + f"{8:08b}" + f"{24:08b}" * 63 + "000"
    extension = START + b"\xb5" + int(bits, 2).to_bytes(len(bits) // 8)
    packets = with_headers(source)
    data = packets[1].data.replace(START + b"\x01", extension + START + b"\x01", 1)
    packets[1] = dataclasses.replace(packets[1], data=data)
    expected = plain_decode(mux(tmp_path / "a.m2v", "mpeg2video", source, [packets]))
    assert not np.array_equal(expected[-1], source.frames[-1])
    check_reads(mux(tmp_path / "b", container, source, [packets]), expected)


@pytest.mark.parametrize("layout", ["-faststart", "frag_keyframe+empty_moov+default_base_moof"])
@pytest.mark.parametrize("box", [b"colrnclx\0\6\0\6\0\6", b"colrnclx\0\6", b"pasp\0\0\0\0"])
def test_a_box_that_is_too_short_for_its_fields(box, layout, tmp_path):
    path = make_video(tmp_path / "a.mp4", 4, "-c:v", "libx264", "-movflags", layout)
    data, box = bytearray(path.read_bytes()), (4 + len(box)).to_bytes(4) + box
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(parent) - 4
        size = int.from_bytes(data[at : at + 4])
        data[at : at + 4] = (size + len(box)).to_bytes(4)
    data[at + size : at + size] = box
    assert read_codes(reelset.VideoReader(data)[:]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "delimiter"), [("a.h264", b"\x09\xf0"), ("a.hevc", b"\x46\x01\x50")]
)
def test_a_stream_that_ends_on_a_delimiter(name, delimiter, tmp_path):
    path = make_video(tmp_path / name, 10, *SETUPS[name[2:]][0].split())
    check_reads(path.read_bytes() + b"\0" + START + delimiter, plain_decode(path))


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_the_videos_of_bug_reports():
    folder = SHARED / "corpus/reports"
    cases = [case for case in json.loads((folder / "cases.json").read_text()) if "frames" in case]
    assert cases
    for case in cases:
        frames = np.stack(list(reelset.VideoReader(folder / case["name"])))
        bits = frames[:, 10, 8::16, 0] > 127
        assert (bits @ (1 << np.arange(12)[::-1])).tolist() == list(range(case["frames"])), case
        patches = frames[:, 84, 16::32].astype(int)
        assert np.abs(patches - case["patches"]).max() <= case["patch_tolerance"], case
        check_reads(folder / case["name"], frames)
