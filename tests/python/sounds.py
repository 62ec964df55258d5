"""Generated sound in every form that is read, and what the `ffmpeg` program makes of it."""

import itertools
import struct
from pathlib import Path

import numpy as np
from support import ffmpeg, linked_ffmpeg

AAC = "-c:a aac -aac_pns 0"
FRAGMENTS = "-movflags +empty_moov+delay_moov+default_base_moof -frag_duration 300000"

# Each name has its rate, its channels and ffmpeg's options. "piped" ones are written to a pipe.
LOSSLESS = {
    "u8.wav": (8000, 1, "-c:a pcm_u8"),
    "s16.wav": (44100, 2, ""),
    "s24.wav": (48000, 2, "-c:a pcm_s24le"),
    "s32.wav": (16000, 3, "-c:a pcm_s32le"),
    "f32.wav": (22050, 1, "-c:a pcm_f32le"),
    "f64.wav": (8000, 2, "-c:a pcm_f64le"),
    "six.wav": (16000, 6, ""),
    "rf64.wav": (16000, 2, "-rf64 always"),
    "piped.wav": (16000, 2, "-f wav"),
    "piped_rf64.wav": (16000, 1, "-f wav -rf64 always"),
    "alaw.wav": (8000, 1, "-c:a pcm_alaw"),
    "mulaw.wav": (8000, 2, "-c:a pcm_mulaw"),
    "s16.flac": (44100, 2, "-sample_fmt s16"),
    "s24.flac": (96000, 2, "-sample_fmt s32"),
    "six.flac": (16000, 6, "-sample_fmt s16"),
    "odd.flac": (12345, 1, "-sample_fmt s16 -frame_size 100"),
    "piped.flac": (16000, 1, "-f flac"),
    "flac.ogg": (44100, 2, "-c:a flac"),
    "flac.mka": (44100, 1, "-c:a flac"),
    "flac.mp4": (48000, 2, "-c:a flac -strict -2"),
    "alac.m4a": (44100, 2, "-c:a alac -sample_fmt s16p"),
    "alac_six.m4a": (48000, 6, "-c:a alac"),
    "alac.caf": (44100, 1, "-c:a alac"),
    "s16.aiff": (22050, 2, ""),
    "s24.caf": (22050, 2, "-c:a pcm_s24be"),
    "s16.mov": (48000, 2, "-c:a pcm_s16le"),
    "s24_fragments.mov": (8000, 2, f"-c:a pcm_s24be {FRAGMENTS}"),
    "s16.mka": (44100, 2, "-c:a pcm_s16le"),
    "s16.avi": (44100, 1, "-c:a pcm_s16le"),
}
# These mark their priming and their padding, and so hold exactly the samples that were encoded.
GAPLESS = {
    "stereo.mp3": (44100, 2, ""),
    "vbr.mp3": (48000, 1, "-q:a 6"),
    "mpeg2.mp3": (22050, 2, "-b:a 32k"),
    "mpeg25.mp3": (8000, 1, ""),
    "aac.m4a": (44100, 2, AAC),
    "aac_six.m4a": (48000, 6, AAC),
    "aac_low.m4a": (16000, 1, AAC),
    "aac_fragments.m4a": (48000, 1, f"{AAC} {FRAGMENTS}"),
    "mp3.mp4": (44100, 2, "-c:a libmp3lame"),
    "opus.ogg": (48000, 2, "-c:a libopus"),
    "speech.opus": (48000, 1, "-b:a 12k -application voip -frame_duration 60"),
    "six.opus": (48000, 6, ""),
    "opus.webm": (48000, 2, ""),
    "opus.mp4": (48000, 2, "-c:a libopus -strict -2"),
    "opus.ts": (48000, 2, "-c:a libopus"),
    "short_packets.m2ts": (48000, 1, "-c:a libopus -frame_duration 2.5"),
    "vorbis.ogg": (44100, 2, ""),
    "six.ogg": (48000, 6, "-page_duration 20000"),
}
# These mark nothing, and so hold all that their packets decode to.
UNMARKED = {
    "piped.mp3": (44100, 1, "-f mp3 -q:a 4"),
    "layer2.mp2": (48000, 2, ""),
    "adts.aac": (44100, 2, AAC),
    "bare.ac3": (44100, 2, ""),
    "six.eac3": (48000, 6, ""),
    "ac3.mka": (48000, 6, "-c:a ac3"),
    "aac.ts": (48000, 2, AAC),
    "mp2.ts": (48000, 1, ""),
    "ac3.ts": (48000, 2, "-c:a ac3"),
    "mp3.avi": (44100, 2, "-c:a libmp3lame"),
    "aac.flv": (44100, 1, AAC),
    "vorbis.webm": (44100, 1, "-c:a libvorbis"),
    "adpcm.wav": (8000, 1, "-c:a adpcm_ima_wav"),
}
FORMS = LOSSLESS | GAPLESS | UNMARKED
SECONDS = 1.24


def tones(rate, channels=1, seconds=SECONDS):
    """(channels, samples) of rising tones, in which no stretch and no channel comes twice."""
    times = np.arange(round(rate * seconds)) / rate
    # Encoders keep only the bass of the fourth of six channels.
    pitches = [40 if (channels, k) == (6, 3) else 300 + 170 * k for k in range(channels)]
    rows = [
        0.3 * np.sin(2 * np.pi * pitch * times * (1 + times / 5 / seconds)) for pitch in pitches
    ]
    return np.array(rows, np.float32)


def encode(path, samples, rate, options=""):
    path = Path(path)
    source = ["-f", "f32le", "-ar", rate, "-ac", len(samples), "-i", "-", *options.split()]
    if path.name.startswith("piped"):
        path.write_bytes(ffmpeg(*source, "-", input=samples.T.tobytes()))
    else:
        ffmpeg(*source, path, input=samples.T.tobytes())
    return path


def make_sound(folder, name, seconds=SECONDS):
    rate, channels, options = FORMS[name]
    return encode(Path(folder) / name, tones(rate, channels, seconds), rate, options)


def plain_decode(path, channels):
    """All that the `ffmpeg` program decodes, from the top."""
    decoder = ["-c:a", "mp2float"] if "2." in Path(path).name and "mp2" in Path(path).name else []
    raw = linked_ffmpeg(*decoder, "-i", path, "-f", "f32le", "-")
    return np.frombuffer(raw, "<f4").reshape(-1, channels).T


def id3v2(content):
    size = bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0))
    return b"ID3\x04\0\0" + size + content


def ape_tag(content, header=True):
    item = struct.pack("<II", len(content), 2) + b"Cover Art (Front)\0" + content

    def block(flags):
        return b"APETAGEX" + struct.pack("<IIII8x", 2000, len(item) + 32, 1, flags)

    return block(0xA000_0000) + item + block(0x8000_0000) if header else item + block(0)


ID3V1 = b"TAG" + b"a title".ljust(125, b"\0")


def spans(length, rng, count=8):
    """Ranges at both ends, around the borders of packets, and at random."""
    yield from [(0, 1), (length - 1, length), (length - 900, length), (5, 5)]
    for size, step in itertools.product((960, 1024, 1152), (-1, 0)):
        start = min(size * rng.randint(1, 7) + step, length)
        yield start, min(start + 300, length)
    for _ in range(count):
        start = rng.randrange(length)
        yield start, min(start + rng.randint(1, 3000), length)
