"""Seeded arrays of every type, and a comparison that goes by bits."""

import io

import numpy as np

REALS = ["?", "i1", "u1", "<i2", ">u2", "<i4", ">i4", "<u4", "<i8", "<u8", "<f2", "<f4", ">f8"]
POSE = [("xyz", "<f4", (3,)), ("seen", "?")]
RECORDS = [
    np.dtype([("id", ">i4"), ("tag", "S3"), ("at", "<M8[us]")]),
    np.dtype([("pose", POSE, (2,)), ("名 'a'\\", "<U2")]),
    np.dtype([("a", "u1"), ("b", "<f8"), ("c", "<i2")], align=True),
]
DTYPES = [*REALS, "<c8", ">c16", "S5", "<U3", ">U2", "V3", "<M8[15m]", ">m8[ns]", *RECORDS]
SHAPES = [(), (0,), (7,), (0, 3), (5, 4), (3, 1, 6), (2, 3, 2, 2)]


def random_array(rng, dtype, shape):
    """Random bits, so NaNs with payloads and the extreme integers are among the values."""
    dtype = np.dtype(dtype)
    array = np.zeros(shape, dtype)
    if dtype.names:
        for name in dtype.names:
            array[name] = random_array(rng, dtype[name].base, shape + dtype[name].shape)
    elif dtype.kind == "U":
        array[...] = rng.choice(["", "é", "猫🐈", "ab"], shape)
    elif dtype.kind == "b":
        array[...] = rng.random(shape) < 0.5
    else:
        array[...] = np.frombuffer(rng.bytes(array.nbytes), dtype).reshape(shape)
    return np.asarray(array, order=rng.choice(["C", "F"]))


def every_array(seed, dtypes=DTYPES, shapes=SHAPES):
    rng = np.random.default_rng(seed)
    pairs = [(dtype, shape) for dtype in dtypes for shape in shapes]
    return {f"a{number}": random_array(rng, *pair) for number, pair in enumerate(pairs)}


def plain(dtype):
    if dtype.subdtype:
        return np.dtype((plain(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, plain(dtype[name])) for name in dtype.names])
    return dtype.newbyteorder("<")


def assert_same(got, expected):
    """Equal in type, shape and bits; byte order, memory order and padding may differ."""
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        for name in expected:
            assert_same(got[name], expected[name])
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (plain(got.dtype), got.shape) == (plain(expected.dtype), expected.shape)
    if expected.dtype.hasobject:
        assert got.tolist() == expected.tolist()
    else:
        dtype = plain(expected.dtype)
        assert got.astype(dtype).tobytes() == expected.astype(dtype).tobytes()


def written(write, *arguments, **options):
    """The bytes that a function puts in a file object."""
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()
