"""Running the same lines through a stand-in and its peer, and the videos to run them on.

As a program it runs lines through decord, which shares no process with another FFmpeg.
"""

import dataclasses
import io
import pickle
import sys
from fractions import Fraction

import numpy as np
from support import ffmpeg

# FFmpeg's fast conversion to RGB is this far from the exact one.
LEVELS = 3
_GAPS = ["-vf", "select='lt(n,10)+not(mod(n,4))'", "-fps_mode", "vfr", "-bf", 0]
_ENCODED = {
    "plain.mp4": [],
    "plain.mkv": [],
    "vp9.webm": [],
    "mpeg4.avi": ["-c:v", "mpeg4"],
    "ntsc.mp4": ["-r", "30000/1001"],
    "late.mp4": ["-output_ts_offset", 1.5],
    "late.mkv": ["-output_ts_offset", 1.5],
    "variable.mp4": _GAPS,
    "tagged.mp4": ["-vf", "setsar=4/3", "-color_trc", "bt709", "-color_primaries", "bt709"],
}
_TURNS = {f"turned{degrees}.mp4": degrees for degrees in (90, 180, 270)}
VIDEOS = [*_ENCODED, *_TURNS]


def make_videos(folder):
    """One second at 96x64 in each of `VIDEOS`, and some files for single tests."""

    def encode(name, *options, source="testsrc2=s=96x64:r=30:d=1"):
        ffmpeg(
            "-f", "lavfi", "-i", source, "-g", 10, "-pix_fmt", "yuv420p", *options, folder / name
        )

    for name, options in _ENCODED.items():
        encode(name, *options)
    plain = folder / "plain.mp4"
    for name, degrees in _TURNS.items():
        ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", folder / name)
    # Filters agree on gradients, and differ at edges.
    smooth = "color=s=96x64:r=30:d=1,geq=lum=60+X+N:cb=110+Y/4:cr=140-X/8"
    encode("smooth.mp4", "-crf", 5, source=smooth)
    encode("deep.mp4", "-pix_fmt", "yuv420p10le", "-colorspace", "bt709", source=smooth)
    sound = ["-f", "lavfi", "-i", "sine=d=1"]
    maps = ["-map", 0, "-map", 1, "-map", 2, "-c:v", "copy"]
    ffmpeg(*sound, "-i", plain, "-i", folder / "smooth.mp4", *maps, folder / "streams.mp4")
    (folder / "junk.mp4").write_bytes(b"junk" * 100)
    return folder


@dataclasses.dataclass
class Raised:
    kind: str


def plain(value):
    """A result as built-in types and NumPy arrays, with the names of its classes."""
    kind = type(value).__name__
    if dataclasses.is_dataclass(value) and kind != "DECORDContext":
        return kind, [
            (one.name, plain(getattr(value, one.name))) for one in dataclasses.fields(value)
        ]
    if isinstance(value, list | tuple):
        return kind, [plain(item) for item in value]
    if kind in ("Tensor", "NDArray", "ndarray"):
        return kind, value.asnumpy() if kind == "NDArray" else np.asarray(value)
    return value if isinstance(value, int | float | Fraction | str | None) else repr(value)


def run(lines, names):
    """What each line gives or raises."""
    results = []
    for line in lines:
        try:
            results.append(plain(eval(line, {"np": np, "io": io, **names})))
        except Exception as error:
            results.append(Raised(type(error).__name__))
    return results


def assert_same(ours, theirs, line, levels=LEVELS):
    if isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), line
        if theirs.ndim >= 3:
            tolerance = levels if theirs.dtype == np.uint8 else levels / 255
        else:
            tolerance = 1e-6 if theirs.dtype == np.float32 else 0
        difference = np.abs(ours.astype(float) - theirs).max(initial=0)
        assert difference <= tolerance, f"{line} differs by {difference}"
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list | tuple) and len(ours) == len(theirs), f"{line}: {ours}"
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other, line, levels)
    else:
        assert ours == theirs, f"{line}: {ours} for {theirs}"


def compare(lines, ours, theirs, levels=LEVELS):
    """A line that ends in `# fails` must raise in the peer, and no other may."""
    for line, own, other in zip(lines, ours, theirs, strict=True):
        assert isinstance(other, Raised) == line.endswith("# fails"), f"{line}: the peer's {other}"
        assert_same(own, other, line, levels)


def run_decord(package, path, lines):
    return run(lines, {"decord": package, "path": path, "vr": package.VideoReader(path)})


if __name__ == "__main__":
    import decord
    import stand_ins

    jobs = pickle.load(sys.stdin.buffer)
    results = {key: stand_ins.run_decord(decord, *job) for key, job in jobs.items()}
    pickle.dump(results, sys.stdout.buffer)
