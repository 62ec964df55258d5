//! Filling a buffer with an array's fill value.

/// Fills zeroed `bytes` with elements of `item_size` bytes, each of which starts with `fill`.
pub(super) fn fill_elements(bytes: &mut [u8], fill: &[u8], item_size: usize) {
    bytes[..fill.len()].copy_from_slice(fill);
    // Each copy doubles the part that is filled.
    let mut filled = item_size;
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        bytes.copy_within(..more, filled);
        filled += more;
    }
}
