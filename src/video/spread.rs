//! Frames at even distances.

/// `count` frames from the first to the last of `len`; a single one is the middle.
pub(crate) fn spread(len: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count)
        .map(move |index| if count == 1 { (len - 1) / 2 } else { index * (len - 1) / (count - 1) })
}
