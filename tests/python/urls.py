"""Ways to read a URL's bytes through reelset, and files to serve, for tests of remote data."""

import io
import random
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import reelset
from support import cli, ffmpeg

CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def fetch(url, tokens=None):
    """The whole file."""
    cells = pa.array([{"path": url}], CELL)
    return reelset.Video().embed_storage(cells, tokens).to_pylist()[0]["bytes"]


def links(*paths):
    """A Parquet file whose column `video` links to these paths."""
    file = io.BytesIO()
    schema = reelset.Features(video=reelset.Video()).arrow_schema
    pq.write_table(pa.table({"video": [{"path": str(path)} for path in paths]}, schema), file)
    return file.getvalue()


def open_url(url):
    """A seekable file over a URL."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "links.parquet").write_bytes(links(url))
        return reelset.open(folder).open_file(0, "video")


def read_at(file, start, size):
    file.seek(start)
    return file.read(size)


def npy(size, seed=0):
    file = io.BytesIO()
    np.save(file, np.frombuffer(noise(size, seed), np.uint8))
    return file.getvalue()


def copy_npy(url, folder, **options):
    """An `.npy` file as a new process reads it, which has only the cache on disk."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        done = cli("convert", url, f"{out}/copy.npy", **options)
        return done.stderr if done.returncode else Path(out, "copy.npy").read_bytes()


def archived(kind, members):
    """`kind` is `zip`, `deflated`, `tar` or `tar.gz`."""
    file = io.BytesIO()
    if kind.startswith("tar"):
        with tarfile.open(fileobj=file, mode="w:" + kind[4:]) as tar:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    else:
        method = zipfile.ZIP_DEFLATED if kind == "deflated" else zipfile.ZIP_STORED
        with zipfile.ZipFile(file, "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    return file.getvalue()


def camera_like(path, size="256x144"):
    """20 s of noisy video in 5 MB, with a key frame every second."""
    source = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r=30:d=20,noise=alls=40:allf=t"]
    rate = ["-b:v", "2M", "-maxrate", "2M", "-bufsize", "500k", "-g", 30, "-sc_threshold", 0]
    ffmpeg(*source, "-c:v", "libx264", "-preset", "ultrafast", "-bf", 2, *rate, path)
    return Path(path)


def write_with_datasets(path, videos):
    import datasets

    cells = [{"bytes": video.read_bytes(), "path": video.name} for video in videos]
    table = pa.table({"video": pa.array(cells, CELL), "label": range(len(cells))})
    features = datasets.Features(video=datasets.Video(), label=datasets.Value("int64"))
    path.parent.mkdir(parents=True, exist_ok=True)
    info = datasets.DatasetInfo(features=features)
    datasets.Dataset(table, info=info, fingerprint="videos").to_parquet(path)
