//! The hash behind a dataset's fingerprint. Pickles and loader states hold it, so it cannot change.

use xxhash_rust::xxh3::Xxh3;

pub(crate) fn hash(seed: u64, numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = Xxh3::with_seed(seed);
    for number in numbers {
        hasher.update(&number.to_le_bytes());
    }
    hasher.digest()
}
