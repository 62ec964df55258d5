"""Checks that a saved segment has exactly its frames, in reelset, torchcodec and `ffmpeg`."""

import random
from fractions import Fraction

import av
import numpy as np
import pytest
import reelset
from support import ffmpeg
from torchcodec.decoders import VideoDecoder


def frame_tables(paths, folder, stream="V:0", before=()):
    """For each file, the time and the checksum of every frame that `ffmpeg` decodes from it."""
    inputs, outputs = [], []
    for number, path in enumerate(paths):
        inputs += [*before, "-threads", 1, "-i", path]
        outputs += ["-map", f"{number}:{stream}", "-vsync", "passthrough", "-enc_time_base", -1]
        outputs += ["-f", "framemd5", folder / f"{number}.md5"]
    ffmpeg(*inputs, *outputs)
    tables = []
    for number in range(len(paths)):
        lines = (folder / f"{number}.md5").read_text().splitlines()
        tick = Fraction(next(line for line in lines if line.startswith("#tb")).split()[-1])
        rows = [line.split(",") for line in lines if not line.startswith("#")]
        tables.append(([float(int(row[2]) * tick) for row in rows], [row[5] for row in rows]))
    return tables


def torchcodec_of(path):
    return VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=1)


def segment_of(reader, start, stop):
    """The segment of these frame numbers."""
    times = reader.timestamps
    segment = reader.segment(times[start], times[stop] if stop < len(reader) else None)
    assert len(segment) == stop - start
    return segment


def random_spans(reader, count, seed):
    """Short and long spans, many of which begin or end just beside a key frame."""
    rng, frames = random.Random(seed), len(reader)
    edges = [*reader.key_frames.tolist(), frames]

    def frame():
        near = rng.choice(edges) + rng.randint(-3, 1)
        return near % frames if rng.random() < 0.6 else rng.randrange(frames)

    spans = []
    for _ in range(count):
        start = frame()
        stop = rng.choice([start + rng.randint(1, 4), frame() + 1, frames])
        spans.append((start, min(max(stop, start + 1), frames)))
    return spans


def check_cuts(source, spans, folder):
    """Saves each span of frame numbers, and the whole video, and reads them in all three."""
    reader = reelset.VideoReader(source)
    frames, times = reader[:], reader.timestamps
    ((_, checksums),) = frame_tables([source], folder, reader.metadata.stream)
    assert len(checksums) == len(reader)
    spans = [(0, len(reader)), *spans]
    paths = [folder / f"cut-{start}-{stop}.mp4" for start, stop in spans]
    for path, span in zip(paths, spans, strict=True):
        segment_of(reader, *span).save(path)

    # torchcodec misreads some of the sources, and rounds colours its own way.
    converted = torchcodec_of(paths[0])[:].numpy()
    assert np.abs(converted.astype(int) - frames).mean(axis=(1, 2, 3)).max() < 4
    # FFmpeg 5.1 gives out the hidden frames of AV1, unless it is told to seek.
    before = ("-ss", 0) if reader.metadata.codec == "av1" else ()
    tables = frame_tables(paths, folder, before=before)
    for path, (start, stop), table in zip(paths, spans, tables, strict=True):
        expected_times = pytest.approx(times[start:stop] - times[start], abs=1e-6)
        assert table == (expected_times, checksums[start:stop]), path
        # PyAV brings a recent FFmpeg.
        with av.open(path) as file:
            assert [frame.time for frame in file.decode(video=0)] == expected_times, path

        cut = reelset.VideoReader(path)
        assert np.array_equal(cut[:], frames[start:stop]), path
        assert cut.timestamps == expected_times and cut.metadata.start_time == 0, path
        duration = segment_of(reader, start, stop).metadata.duration
        assert cut.metadata.duration == pytest.approx(duration, abs=1.1e-3), path

        decoder = torchcodec_of(path)
        assert len(decoder) == stop - start, path
        batch = decoder.get_frames_in_range(0, len(decoder))
        assert np.array_equal(batch.data, converted[start:stop]), path
        assert batch.pts_seconds.numpy() == expected_times, path
        rng = random.Random(start)
        # Going backwards makes each read a seek. Leading pictures lie just before a key frame.
        keys = [key - start for key in reader.key_frames if start < key <= stop]
        chosen = {0, *rng.choices(range(stop - start), k=4), *(key - 1 for key in keys[:3])}
        for index in sorted(map(int, chosen), reverse=True):
            assert np.array_equal(decoder[index], converted[start + index]), (path, index)
            assert np.array_equal(cut[index], frames[start + index]), (path, index)
