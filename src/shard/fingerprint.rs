//! The hash behind a dataset's fingerprint. Pickles and loader states hold it, so it cannot change.

use xxhash_rust::xxh3::Xxh3;

pub(crate) fn hash(seed: u64, numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = Xxh3::with_seed(seed);
    for number in numbers {
        hasher.update(&number.to_le_bytes());
    }
    hasher.digest()
}

/// What tells one dataset from another. The two hashes are equal until stored columns change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    /// Differs for other values.
    pub(crate) content: u64,
    /// Stays when the shards' columns are changed in place, since they still hold the same rows.
    pub(crate) rows: u64,
}

impl Fingerprint {
    pub(crate) fn new(hash: u64) -> Self {
        Self { content: hash, rows: hash }
    }

    /// The fingerprint of a view that these numbers describe.
    pub(crate) fn mixed(self, numbers: &[u64]) -> Self {
        let mix = |seed| hash(seed, numbers.iter().copied());
        Self { content: mix(self.content), rows: mix(self.rows) }
    }

    /// The fingerprint of several parts in turn.
    pub(crate) fn of_parts(parts: impl Iterator<Item = Self> + Clone) -> Self {
        let content = hash(0, parts.clone().map(|part| part.content));
        Self { content, rows: hash(0, parts.map(|part| part.rows)) }
    }
}
