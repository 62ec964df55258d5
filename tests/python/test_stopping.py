"""Commands and calls end on a signal, tidy up, and can be run again after `kill -9`."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import reelset
from servers import running
from support import BINARY, CLIPS, cli

PROGRAMS = {"binary": [BINARY], "script": [sys.executable, "-m", "reelset"]}
SLOW_OUTPUTS = {
    "out.npz": ["--compress"],
    "out.zarr": ["--compressor", '{"id": "bz2", "level": 1}'],
}


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """A file that takes some tenths of a second to compress."""
    path = tmp_path_factory.mktemp("noise") / "noise.npy"
    np.save(path, np.random.default_rng(0).integers(0, 16, 24 << 20, np.uint8))
    return path


@pytest.fixture
def silent_server():
    """It accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


def started_with(ignored=()):
    """Options for a process that ignores just these signals, whatever the tests inherited."""

    def set_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    return {"preexec_fn": set_signals}


def freeze_while_writing(process, folder):
    """Stop the process once it has written something under a hidden name."""
    while True:
        assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if any(path.is_file() and path.stat().st_size for path in folder.rglob("*")):
            assert all(name.startswith(".reelset-") for name in os.listdir(folder))
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("program", "out"), [("binary", "out.npz"), ("script", "out.zarr")])
def test_a_signal_ends_convert_and_leaves_nothing(tmp_path, noise, program, out, number):
    command = [*PROGRAMS[program], "convert", noise, tmp_path / out, *SLOW_OUTPUTS[out]]
    with running(command, **started_with()) as process:
        freeze_while_writing(process, tmp_path)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 130
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "command",
    [
        "info",
        "head",
        "verify",
        "bench",
        "frames --uniform 2 -o a.npy",
        "preview -o a.png",
        "convert a.npz",
        "export out",
    ],
)
def test_sigterm_ends_every_command_that_waits(tmp_path, silent_server, command):
    name, *rest = command.split()
    url = f"http://127.0.0.1:{silent_server.getsockname()[1]}/a.parquet"
    with (
        running([BINARY, name, url, *rest], cwd=tmp_path, **started_with()) as process,
        silent_server.accept()[0],
    ):
        process.terminate()
        assert process.wait(20) == 130


@pytest.mark.parametrize("program", PROGRAMS)
def test_ignored_signals_stay_ignored(tmp_path, noise, program):
    ignored = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    command = [*PROGRAMS[program], "convert", noise, tmp_path / "out.npz", "--compress"]
    with running(command, **started_with(ignored)) as process:
        freeze_while_writing(process, tmp_path)
        for number in (*ignored, signal.SIGCONT):
            process.send_signal(number)
        assert process.wait(120) == 0


@pytest.mark.parametrize("out", SLOW_OUTPUTS)
def test_a_rerun_clears_a_killed_writers_files_and_not_a_running_ones(tmp_path, noise, out):
    arguments = ["convert", noise, tmp_path / out]
    with running([BINARY, *arguments, *SLOW_OUTPUTS[out]]) as process:
        freeze_while_writing(process, tmp_path)
        unfinished = set(os.listdir(tmp_path))
        cli(*arguments)
        assert set(os.listdir(tmp_path)) == {out, *unfinished}
    cli(*arguments, "--overwrite")
    assert os.listdir(tmp_path) == [out]
    read = reelset.ArrayFile(tmp_path / out).get()
    assert np.array_equal(read, np.load(noise))


def test_a_failed_write_gives_the_systems_reason(tmp_path, noise):
    message = cli("convert", noise, tmp_path / "missing" / "a.npz", status=1).stderr
    assert "No such file or directory" in message and ".partial" not in message


def run_python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    environment = {**os.environ, **environment}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=environment, **started_with()
    )
    assert done.returncode == 0, done.stderr
    return done


IMPORTS = {
    "main": "import reelset",
    "thread": """
thread = threading.Thread(target=lambda: __import__("reelset"))
thread.start()
thread.join()
import reelset
""",
}
# The store has 100 chunks, each of which takes a while and is counted. The third presses Ctrl-C.
SLOW_CHUNKS = """
class Slow:
    codec_id = "slow"
    decoded = 0
    def get_config(self): return {"id": "slow"}
    @classmethod
    def from_config(cls, config): return cls()
    def encode(self, buffer): return buffer
    def decode(self, buffer, out=None):
        Slow.decoded += 1
        if Slow.decoded == 3:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)
        return buffer
reelset.register_codec(Slow)
reelset.save(sys.argv[1], np.ones((100, 1 << 16), np.uint8), compressor="slow", chunks=1)
file = reelset.ArrayFile(sys.argv[1])
Slow.decoded = 0
try:
    file.get()
except KeyboardInterrupt:
    print(Slow.decoded)
assert file.get(rows=slice(1)).all()
"""
PRELUDE = "import os, signal, socket, sys, threading, time\nimport numpy as np\n"


