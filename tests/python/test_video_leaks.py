"""Opening videos, and failing to, leaks no memory, thread or descriptor."""

import os
from pathlib import Path

import pytest
import reelset
from support import make_video, read_codes


def held():
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident, len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))


def test_ten_thousand_opens(tmp_path):
    paths = [make_video(tmp_path / f"a.{end}", 3, width=32, height=32) for end in ("mp4", "mkv")]
    for path in list(paths):
        data = path.read_bytes()
        for name, bad in (("cut", data[:-300]), ("blank", data[:60] + bytes(900) + data[960:])):
            paths.append(path.with_stem(name))
            paths[-1].write_bytes(bad)

    def open_many(count):
        for number in range(count):
            path, threads = paths[number % 6], 2 if number % 7 == 0 else 1
            if path.stem == "a":
                assert read_codes([reelset.VideoReader(path, threads=threads)[1]]) == [1]
            else:
                with pytest.raises(reelset.CorruptError, match=f"{path.name}: .*truncated"):
                    reelset.VideoReader(path, threads=threads)

    open_many(600)
    before = held()
    open_many(10_000)
    after = held()
    # A leak of one small FFmpeg object for each open would be several times this.
    assert after[0] - before[0] < 4 << 20
    assert after[1] <= before[1] and after[2] <= before[2]
