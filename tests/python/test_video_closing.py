"""`VideoReader.close`, and `with`."""

import os
import pickle
import sys
import threading

import pytest
import reelset
from support import CountingFile, make_video, read_codes


@pytest.fixture
def clip(tmp_path):
    return make_video(tmp_path / "clip.mp4", 30)


def times_open(path):
    descriptors = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return sum(os.path.realpath(link) == str(path.resolve()) for link in descriptors)


def test_a_block_frees_the_file_and_keeps_the_frames(clip):
    with reelset.VideoReader(clip) as reader:
        frames = reader[3:5]
        assert times_open(clip) == 1
    assert times_open(clip) == 0
    assert read_codes(frames) == [3, 4]
    with pytest.raises(KeyError), reelset.VideoReader(clip) as reader:
        raise KeyError
    assert times_open(clip) == 0


def test_closing_lets_go_of_bytes_and_leaves_a_file_object_open(clip):
    file = CountingFile(clip.read_bytes())
    for source in [clip.read_bytes(), file]:
        references = sys.getrefcount(source)
        reader = reelset.VideoReader(source, threads=2)
        next(reader)
        assert sys.getrefcount(source) > references
        reader.close()
        assert sys.getrefcount(source) == references
    assert not file.closed


def test_any_later_use_is_an_error(clip):
    reader = reelset.VideoReader(clip)
    frames = iter(reader)
    reader.close()
    reader.close()
    for use in [
        len,
        next,
        pickle.dumps,
        reelset.VideoReader,
        reelset.Video().encode_example,
        lambda reader: reelset.VideoReader(reader, strict=False),
        lambda reader: reader[0],
        lambda reader: reader.metadata,
        lambda reader: reader.segment(0),
        lambda reader: reader.__enter__(),
        lambda _: next(frames),
    ]:
        with pytest.raises(reelset.InvalidError, match="the reader is closed"):
            use(reader)
    assert "closed" in repr(reader)


def test_what_was_made_from_a_reader_outlives_it(clip):
    with reelset.VideoReader(clip) as reader:
        segment, smaller = reader.segment(0.5), reelset.VideoReader(reader, size=(32, 64))
    with segment, smaller:
        assert read_codes(segment[:1]) + read_codes(smaller[7:8]) == [15, 7]
    assert times_open(clip) == 0


def test_a_cell_closes_before_or_after_its_first_use(clip):
    dataset = reelset.open(clip.parent)
    for is_used in [False, True]:
        with dataset[0]["video"] as reader:
            assert not is_used or len(reader) == 30
        with pytest.raises(reelset.InvalidError, match="closed"):
            reader[0]
    assert len(dataset[0]["video"]) == 30


def test_threads_get_right_frames_until_they_get_the_error(clip):
    reader, ends, has_read = reelset.VideoReader(clip), [], threading.Event()

    def read(frame):
        try:
            while read_codes(reader[[frame]]) == [frame]:
                has_read.set()
        except reelset.InvalidError as error:
            ends.append(str(error))

    threads = [threading.Thread(target=read, args=[frame]) for frame in (3, 17, 29)]
    for thread in threads:
        thread.start()
    assert has_read.wait(60)
    reader.close()
    for thread in threads:
        thread.join()
    assert ends == ["the reader is closed"] * 3
    assert times_open(clip) == 0
