"""Long chains of views, wide tables, and the rows that errors name."""

import pickle
import random
import subprocess
import sys
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import CLIPS

BARS = CLIPS / "pattern/bars.mp4"
SMALL = {"size": (16, 16), "frames": 2, "batch_size": 1}


def write(folder, rows, **options):
    reelset.write(folder, rows, **options)
    return reelset.open(folder)


def run(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


# Each is the body of a loop, the number of turns, and the column `n` that they leave.
CHAINS = {
    "concat": ("ds = reelset.concat([ds, one])", 10_000, "[0, 1] + [1] * 10_000"),
    "with_column": ("ds = ds.with_column('n', [turn, 7])", 10_000, "[9999, 7]"),
    "cast_column": (
        "ds = ds.cast_column('n', pa.int32() if turn % 2 else pa.int16())",
        10_000,
        "[0, 1]",
    ),
    "concat and cast": (
        "ds = reelset.concat([ds, one]).cast_column('video', reelset.Video(decode=turn % 2 == 1))",
        5000,
        "[0, 1] + [1] * 5000",
    ),
    "shared": ("ds = reelset.concat([ds, ds]).select([3, 0])", 5000, "[0, 1]"),
    "mixed": (
        "ds = reelset.concat([one, ds.with_column('m', [1, 2]).select_columns(['video', 'n'])])"
        ".filter([False, True, True]).select([1, 0])",
        2001,
        "[1, 0]",
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_reads_loads_pickles_and_drops_on_a_small_stack(name, tmp_path):
    step, turns, expected = CHAINS[name]
    rows = [{"video": BARS, "n": n} for n in range(2)]
    write(tmp_path, rows, features={"video": reelset.Video()})
    script = f"""
        import pickle, sys, threading
        import pyarrow as pa
        import reelset

        def work():
            ds = reelset.open(sys.argv[1])
            one = ds.select([1])
            for turn in range({turns}):
                {step}
            copy = pickle.loads(pickle.dumps(ds))
            assert copy.fingerprint == ds.fingerprint
            assert ds["n"] == copy["n"] == {expected}
            assert ds[-1]["n"] == ds["n"][-1]
            next(iter(reelset.ClipLoader(copy, shuffle="shards", **{SMALL})))
            del ds, copy
            print("done")

        threading.stack_size(1 << 20)
        threading.Thread(target=work).start()
    """
    assert run(script, tmp_path) == "done\n"


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_steps_equals_a_list_of_rows(seed, tmp_path):
    choose = random.Random(seed)
    rows = [{"a": n, "b": -n} for n in range(6)]
    made = [(write(tmp_path, rows, shard_size=40), rows)]
    for _ in range(60):
        dataset, rows = choose.choice(made[-3:])
        step, column = choose.randrange(5), choose.choice("ab")
        if step == 0 and len(rows) < 50:
            others = choose.choices(made, k=2)
            parts = [(dataset, rows), *others]
            schema = pa.schema({"a": pa.int64(), "b": pa.int64()})
            cast = [part for part, _ in parts]
            for field in schema:
                cast = [part.cast_column(field.name, field.type) for part in cast]
            made.append((reelset.concat(cast), [row for _, part in parts for row in part]))
        elif step == 1:
            picked = choose.choices(range(len(rows)), k=len(rows) and choose.randrange(1, 9))
            made.append((dataset.select(picked), [rows[row] for row in picked]))
        elif step == 2:
            start = choose.randrange(len(rows))
            made.append((dataset.select(slice(start, None)), rows[start:]))
        elif step == 3:
            values = [choose.randrange(100) for _ in rows]
            changed = [{**row, column: value} for row, value in zip(rows, values, strict=True)]
            made.append((dataset.with_column(column, values), changed))
        else:
            made.append((dataset.cast_column(column, choose.choice([pa.int8(), pa.int32()])), rows))
    copies = pickle.loads(pickle.dumps([dataset for dataset, _ in made]))
    for (dataset, rows), copy in zip(made, copies, strict=True):
        assert list(dataset) == pa.table(copy).to_pylist() == rows
        assert copy.fingerprint == dataset.fingerprint


def test_many_added_columns_keep_their_own_values(tmp_path):
    dataset = write(tmp_path, [{"n": 0}, {"n": 1}])
    for index in range(1000):
        dataset = dataset.with_column(f"c{index}", [index, -index])
    dataset = pickle.loads(pickle.dumps(dataset.cast_column("c3", pa.string())))
    assert dataset[1] == {"n": 1, **{f"c{index}": -index for index in range(1000)}, "c3": "-3"}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_wide_table_gives_each_column_its_values(suffix, tmp_path):
    kinds = [lambda n: n, lambda n: [str(n)], lambda n: {"x": n, "y": [n, None]}]
    rows = [{f"c{n}": kinds[n % 3](n + row) for n in range(1000)} for row in range(3)]
    table, path = pa.Table.from_pylist(rows), tmp_path / f"wide.{suffix}"
    if suffix == "parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    dataset = reelset.open(path)
    assert list(dataset) == pa.table(dataset).to_pylist() == rows


def test_an_error_names_the_stored_row_and_the_views(tmp_path):
    rows = [{"video": cell} for cell in (BARS, BARS, b"not a video")]
    dataset = write(tmp_path, rows, features={"video": reelset.Video()})
    with pytest.raises(reelset.Error, match=r'parquet, row 2, column "video"'):
        list(reelset.ClipLoader(dataset, **SMALL))
    view = dataset.select([2])
    both = r'parquet, row 2 \(row 0 of this view\), column "video"'
    with pytest.raises(reelset.Error, match=both) as caught:
        list(reelset.ClipLoader(view, **SMALL))
    assert caught.value.row == 0
    with pytest.raises(reelset.Error, match=both):
        len(view[0]["video"])
    (error,) = reelset.verify(reelset.concat([dataset.select([0, 1, 0]), view])).bad
    assert error.row == 3
    assert "row 2 (row 3 of this view)" in str(error)


INTERRUPTED = """
    import os, signal, sys, threading
    import pyarrow as pa
    import reelset

    ds = reelset.open(sys.argv[1])
    {prepare}
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        {call}
    except KeyboardInterrupt:
        print("interrupted")
    try:
        ds[len(ds)]
    except IndexError:
        print("and not again")
"""


def test_ctrl_c_ends_the_first_read_of_a_slow_dataset(hub):
    reelset.write(hub.root / "acme/set", [{"n": 1}])
    hub.faults({"kind": "latency", "seconds": 5, "times": -1})
    script = INTERRUPTED.format(prepare="", call="ds[0]; print('read to the end')")
    assert run(script, "hf://datasets/acme/set") == "interrupted\nand not again\n"


@pytest.mark.parametrize(
    "call",
    [
        "ds.select(range(len(ds)))",
        "all(map(len, ds))",
        "[batch.num_rows for batch in pa.RecordBatchReader.from_stream(ds)]",
    ],
)
def test_ctrl_c_ends_a_pass_over_endless_rows(call, tmp_path):
    write(tmp_path, [{"n": 1}])
    prepare = "for _ in range(50): ds = reelset.concat([ds, ds])"
    script = INTERRUPTED.format(prepare=prepare, call=call)
    assert run(script, tmp_path) == "interrupted\nand not again\n"


def test_an_interrupted_stream_never_passes_for_a_whole_table(tmp_path):
    write(tmp_path, [{"n": 1}])
    prepare = "for _ in range(50): ds = reelset.concat([ds, ds])"
    # Python takes the signal in the first call after the stream's error.
    call = "try: print(len(pa.table(ds)))\n        except pa.ArrowInvalid: os.getpid()"
    script = INTERRUPTED.format(prepare=prepare, call=call)
    assert run(script, tmp_path) == "interrupted\nand not again\n"


def test_a_dead_server_does_not_pass_for_a_column_of_no_kind(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("REELSET_RETRIES", "1")
    cell = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    table = pa.table({name: pa.array([{"path": "a.mp4"}], cell) for name in ("left", "right")})
    pq.write_table(table, tmp_path / "train.parquet")
    hub.put("acme/set/train.parquet", tmp_path / "train.parquet")
    hub.put("acme/set/a.mp4", BARS)
    dataset = reelset.open("hf://datasets/acme/set/train.parquet")
    hub.faults({"kind": "503", "on": "any", "match": "a.mp4", "times": -1})
    with pytest.raises(reelset.NetworkError):
        dataset.open_file(0)


def test_ctrl_c_ends_a_wait_for_another_threads_read(hub):
    reelset.write(hub.root / "acme/set", [{"n": 1}])
    hub.faults({"kind": "latency", "seconds": 5, "times": -1})
    prepare = "other = threading.Thread(target=lambda: ds[0]); other.start(); other.join(0.3)"
    script = INTERRUPTED.format(prepare=prepare, call="ds[0]")
    script += "    other.join(1); print(other.is_alive(), flush=True); os._exit(0)\n"
    assert run(script, "hf://datasets/acme/set") == "interrupted\nand not again\nTrue\n"
