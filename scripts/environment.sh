# What scripts/test and scripts/quick share. Source it from the project's folder.

built=${CARGO_TARGET_DIR:-$PWD/target}/release
export PATH=$PWD/.venv/bin:$PWD/.tools/seaweedfs/bin:$PATH
# By its real path, so that checkouts which share one environment also share built dependencies.
PYO3_PYTHON=$(cd -P .venv && pwd)/bin/python
export PYO3_PYTHON PYTHONPATH=$PWD/python REELSET=$built/reelset
# Tests start many processes, and each would compile torch and datasets again.
unset PYTHONDONTWRITEBYTECODE
export HF_ENDPOINT=http://127.0.0.1:9 AWS_METADATA_ENDPOINT=http://127.0.0.1:9
export AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:9

# Sets `cargo` to cargo's arguments. Dependencies are built once, as for a release. Our own crates
# keep their run-time checks, and take the given profile settings.
cargo_settings() {
  cargo=(--release --workspace --locked)
  for package in reelset reelset-python; do
    for setting in debug-assertions=true overflow-checks=true "$@"; do
      cargo+=(--config "profile.release.package.$package.$setting")
    done
  done
}

# By file, since cargo fmt does not follow modules that a macro declares.
rustfmt_all() {
  find src python/src tests examples fuzz/{src,targets} -name '*.rs' \
    -exec rustfmt --edition 2024 "$@" {} +
}

# Builds the command, and puts the extension into the Python package.
build_extension() {
  cargo build "${cargo[@]}"
  for library in "$built"/lib_reelset.{so,dylib}; do
    [[ ! -e $library ]] || install "$library" python/reelset/_reelset.abi3.so
  done
}
