"""Videos that are spliced from the packets of several recordings, as no encoder writes them."""

import dataclasses
import fractions
import re

import av
import numpy as np
import reelset
from support import ffmpeg, make_video

FRAMES, RATE = 12, 30
X264 = "-c:v libx264 -preset veryfast -g 4 -sc_threshold 0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=4:open-gop=0"
MPEG = "-g 4 -q:v 3 -flags +cgop -sc_threshold 1000000000"
AV1 = "-c:v libaom-av1 -cpu-used 8 -g 4 -keyint_min 4"
MATRIX = "-intra_matrix " + ",".join(["8"] + ["40"] * 63)
# For each codec, ways to encode whose headers differ.
SETUPS = {
    "h264": [
        f"{X264} -bf 2 -crf 18",
        f"{X264} -bf 2 -crf 30",
        f"{X264} -profile:v baseline",
        f"{X264} -bf 0 -colorspace bt709 -color_range pc",
    ],
    "hevc": [f"{X265}:bframes=2", f"{X265}:bframes=2:cbqpoffs=6", f"{X265}:bframes=0:ctu=16"],
    "mpeg1": [f"-c:v mpeg1video {MPEG}", f"-c:v mpeg1video {MPEG} -bf 1 {MATRIX}"],
    "mpeg2": [f"-c:v mpeg2video {MPEG} -bf 2", f"-c:v mpeg2video {MPEG} {MATRIX}"],
    "mpeg4": [f"-c:v mpeg4 {MPEG}", f"-c:v mpeg4 {MPEG} -bf 2 -mpeg_quant 1 {MATRIX}"],
    "av1": [AV1, f"{AV1} -enable-cdef 0 -enable-restoration 0"],
}
CONTAINERS = {
    "h264": ["mp4", "matroska", "mpegts", "avi", "h264"],
    "hevc": ["mp4", "matroska", "mpegts", "hevc"],
    "mpeg1": ["mp4", "matroska", "mpeg1video"],
    "mpeg2": ["mp4", "matroska", "mpegts", "avi", "mpeg2video"],
    "mpeg4": ["mp4", "matroska", "avi", "m4v"],
    "av1": ["mp4", "matroska", "ivf"],
}
START = b"\0\0\1"
USER_DATA = b"\x05\x14" + b"camera's own words.." + b"\x80"
# For each codec, packets that hold no picture.
MESSAGES = {
    "h264": [START + b"\x06" + USER_DATA, START + b"\x0c" + b"\xff" * 700 + b"\x80"],
    "hevc": [START + b"\x4e\x01" + USER_DATA, START + b"\x4c\x01" + b"\xff" * 700 + b"\x80"],
    "mpeg1": [START + b"\xb2camera's own words"],
    "mpeg2": [START + b"\xb2camera's own words"],
    "mpeg4": [START + b"\xb2camera", START + b"\xb2camera's own words, and more"],
    "av1": [b"\x2a\x04\x06\x01\x02\x80"],
}


@dataclasses.dataclass(frozen=True)
class Packet:
    data: bytes
    # The frame's number in its recording, or None if it holds no picture.
    frame: int | None = None
    is_key: bool = False


@dataclasses.dataclass
class Recording:
    path: object
    headers: bytes
    # They carry no headers.
    packets: list
    frames: np.ndarray


def plain_decode(path):
    """Decoded by the `ffmpeg` program into lone pictures, which reelset only converts."""
    copy = path.with_name(path.name + ".plain.mkv")
    stored = reelset.VideoReader(path).metadata.pixel_format
    same_range = "scale=in_range=pc:out_range=pc," if "yuvj" in stored else ""
    ffmpeg("-i", path, "-vf", f"{same_range}setpts=N/30/TB", "-vsync", "passthrough",
           "-c:v", "ffv1", "-g", 1, "-pix_fmt", "yuv420p", copy)  # fmt: skip
    return reelset.VideoReader(copy)[:]


def split_headers(codec, data):
    """The headers with which a packet begins, and the rest."""
    if codec == "av1":
        data = data.removeprefix(b"\x12\0")
        at = 2 + data[1] if data[0] == 0x0A else 0
    elif codec in ("h264", "hevc"):
        at = 0
    else:
        at = re.search(START + (b"[\xb3\xb6]" if codec == "mpeg4" else b"[\xb8\0]"), data).start()
    return data[:at], data[at:]


def record(folder, codec, number):
    options = SETUPS[codec][number].split()
    path = make_video(folder / f"{codec}{number}.nut", FRAMES, *options, first_code=100 * number)
    with av.open(path) as file:
        headers = file.streams.video[0].codec_context.extradata or b""
        stored = [packet for packet in file.demux() if packet.size]
        times = sorted(packet.pts for packet in stored)
        packets = []
        for packet in stored:
            own_headers, data = split_headers(codec, bytes(packet))
            headers = own_headers or headers
            packets.append(Packet(data, times.index(packet.pts), packet.is_keyframe))
    return Recording(path, headers, packets, plain_decode(path))


def with_headers(recording, apart=False):
    """The recording's packets, with its headers once: in the first, or in a packet before it."""
    first, *rest = recording.packets
    if apart:
        return [Packet(recording.headers), first, *rest]
    return [dataclasses.replace(first, data=recording.headers + first.data), *rest]


def mux(path, container, template, parts, **options):
    """Write lists of packets one after the other. The file's own header is that of `template`."""
    if container in ("h264", "hevc", "mpeg1video", "mpeg2video", "m4v"):
        path.write_bytes(b"".join(packet.data for part in parts for packet in part))
        return path
    with av.open(template.path) as source, av.open(path, "w", container, options) as out:
        stream = out.add_stream_from_template(source.streams.video[0], opaque=True)
        stream.time_base = fractions.Fraction(1, RATE)
        stream.codec_context.codec_tag = "\0\0\0\0"
        if container == "mpegts":
            # The muxer would repeat them at each key frame.
            stream.codec_context.extradata = None
        start = 0
        for part in parts:
            # A packet with no picture takes a turn of its own, as it does in a camera.
            turns = [at for at, packet in enumerate(part) if packet.frame is not None]
            for at, packet in enumerate(part):
                stored = av.Packet(packet.data)
                stored.stream, stored.time_base = stream, fractions.Fraction(1, RATE)
                stored.dts, stored.duration = start + at, 1
                turn = at if packet.frame is None else turns[packet.frame]
                stored.pts = stored.dts if container == "avi" else start + turn + 8
                stored.is_keyframe = packet.is_key
                out.mux(stored)
            start += len(part)
    return path
