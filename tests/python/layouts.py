"""The same rows, as each program that users hold would write them."""

import random

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq

CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("file", CELL),
        ("files", pa.list_(CELL)),
        ("take", pa.struct([("note", pa.string()), ("views", pa.list_(pa.list_(CELL)))])),
        ("scores", pa.list_(pa.float32())),
        ("raw", pa.binary()),
    ]
)
SIZES = [0, 1, 200, 200, 5_000, 65_531, 65_532, 65_536, 140_000, 400_000]


def random_rows(seed, count=40, sizes=SIZES):
    """Cells of every size class, with nulls and links at each level."""
    rng = random.Random(seed)

    def maybe(make):
        return None if rng.random() < 0.15 else make()

    def cell():
        if rng.random() < 0.15:
            return {"bytes": None, "path": f"https://example.invalid/{rng.randrange(99)}.mp4"}
        return {"bytes": rng.randbytes(rng.choice(sizes)), "path": maybe(lambda: "a/b.bin")}

    def several(make):
        return maybe(lambda: [maybe(make) for _ in range(rng.randrange(3))])

    return [
        {
            "id": row,
            "file": maybe(cell),
            "files": several(cell),
            "take": maybe(lambda: {"note": "é", "views": several(lambda: several(cell))}),
            "scores": several(lambda: rng.randrange(64) / 4),
            "raw": maybe(lambda: rng.randbytes(rng.randrange(30))),
        }
        for row in range(count)
    ]


def _pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, **options)


def _duckdb(options=""):
    def write(table, path):
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.register("rows", table)
            connection.execute(f"copy rows to '{path}' (format parquet {options})")

    return write


def _ipc(new, **options):
    def write(table, path):
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=7)

    return write


_PLAIN = {"compression": "none", "use_dictionary": False}
_SMALL_PAGES = {"write_batch_size": 2, "data_page_size": 300_000}

WRITERS = {
    "pyarrow.parquet": _pyarrow(),
    "row-a-page.parquet": _pyarrow(
        **_PLAIN, write_statistics=False, write_page_index=True, max_rows_per_page=1
    ),
    "plain-v2.parquet": _pyarrow(
        **_PLAIN, **_SMALL_PAGES, write_page_index=True, data_page_version="2.0"
    ),
    "no-index.parquet": _pyarrow(**_PLAIN, **_SMALL_PAGES, write_page_index=False),
    "dictionary.parquet": _pyarrow(compression="none", write_page_index=True, **_SMALL_PAGES),
    "zstd-groups.parquet": _pyarrow(
        compression="zstd", row_group_size=9, data_page_version="2.0", **_SMALL_PAGES
    ),
    "gzip-checksums.parquet": _pyarrow(
        compression="gzip", compression_level=1, write_page_checksum=True
    ),
    "brotli.parquet": _pyarrow(compression="brotli", compression_level=1),
    "lz4.parquet": _pyarrow(compression="lz4"),
    "delta.parquet": _pyarrow(
        **_PLAIN,
        write_page_index=True,
        max_rows_per_page=1,
        column_encoding={
            "file.bytes": "DELTA_LENGTH_BYTE_ARRAY",
            "files.list.element.bytes": "DELTA_BYTE_ARRAY",
        },
    ),
    "delta-prefix.parquet": _pyarrow(
        use_dictionary=False, column_encoding={"file.bytes": "DELTA_BYTE_ARRAY"}
    ),
    "spark.parquet": _pyarrow(flavor="spark", store_schema=False, version="1.0"),
    "polars.parquet": lambda table, path: polars.from_arrow(table).write_parquet(path),
    "polars-plain.parquet": lambda table, path: polars.from_arrow(table).write_parquet(
        path, compression="uncompressed"
    ),
    "duckdb.parquet": _duckdb(),
    "duckdb-plain.parquet": _duckdb(", compression uncompressed"),
    "duckdb-v2.parquet": _duckdb(", parquet_version v2"),
    "stream.arrow": _ipc(pa.ipc.new_stream),
    "file.arrow": _ipc(pa.ipc.new_file),
    "zstd.feather": _ipc(pa.ipc.new_file, compression="zstd"),
    "polars.arrow": lambda table, path: polars.from_arrow(table).write_ipc(path),
}
