"""Video stays right under another log callback, Ctrl-C, fork, a wrong index and absurd times."""

import ctypes
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import reelset
from support import cli, ffmpeg, make_video, read_codes

FFV1 = "-c:v ffv1 -level 3 -g 1"


def packets(path):
    """The offset and size of each packet of an MP4 or MOV file."""
    command = "ffprobe -v error -select_streams v -show_entries packet=size,pos -of csv=p=0"
    lines = subprocess.check_output([*command.split(), path], text=True).split()
    return [(int(line.split(",")[1]), int(line.split(",")[0])) for line in lines]


def drop_log_callback():
    """A function that takes the callback away from the libavutil that reelset has loaded."""
    maps = Path("/proc/self/maps").read_text().split()
    libraries = [ctypes.CDLL(path) for path in {word for word in maps if "/libavutil" in word}]
    assert libraries
    return lambda: [library.av_log_set_callback(None) for library in libraries]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("more", ["", "-coder 2 -context 1 -slices 9", "-pix_fmt gbrp16le"])
def test_ffv1_checksums_hold_while_another_library_takes_the_log(tmp_path, more, threads):
    path = make_video(tmp_path / "whole.mov", 8, *f"{FFV1} -slicecrc 1 {more}".split())
    whole, places = path.read_bytes(), packets(path)
    drop, done = drop_log_callback(), threading.Event()

    def keep_dropping():
        while not done.is_set():
            drop()

    thief = threading.Thread(target=keep_dropping)
    thief.start()
    try:
        assert read_codes(reelset.VideoReader(whole, threads=threads)[:]) == list(range(8))
        random = np.random.default_rng(0)
        for frame in [*range(8)] * 2:
            offset, size = places[frame]
            data = bytearray(whole)
            data[offset + random.integers(8, size)] ^= 0x10
            with pytest.raises(reelset.Error, match="damaged"):
                reelset.VideoReader(bytes(data), threads=threads)[:]
    finally:
        done.set()
        thief.join()


@pytest.mark.parametrize("options", [f"{FFV1} -slicecrc 0", "-c:v ffv1 -level 1"])
def test_ffv1_without_checksums_is_not_taken_for_damaged(tmp_path, options):
    path = make_video(tmp_path / "clip.mkv", 5, *options.split())
    assert read_codes(reelset.VideoReader(path)[:]) == list(range(5))


def test_a_loss_that_only_the_log_shows_is_seen_after_the_callback_was_dropped(tmp_path):
    data = bytearray(make_video(tmp_path / "clip.mkv", 120).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 1500] = bytes(1500)

    def outcomes():
        video = reelset.VideoReader(bytes(data))
        codes = []
        for frame in range(len(video)):
            try:
                codes += read_codes(video[[frame]])
            except reelset.Error:
                codes.append(None)
        return codes

    before = outcomes()
    drop_log_callback()()
    assert None in before
    assert outcomes() == before


@pytest.fixture(scope="module")
def long_videos(tmp_path_factory):
    """Videos that take many seconds to decode. Frame `i` has the code `i % 300`."""
    folder = tmp_path_factory.mktemp("long")
    options = ["-vf", "scale=1280:720", "-c:v", "libx264", "-preset", "ultrafast", "-g", "300"]
    part = make_video(folder / "part.mp4", 300, *options)
    for name in ["long.mp4", "long.mkv"]:
        ffmpeg("-stream_loop", 39, "-i", part, "-c", "copy", folder / name)
    return folder


def assert_ctrl_c_ends(call):
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    began = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
    assert time.monotonic() - began < 4


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("name", ["long.mp4", "long.mkv"])
def test_ctrl_c_ends_a_read_and_the_reader_stays_right(long_videos, name, threads):
    video = reelset.VideoReader(long_videos / name, size=(32, 64), threads=threads)
    assert_ctrl_c_ends(lambda: video.get_at_seconds(np.arange(9.9, 400, 10)))
    assert read_codes(video.get_at_seconds([10.5, 0.1])) == [15, 3]
    assert_ctrl_c_ends(lambda: video[9::10])
    assert read_codes(video[[19, 9, 605]]) == [19, 9, 5]
    with pytest.raises(IndexError):
        video[10**6]


def test_ctrl_c_ends_an_encode():
    frames = np.random.default_rng(0).integers(0, 256, (1000, 128, 128, 3), np.uint8)
    assert_ctrl_c_ends(lambda: reelset.Video(codec="vp9").encode_example(frames))
    assert len(reelset.VideoReader(reelset.Video().encode_example(frames[:3])["bytes"])) == 3


