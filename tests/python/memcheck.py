"""The unsafe borders under valgrind: FFmpeg, the SIMD kernels and C Blosc.

scripts/test-release runs this.
"""

import json
import random
import subprocess

import numcodecs
import numpy as np
import pytest
import zarr
from support import BINARY, CLIPS, ffmpeg, make_video
from test_video_exact import ENCODINGS

FAULT = 99


def checked(*arguments, status=0):
    """Run the command, and fail on any bad access or on memory that is lost for good."""
    options = ["--quiet", f"--error-exitcode={FAULT}", "--leak-check=full", "--fair-sched=yes"]
    options += ["--errors-for-leak-kinds=definite,indirect", "--show-leak-kinds=definite,indirect"]
    command = ["valgrind", *options, BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr[:20_000]
    return done.stdout


def damaged(data, rng):
    changed = bytearray(data)
    for _ in range(rng.choice([1, 10])):
        changed[rng.randrange(len(data))] = rng.randrange(256)
    return changed[: rng.choice([None, None, rng.randrange(len(data))])]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name, options in ENCODINGS.items():
        make_video(folder / name.replace(".", "_") / name, 10, *options.split(), width=80)
    # A folder's videos are found by their endings, and read by their content.
    for path in list(folder.glob("*/*")):
        path.rename(folder / f"{path.parent.name}.mp4")
    return folder


def test_every_form_decodes(videos):
    assert json.loads(checked("verify", videos, "--json"))["cells"] == len(ENCODINGS)


def test_the_loader_resizes_and_reuses_decoders(videos):
    found = checked("bench", videos, "--size", "37x21", "--duration", 600, "--threads", 2, "--json")
    assert json.loads(found)["clips"] == len(ENCODINGS)


def test_damaged_files_and_failed_opens(videos, tmp_path):
    rng = random.Random(0)
    for path in sorted(videos.glob("*.mp4")):
        for number in range(5):
            (tmp_path / f"{number}{path.name}").write_bytes(damaged(path.read_bytes(), rng))
    report = json.loads(checked("verify", tmp_path, "--json", status=1))
    assert 0 < len(report["bad"]) < report["cells"]


@pytest.mark.parametrize("out", ["a.mp4", "a.png"])
def test_frames_on_threads_and_encoding(out, tmp_path):
    checked("frames", CLIPS, "--uniform", 5, "--size", "50x34", "-o", tmp_path / out)
    assert (tmp_path / out).stat().st_size > 0


def test_the_preset_with_sound(tmp_path):
    (tmp_path / "in").mkdir()
    sound = ["-f", "lavfi", "-i", "sine=d=0.4"]
    ffmpeg("-i", make_video(tmp_path / "a.mp4", 10), *sound, "-c:v", "copy", tmp_path / "in/a.mp4")
    checked("build", tmp_path / "in", tmp_path / "out", "--preset", "train", "--keep-audio")
    assert (tmp_path / "out/reelset.json").exists()


@pytest.mark.parametrize("name", ["blosclz", "lz4", "zstd"])
def test_blosc_whole_and_cut(name, tmp_path):
    ramp = np.arange(10_000, dtype="i4") // 7
    zarr.save_array(str(tmp_path / "a"), ramp, chunks=3000, compressor=numcodecs.Blosc(name))
    checked("convert", tmp_path / "a", tmp_path / "b.zarr")
    assert np.array_equal(zarr.load(str(tmp_path / "b.zarr")), ramp)
    chunk = (tmp_path / "a/1").read_bytes()
    (tmp_path / "a/1").write_bytes(chunk[:20] + b"\xff" * (len(chunk) - 20))
    checked("convert", tmp_path / "a", tmp_path / "c.npy", status=1)
