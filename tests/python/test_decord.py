"""`reelset.decord` against the real decord, which runs the same lines in another process."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import reelset
import stand_ins
from reelset import decord
from stand_ins import VIDEOS, compare, make_videos, run_decord
from support import make_video, read_codes

READING = """
len(vr), vr.get_avg_fps(), vr.get_key_indices()
vr.next(), vr.next()
vr[0], vr[7], vr[-1], vr[-len(vr)], vr[np.int64(3)]
vr[:], vr[3:11:4], vr[-5:], vr[4:999], vr[3:3], vr[8:2:-3]
list(vr)
vr.get_batch([9, 0, 9, -1, 4]), vr.get_batch(range(3)), vr.get_batch(indices=[])
vr.get_batch(np.linspace(0, len(vr) - 1, 4)), vr.get_batch(np.array([2, 1], np.int32))
vr.get_frame_timestamp(range(len(vr))), vr.get_frame_timestamp(-1), vr.get_frame_timestamp([])
vr.get_frame_timestamp(idx=[5, -2, 5])
vr.seek_accurate(12), vr.next(), vr.next()
vr.seek(0), vr.skip_frames(), vr.next(), vr.skip_frames(num=4), vr.next()
vr[5], vr.next()
vr.get_batch([12, 3, 7]), vr.next()
vr.get_batch([3, 12, 3]), vr.next()
decord.VideoReader(path, height=32)[0].shape, decord.VideoReader(path, width=128)[:2].shape
vr[-1], vr.next()  # fails
vr.seek(0), vr.skip_frames(99), vr.next()  # fails
vr[len(vr)]  # fails
vr[-len(vr) - 1]  # fails
vr[[1, 2]]  # fails
vr.get_batch([0, len(vr)])  # fails
vr.get_batch([-len(vr) - 1])  # fails
vr.get_frame_timestamp(len(vr))  # fails
vr.seek(-1)  # fails
vr.seek_accurate(len(vr))  # fails
vr.skip_frames(0)  # fails
next(vr)  # fails
"""
OPENING = """
decord.VideoReader(open(path, "rb"))[3], decord.VideoReader(io.BytesIO(open(path, "rb").read()))[3]
(file := open(path, "rb"), reader := decord.VideoReader(file), file.close()) and reader[:]
decord.VideoReader(path, decord.cpu(0), -1, -1, 1, -1)[2], decord.VideoReader(path, width=0)[2]
decord.VideoReader(uri=path, ctx=decord.cpu(1), num_threads=-1, fault_tol=0.5)[:]
(frame := vr[0]).shape, frame.dtype, repr(frame.ctx), repr(frame.context), len(frame)
type(vr[0]) is decord.nd.NDArray, decord.ndarray is decord.nd
repr(vr[0]).splitlines()[0], str(vr[0]) == str(vr[0].asnumpy())
(frame := vr[4]).asnumpy().fill(0), frame.asnumpy()
decord.cpu(), decord.gpu(2), decord.cpu(1).device_id, decord.gpu().device_type
decord.cpu(0) == decord.cpu(), decord.cpu(0) == decord.gpu(0)
__import__("torch").utils.dlpack.from_dlpack(vr[2].to_dlpack())
vr._num_frame, decord.logging.set_level(decord.logging.ERROR), decord.logging.QUIET
vr.get_batch(__import__("torch").tensor([4, 2]))
decord.bridge.set_bridge("torch"), vr[1], vr[2:4], vr.next(), vr.get_frame_timestamp([1])
decord.bridge.reset_bridge(), vr[1]
(scope := decord.bridge.use_torch()).__enter__(), vr[1], bool(scope.__exit__(*[None] * 3)), vr[1]
decord.bridge.set_bridge("numpy")  # fails
decord.VideoReader(path + ".absent")  # fails
decord.VideoReader(path.replace("plain", "junk"))  # fails
decord.VideoReader(io.BytesIO(b"junk" * 100))  # fails
decord.VideoReader(path, "cpu")  # fails
"""
RESIZING = """
decord.VideoReader(path, width=64, height=48)[:3], decord.VideoReader(path, width=128, height=96)[9]
"""
SCRIPTS = {
    **{name: (name, READING) for name in VIDEOS},
    "opening": ("plain.mp4", OPENING),
    "resizing": ("smooth.mp4", RESIZING),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = make_videos(tmp_path_factory.mktemp("videos"))
    scripts = SCRIPTS.items()
    return {key: (str(folder / name), text.strip().splitlines()) for key, (name, text) in scripts}


@pytest.fixture(scope="module")
def theirs(jobs):
    command = [sys.executable, stand_ins.__file__]
    done = subprocess.run(command, input=pickle.dumps(jobs), capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return pickle.loads(done.stdout)


@pytest.mark.parametrize("key", SCRIPTS)
def test_a_script_gives_what_it_gives_with_decord(jobs, theirs, key):
    path, lines = jobs[key]
    # Even on a gradient, decord's resizing is this far from Pillow's. Ours is within a level.
    levels = 6 if key == "resizing" else stand_ins.LEVELS
    compare(lines, run_decord(decord, path, lines), theirs[key], levels)


@pytest.fixture
def clip(tmp_path):
    return make_video(tmp_path / "clip.mp4", 30, "-g", 10)


def test_what_decord_cannot_do(clip):
    reader = decord.VideoReader(clip)
    for position in [15, 9, 10]:
        reader.seek(position)
        assert read_codes(np.asarray(reader.next())[None]) == [position]
    assert reader.get_frame_timestamp(slice(15, 16))[0, 0] == 0.5
    assert read_codes(pickle.loads(pickle.dumps(reader))[3:5].asnumpy()) == [3, 4]
    frame = reader[0]
    assert np.shares_memory(np.from_dlpack(frame), np.asarray(frame))


def test_what_is_not_supported_is_refused_by_name(clip):
    with pytest.raises(decord.DECORDError, match=r"gpu\(1\)"):
        decord.VideoReader(clip, ctx=decord.gpu(1))
    with pytest.raises(reelset.UnsupportedError, match="mxnet"):
        decord.bridge.set_bridge("mxnet")
    for name in ["VideoLoader", "AudioReader", "AVReader"]:
        with pytest.raises(reelset.UnsupportedError, match=name):
            getattr(decord, name)(clip)


def test_a_bridge_belongs_to_its_thread(clip):
    reader, kinds = decord.VideoReader(clip), []
    with decord.bridge.use_torch():
        thread = threading.Thread(target=lambda: kinds.append(type(reader[0]).__name__))
        thread.start()
        thread.join()
        kinds.append(type(reader[0]).__name__)
    assert kinds == ["NDArray", "Tensor"]


def test_no_frame_stands_in_for_a_damaged_one(clip):
    data = bytearray(clip.read_bytes())
    middle = (data.index(b"mdat") + data.index(b"moov")) // 2
    data[middle : middle + 1000] = bytes(1000)
    clip.write_bytes(data)
    with pytest.raises(decord.DECORDError, match=r"clip\.mp4"):
        decord.VideoReader(clip)[:]
    with pytest.raises(decord.DECORDLimitReachedError):
        decord.VideoReader(clip, fault_tol=0)[:]