def run_python(script, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


FORK = """
import os, signal, sys, threading, time
import numpy as np, reelset
from support import read_codes

def fork_during(work, check):
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.3)
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        check()
        os._exit(0)
    os._exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["long.mp4", "long.mkv"])
def test_a_child_reads_from_a_reader_that_was_busy_during_the_fork(long_videos, name, threads):
    script = """
video = reelset.VideoReader(sys.argv[1], size=(32, 64), threads=int(sys.argv[2]))
def check():
    global video
    assert read_codes(video.get_at_seconds([10.5, 0.1])) == [15, 3]
    assert read_codes(video[[19, 605]]) == [19, 5]
    del video
fork_during(lambda: video.get_at_seconds(np.arange(9.9, 400, 10)), check)
"""
    run_python(FORK + script, long_videos / name, threads)


def test_a_child_does_not_wait_for_its_parents_writer(tmp_path):
    script = """
writer = reelset.VideoWriter(sys.argv[1], codec="hevc")
frame = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
writer.write(frame)
def work():
    while True:
        writer.write(frame)
def check():
    for call in [lambda: writer.write(frame), writer.close]:
        try:
            call()
        except reelset.Error as error:
            assert "make a new writer" in str(error) or "could not be written" in str(error)
        else:
            raise AssertionError("no error")
fork_during(work, check)
"""
    run_python(FORK + script, tmp_path / "out.mp4")


def test_narrow_hevc_videos_leave_the_heap_whole(tmp_path):
    script = """
import sys, numpy as np, reelset
random = np.random.default_rng(0)
for height in [32, 64]:
    for kind in [np.uint8, np.uint16] * 5:
        with reelset.VideoWriter(sys.argv[1], codec="hevc") as writer:
            for frame in random.integers(0, np.iinfo(kind).max, (3, height, 48, 3), kind):
                writer.write(frame)
        assert reelset.VideoReader(sys.argv[1])[:].shape == (3, height, 48, 3)
"""
    run_python(script, tmp_path / "out.mp4")


def segments(folder, video, times):
    rows = [{"video": video, "start": start, "end": end} for start, end in times]
    reelset.write(folder, rows, features={"video": reelset.Video()}, link=True)
    return reelset.open(folder, allow=video.parent)


def clips_of(dataset, **options):
    """The codes and frame numbers of each clip. The codes must agree with the timestamps."""
    options = {"size": (32, 64), "frames": 4, "batch_size": 2, "shuffle": False, **options}
    clips = []
    for batch in reelset.ClipLoader(dataset, start="start", end="end", **options):
        for clip, frames, times in zip(
            batch.clips, batch.frame_indices, batch.timestamps, strict=True
        ):
            assert read_codes(clip) == np.round(times * 30).tolist()
            clips.append((read_codes(clip), frames.tolist()))
    return clips


def test_a_refuted_index_is_rebuilt_once_and_its_clips_are_sampled_again(tmp_path, caplog):
    path = make_video(tmp_path / "clip.mp4", 60, *["-c:v", "mpeg4", "-q:v", "2", "-g", "12"])
    data, places = bytearray(path.read_bytes()), packets(path)
    for frame in [23, 35, 47]:
        # With `vop_coded` cleared, the packet gives no picture.
        data[places[frame][0] + 5] &= ~0x20
    path.write_bytes(data)
    times = [(first / 30, (first + 6) / 30) for first in [22, 2, 34, 46, 52, 22]]
    dataset = segments(tmp_path / "ds", path, times)
    options = {"stride": 1, "frames": 6, "window": "center"}
    with caplog.at_level(logging.DEBUG, logger="reelset"):
        clips = clips_of(dataset, threads=3, **options)
    assert sum("the index is rebuilt" in message for message in caplog.messages) == 1
    assert clips[0] == ([22, 24, 25, 26, 27, 27], [22, 23, 24, 25, 26, 26])
    assert clips[3] == ([46, 48, 49, 50, 51, 51], [44, 45, 46, 47, 48, 48])
    assert clips_of(dataset, threads=1, open_videos=1, **options) == clips


@pytest.mark.parametrize("name", ["big.mkv", "big.ts", "big.avi"])
def test_many_threads_read_clips_of_one_large_demuxed_file(tmp_path, name):
    options = "-vf scale=320:160,noise=alls=30:allf=t -c:v libx264 -preset ultrafast -qp 4 -g 12"
    path = make_video(tmp_path / name, 300, *options.split())
    assert path.stat().st_size > 8 << 20
    firsts = np.random.default_rng(0).integers(0, 290, 40).tolist()
    dataset = segments(tmp_path / "ds", path, [(n / 30, (n + 4) / 30) for n in firsts])
    expected = [([*range(first, first + 4)],) * 2 for first in firsts]
    assert clips_of(dataset, stride=1, threads=4) == expected


ABSURD = [math.nan, math.inf, -math.inf, 1e300, -1e300, 2.0**63, 2.0**64 / 1000]


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv"])
def test_absurd_times_are_errors(long_videos, name):
    for seconds in ABSURD:
        video = reelset.VideoReader(long_videos / name)
        with pytest.raises(reelset.Error, match="outside"):
            video.get_at_seconds([1.0, seconds])
        with pytest.raises(reelset.Error, match="outside"):
            video.get_at_seconds(seconds, tolerance=math.inf)
        with pytest.raises(reelset.Error):
            video.segment(seconds)
        if seconds != math.inf:
            with pytest.raises(reelset.Error):
                video.segment(1.0, seconds)
        with pytest.raises(reelset.Error, match="frame rate"):
            reelset.VideoWriter(long_videos / "out.mp4", frame_rate=seconds)
    assert len(video.segment(399.0, math.inf)) == 30


def test_a_loader_refuses_absurd_starts_and_keeps_late_ends(tmp_path):
    path = make_video(tmp_path / "clip.mp4")
    for number, start in enumerate(ABSURD):
        with pytest.raises(reelset.Error):
            clips_of(segments(tmp_path / str(number), path, [(start, 0.5)]))
    dataset = segments(tmp_path / "late", path, [(0.0, 1e300), (0.0, math.inf)])
    assert clips_of(dataset) == [([0, 9, 19, 29],) * 2] * 2


def test_a_frame_that_lasts_too_long_for_the_preset_is_refused(tmp_path):
    late = r"setts=ts=if(gte(N\,5)\,TS+300000000\,TS)"
    make_video(tmp_path / "in" / "clip.mkv", 10, "-c:v", "mpeg4", "-bsf:v", late)
    done = cli("build", tmp_path / "in", tmp_path / "out", "--preset", "train", status=1)
    assert "frame 4 lasts more than" in done.stderr
