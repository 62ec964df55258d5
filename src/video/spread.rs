//! Frames at even distances.

/// `count` frames from the first to the last of `len`; a single one is the middle.
pub(crate) fn spread(len: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |place| (place * (len - 1)).checked_div(count - 1).unwrap_or((len - 1) / 2))
}
