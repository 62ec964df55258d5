"""The repaired wheel stands alone, and beside other packages that carry an FFmpeg or an Arrow.

scripts/test-release runs this with the wheel on the path.
"""

import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import reelset
from support import make_video

# How each package shows that it works.
USES = {
    "reelset": "assert read_codes(reelset.VideoReader(path)[3:5]) == [3, 4]; "
    "assert reelset.Video().encode_example(coded_frames(2))['bytes']",
    "torch": "assert torch.ones(3).sum() == 3",
    "pyarrow": "assert pyarrow.table(__import__('reelset').open(path)).num_rows == 1",
    "duckdb": "assert duckdb.sql('select 7').fetchall() == [(7,)]",
    "torchcodec": "assert torchcodec.decoders.VideoDecoder(path)[3].shape == (3, 64, 128)",
    "av": "assert len(list(av.open(path).decode(video=0))) == 30",
    "cv2": "assert cv2.VideoCapture(path).read()[1].shape == (64, 128, 3)",
}
PEERS = list(USES)[1:]
ORDERS = [
    *(["reelset", peer] for peer in PEERS),
    *([peer, "reelset"] for peer in PEERS),
    ["reelset", *PEERS],
    [*reversed(PEERS), "reelset"],
    [*PEERS[3:], "reelset", *PEERS[:3]],
]
# What every manylinux system has.
SYSTEM = re.compile(r"lib(c|m|mvec|dl|pthread|z|gcc_s|stdc\+\+)\.so|ld-linux")


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_packages_work_in_any_order_of_import(order, tmp_path):
    lines = [f"import {', '.join(order)}", "from support import coded_frames, read_codes"]
    lines += [
        f"path = {str(make_video(tmp_path / 'a.mp4'))!r}",
        *(USES[name] for name in order * 2),
    ]
    command = [sys.executable, "-c", "\n".join(lines)]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_it_carries_all_that_it_needs_with_the_licences():
    listed = subprocess.check_output(["ldd", reelset._reelset.__file__], text=True)
    places = re.findall(r"=> (.*?)(?: \(0x\w+\))?$", listed, re.M)
    carried = [place for place in places if "reelset.libs" in place]
    assert [place for place in places if place not in carried and not SYSTEM.search(place)] == []
    assert any("libavcodec" in place for place in carried)
    wheel = distribution("reelset")
    assert "GPL-2.0-or-later" in wheel.metadata["License-Expression"]
    assert "GNU GENERAL PUBLIC LICENSE" in wheel.read_text("licenses/ffmpeg")
    assert "MPL-2.0" in wheel.metadata["License-Expression"]
    assert "Mozilla Public License" in wheel.read_text("licenses/symphonia")
    assert "Apache License" in wheel.read_text("licenses/LICENSE")
