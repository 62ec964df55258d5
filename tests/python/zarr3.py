"""zarr-python 3, which cannot share a process with the zarr 2 of the other tests.

scripts/test installs it under .tools. Run as a program, this file takes a pickled list of jobs, and
answers each with what zarr-python 3 reads.
"""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

PACKAGES = Path(__file__).resolve().parents[2] / ".tools" / "zarr-3.1.6"
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
CRC32C = {"name": "crc32c"}


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def sharding(chunk_shape, codecs=(LITTLE,), index_codecs=(LITTLE, CRC32C), index_location="end"):
    return codec(
        "sharding_indexed",
        chunk_shape=list(chunk_shape),
        codecs=list(codecs),
        index_codecs=list(index_codecs),
        index_location=index_location,
    )


def environment():
    """The variables under which `import zarr` gives version 3."""
    assert PACKAGES.is_dir(), "no zarr-python 3: scripts/test installs it"
    paths = [str(PACKAGES), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def run(jobs):
    """Run `{key: (function name, *arguments)}` in one process. A failure comes back as its text."""
    command = [sys.executable, __file__]
    answer = subprocess.check_output(command, input=pickle.dumps(jobs), env=environment())
    return pickle.loads(answer)


def _store(path, mode):
    import zarr

    return zarr.storage.ZipStore(path, mode=mode) if path.suffix == ".zip" else path


def _values(array):
    values = np.asarray(array[...])
    if array.dtype.kind in "TO":
        return values.astype(object)
    # A scalar string comes as wide as its value.
    return values.astype(array.dtype) if values.dtype.kind in "SU" else values


def _dtype(array):
    from zarr.dtype import VariableLengthBytes

    if not array.dtype.hasobject:
        return array.dtype
    return str if isinstance(array.flat[0], str) else VariableLengthBytes()


def read(path):
    import zarr

    return _values(zarr.open_array(_store(path, "r"), mode="r", zarr_format=3))


def write(path, array, options):
    """With `codecs`, the list is written as it is given. Otherwise zarr-python makes it."""
    import zarr

    create = zarr.create if "codecs" in options else zarr.create_array
    create(store=path, shape=array.shape, dtype=_dtype(array), **options)[...] = array
    return read(path)


def write_group(path, arrays, attributes, consolidate):
    """`arrays` holds each one's values and options, and `attributes` those of each group."""
    import zarr

    root = zarr.create_group(path)
    for name, values in attributes.items():
        (root.require_group(name) if name else root).attrs.update(values)
    for name, (array, options) in arrays.items():
        root.create_array(name, data=array, **options)
    if consolidate:
        zarr.consolidate_metadata(path)
    return {}


def read_group(path, consolidated):
    """For each path, its attributes, and an array's values and dimension names."""
    import zarr

    root = zarr.open_group(_store(path, "r"), mode="r", use_consolidated=consolidated)
    found = {}
    for name, node in [("", root), *root.members(max_depth=None)]:
        found[name] = {"attributes": dict(node.attrs)}
        if isinstance(node, zarr.Array):
            found[name] |= {"values": _values(node), "names": node.metadata.dimension_names}
    return found


def migrate_and_append(path, name, rows):
    """Add version 3's metadata to a group of version 2, and then some rows to one of its arrays."""
    import zarr
    from zarr.metadata.migrate_v3 import migrate_v2_to_v3

    migrate_v2_to_v3(input_store=zarr.storage.LocalStore(path))
    zarr.open_group(path)[name].append(rows)
    return read(path / name)


def write_xarray(path, variables, version):
    """`variables` holds each one's axes, values and encoding."""
    import xarray

    data = {name: (axes, values, {}, own) for name, (axes, values, own) in variables.items()}
    xarray.Dataset(data).to_zarr(path, zarr_format=version)


def read_xarray(path):
    import xarray

    variables = xarray.open_zarr(path, chunks=None).variables
    return {name: variable.values for name, variable in variables.items()}


def main():
    import zarr

    assert zarr.__version__.startswith("3.")
    warnings.simplefilter("ignore")
    # Its shards hash the fill value for a cache, and NumPy cannot hash a record or raw bytes.
    zarr.core.array_spec.ArraySpec.__hash__ = lambda spec: hash(spec.shape)
    answers = {}
    for key, (function, *arguments) in pickle.load(sys.stdin.buffer).items():
        try:
            answers[key] = globals()[function](*arguments)
        except Exception as error:
            answers[key] = repr(error)
    pickle.dump(answers, sys.stdout.buffer)


if __name__ == "__main__":
    main()
