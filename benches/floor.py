"""The floor: libavcodec, already open, given only the packets that the wanted frames depend on.

Which pictures are references is asked of libavcodec itself, so the floor owes nothing to reelset.
"""

import ctypes
import functools
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path


@functools.cache
def library() -> ctypes.CDLL:
    flags = ["pkg-config", "--cflags", "--libs", "libavformat", "libavcodec", "libavutil"]
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", str(Path(__file__).with_suffix(".c"))]
        command += ["-o", f"{folder}/floor.so", *subprocess.check_output(flags, text=True).split()]
        subprocess.run(command, check=True)
        loaded = ctypes.CDLL(f"{folder}/floor.so")
    loaded.floor_open.restype, loaded.floor_time.restype = ctypes.c_void_p, ctypes.c_int64
    return loaded


class Floor:
    def __init__(self, video: Path) -> None:
        self.handle = ctypes.c_void_p(library().floor_open(bytes(video)))
        if not self.handle:
            raise OSError(f"libavformat cannot open {video}")
        packets = range(library().floor_count(self.handle))
        self.times = [library().floor_time(self.handle, packet) for packet in packets]
        self.keys = [packet for packet in packets if library().floor_is_key(self.handle, packet)]
        self.by_frame = sorted(packets, key=self.times.__getitem__)
        self.references = self.decode(packets, references_only=True)[0]

    def decode(
        self, packets: Sequence[int], references_only: bool = False
    ) -> tuple[set[int], float]:
        """The times of the pictures that came out, and the CPU seconds that it took."""
        numbers, times = (ctypes.c_int * len(packets))(*packets), (ctypes.c_int64 * len(packets))()
        start = time.process_time()
        count = library().floor_decode(self.handle, numbers, len(packets), references_only, times)
        seconds = time.process_time() - start
        return set(times[: max(count, 0)]), seconds

    def milliseconds(self, frames: Sequence[int]) -> float:
        wanted, needed = {self.by_frame[frame] for frame in frames}, set()
        for packet in wanted:
            key = max(k for k in self.keys if k <= packet and self.times[k] <= self.times[packet])
            needed.update(p for p in range(key, packet) if self.times[p] in self.references)
        runs: list[list[int]] = []
        for packet in sorted(wanted | needed):
            follows = runs and packet - runs[-1][-1] == 1
            if not runs or (
                packet in self.keys and not follows and self.starts_anew(packet, wanted)
            ):
                runs.append([])
            runs[-1].append(packet)
        results = [self.decode(run) for run in runs]
        if not {self.times[packet] for packet in wanted} <= set().union(*(r[0] for r in results)):
            raise ValueError("the floor did not give every wanted picture")
        return 1000 * sum(seconds for _, seconds in results)

    def starts_anew(self, key: int, wanted: set[int]) -> bool:
        """Whether no wanted picture after this key frame needs the GOP before it."""
        return all(self.times[packet] >= self.times[key] for packet in wanted if packet > key)


open_floor = functools.cache(Floor)
