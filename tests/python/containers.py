"""One recording in many containers, and a count of the bytes that reading it moves."""

import tempfile
from pathlib import Path

from support import ffmpeg

COPY = "-c copy"
PICTURES = "-an -c copy"
FRAGMENTS = "-c copy -movflags "
RATE = "-b:v 2M -maxrate 2M -bufsize 500k -g 30"

# The name of each file, the recording that it is made from, and how.
SEEKABLE = {
    "cues.mkv": ("h264", COPY),
    "open-gop.mkv": ("open", COPY),
    "cues.webm": ("vp8", COPY),
    "mfra.mp4": ("h264", FRAGMENTS + "frag_keyframe+empty_moov"),
    "sidx.mp4": ("h264", FRAGMENTS + "dash+frag_keyframe+global_sidx+skip_trailer"),
    "moov-first.mp4": ("h264", FRAGMENTS + "frag_keyframe"),
    "cmaf.mp4": ("open", FRAGMENTS + "cmaf+frag_keyframe"),
    "mid-gop.mp4": ("h264", FRAGMENTS + "empty_moov -frag_duration 700000"),
    "long-fragments.mp4": ("h264", FRAGMENTS + "empty_moov+frag_keyframe -min_frag_duration 5M"),
    "h264.avi": ("h264", COPY + " -bsf:v h264_mp4toannexb"),
    "open-gop.avi": ("open", COPY + " -bsf:v h264_mp4toannexb"),
    "mpeg4.avi": ("mpeg4", COPY),
}
UNSEEKABLE = {
    "live.webm": ("vp8", COPY + " -live 1"),
    "bare.mp4": ("h264", FRAGMENTS + "frag_keyframe+empty_moov+skip_trailer"),
    "a.ts": ("h264", COPY),
    "mpeg2.ts": ("mpeg2", COPY),
    "a.mpg": ("mpeg2", COPY),
    "a.flv": ("h264", COPY),
    "a.wmv": ("mpeg4", COPY),
    "a.nut": ("h264", COPY),
    "a.h264": ("h264", PICTURES),
    "a.ivf": ("vp8", PICTURES),
}
CONTAINERS = SEEKABLE | UNSEEKABLE

X264 = "-c:v libx264 -preset ultrafast -sc_threshold 0 -x264-params b-pyramid=normal:bframes=3"
RECORDINGS = {
    "h264": ("mp4", f"{X264} -c:a aac"),
    "open": ("mp4", f"{X264}:open-gop=1:repeat-headers=1 -c:a aac"),
    "vp8": ("webm", "-c:v libvpx -deadline realtime -cpu-used 16 -keyint_min 30 -c:a libvorbis"),
    "mpeg4": ("avi", "-c:v mpeg4 -bf 2 -c:a mp2 -b:a 96k"),
    "mpeg2": ("mkv", "-c:v mpeg2video -bf 2 -c:a mp2 -b:a 96k"),
}


class Videos:
    """Makes each file when it is first asked for: 2 Mbit/s with sound, and a key frame a second."""

    def __init__(self, folder, seconds, size="160x96", repeats=1):
        self.folder, self.seconds, self.size, self.repeats = Path(folder), seconds, size, repeats

    def recording(self, name):
        extension, options = RECORDINGS[name]
        path = self.folder / f"recording-{name}.{extension}"
        if not path.exists():
            pictures = f"testsrc2=s={self.size}:r=30:d={self.seconds},noise=alls=40:allf=t"
            sources = ["-f", "lavfi", "-i", pictures, "-f", "lavfi", "-i", f"sine=d={self.seconds}"]
            ffmpeg(*sources, *options.split(), *RATE.split(), path)
        return path

    def __getitem__(self, name):
        path = self.folder / name
        if not path.exists():
            recording, options = CONTAINERS[name]
            source = ["-stream_loop", self.repeats - 1, "-i", self.recording(recording)]
            ffmpeg(*source, *options.split(), path)
        return path


def moved(hub, monkeypatch, read):
    """What `read` returns with a cold cache, and the bytes that the server sent for it."""
    monkeypatch.setenv("REELSET_CACHE_DIR", tempfile.mkdtemp(dir=hub.root.parent))
    hub.stats()
    return read(), hub.stats()["bytes_sent"]