def test_ctrl_c_in_a_codec_ends_the_load_as_itself(tmp_path):
    done = run_python(PRELUDE + IMPORTS["main"] + SLOW_CHUNKS, tmp_path / "a.zarr")
    assert int(done.stdout) < 50


# The server serves one file. Once `stalls` is set, a request presses Ctrl-C and gets no answer.
STALLING_SERVER = """
import http.server, pathlib
stalls = threading.Event()
class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_): pass
    def do_GET(self):
        if stalls.is_set():
            stalls.clear()
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(600)
        data = pathlib.Path(sys.argv[1]).read_bytes()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        if not first:
            first, last = max(len(data) - int(last), 0), ""
        first, last = int(first), min(int(last or len(data)), len(data) - 1)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
        self.send_header("Content-Length", str(last + 1 - first))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(data[first : last + 1])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
import pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"x": np.random.default_rng(0).random(1 << 20)}), sys.argv[1])
dataset = reelset.open(f"http://127.0.0.1:{server.server_port}/a.parquet")
stalls.set()
try:
    try:
        CALL
    except pa.ArrowException:
        # An Arrow stream can only report an error of its own, and the interrupt follows that.
        time.sleep(0)
        print("lost")
except KeyboardInterrupt:
    print("interrupted")
try:
    dataset[1 << 30]
except IndexError:
    print("clean")
"""


@pytest.mark.parametrize(
    ("importer", "call"),
    [
        ("main", "dataset[0]"),
        ("thread", "dataset[0]"),
        ("main", "pa.table(dataset)"),
        ("main", "reelset.write(sys.argv[1] + '.copy', dataset)"),
    ],
)
def test_ctrl_c_is_raised_by_its_call_and_by_no_later_one(tmp_path, importer, call):
    script = PRELUDE + IMPORTS[importer] + STALLING_SERVER.replace("CALL", call)
    done = run_python(script, tmp_path / "a.parquet", REELSET_CACHE_SIZE="0")
    assert done.stdout.split() == ["interrupted", "clean"]


INTERRUPTED_APPEND = """
import reelset
large = np.random.default_rng(0).integers(0, 16, 200 << 20, np.uint8)
with reelset.NpzWriter(sys.argv[1]) as writer:
    writer.append(np.arange(3))
    def press_once_it_writes():
        while sum(file.stat().st_size for file in os.scandir(sys.argv[2])) < 1 << 20:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=press_once_it_writes).start()
    try:
        writer.append(large)
    except KeyboardInterrupt:
        writer.append(np.arange(4))
"""


def test_an_interrupted_append_leaves_the_other_arrays(tmp_path):
    run_python(PRELUDE + INTERRUPTED_APPEND, tmp_path / "a.npz", tmp_path)
    for read in (np.load, reelset.load):
        arrays = dict(read(tmp_path / "a.npz"))
        np.testing.assert_equal(arrays, {"arr_0": np.arange(3), "arr_1": np.arange(4)})


def test_a_large_image_comes_back_from_the_thread_that_ctrl_c_can_leave():
    pixels = np.arange(3000 * 3000, dtype=np.uint16).reshape(3000, 3000)
    image = reelset.Image()
    assert np.array_equal(image.decode_example(image.encode_example(pixels)), pixels)


def test_the_library_installs_no_signal_handler():
    script = "import os, reelset, time; os.kill(os.getpid(), 15); time.sleep(60)"
    done = subprocess.run([sys.executable, "-c", script], timeout=120, **started_with())
    assert done.returncode == -signal.SIGTERM


def test_the_package_imports_on_a_system_with_no_fork():
    script = "import os; del os.fork, os.register_at_fork; import reelset; reelset.ClipLoader"
    subprocess.run([sys.executable, "-c", script], timeout=120, check=True)


def test_an_event_is_printed_once_however_logging_is_set_up():
    def lines(setup):
        script = f"import logging, sys, reelset; {setup}; reelset.open(sys.argv[1])"
        return run_python(script, CLIPS, REELSET_LOG="debug").stderr.splitlines()

    count = len(lines("pass"))
    assert count > 0
    assert len(lines("logging.basicConfig()")) == count
    assert len(lines(f"logging.basicConfig(filename={os.devnull!r})")) == count
