//! Which parts of a file are at hand, and which requests would bring the rest.

use std::collections::BTreeMap;
use std::ops::Range;

/// A short read is lengthened to this, since a header's next part is usually wanted too.
const SHORTEST_REQUEST: u64 = 32 << 10;
/// Bytes between two ranges, such as a video's sound, that cost less than another request.
const LONGEST_GAP: u64 = 64 << 10;
/// Longer ranges are split, to go side by side and to be cached in parts that are quick to check.
pub(super) const LONGEST_REQUEST: u64 = 2 << 20;

/// Ranges with a value each. They may overlap, but none lies inside another.
pub(super) struct RangeMap<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> RangeMap<T> {
    /// The piece that holds `position` and reaches furthest.
    pub(super) fn at(&self, position: u64) -> Option<(Range<u64>, &T)> {
        let (start, (end, value)) = self.0.range(..=position).next_back()?;
        (position < *end).then_some((*start..*end, value))
    }

    pub(super) fn insert(&mut self, range: Range<u64>, value: T) {
        if self.at(range.start).is_some_and(|(known, _)| known.end >= range.end) {
            return;
        }
        while let Some((&start, _)) =
            self.0.range(range.clone()).next().filter(|(_, (end, _))| *end <= range.end)
        {
            self.0.remove(&start);
        }
        self.0.insert(range.start, (range.end, value));
    }

    pub(super) fn remove(&mut self, range: &Range<u64>) {
        if self.0.get(&range.start).is_some_and(|(end, _)| *end == range.end) {
            self.0.remove(&range.start);
        }
    }

    pub(super) fn into_iter(self) -> impl Iterator<Item = (Range<u64>, T)> {
        self.0.into_iter().map(|(start, (end, value))| (start..end, value))
    }

    /// The pieces that hold `range`, up to the first byte that none does.
    pub(super) fn covering(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let within = move |position| self.at(position).filter(|_| position < range.end);
        std::iter::successors(within(range.start), move |(piece, _)| within(piece.end))
    }

    /// Few requests that bring what is missing of `wanted`, and no byte that is already here.
    pub(super) fn requests(&self, wanted: &[Range<u64>], len: u64) -> Vec<Range<u64>> {
        let mut wanted = wanted.to_vec();
        wanted.sort_unstable_by_key(|range| range.start);
        // Each with the end of the hole that it lies in.
        let mut requests: Vec<(Range<u64>, u64)> = Vec::new();
        let mut position = 0;
        for range in wanted {
            position = position.max(range.start);
            while position < range.end {
                if let Some((piece, _)) = self.at(position) {
                    position = piece.end;
                    continue;
                }
                let hole_end = self.0.range(position..).next().map_or(len, |(start, _)| *start);
                let end = range.end.min(hole_end);
                match requests.last_mut() {
                    Some((last, hole))
                        if *hole == hole_end
                            && position.saturating_sub(last.end) <= LONGEST_GAP =>
                    {
                        last.end = last.end.max(end);
                    }
                    _ => {
                        let padded = position.saturating_add(SHORTEST_REQUEST).clamp(end, hole_end);
                        requests.push((position..padded, hole_end));
                    }
                }
                position = end;
            }
        }
        requests.into_iter().flat_map(|(range, _)| split(range)).collect()
    }
}

/// Equal parts, none longer than a request may be.
pub(super) fn split(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let len = range.end - range.start;
    let step = len.div_ceil(len.div_ceil(LONGEST_REQUEST).max(1)).max(1);
    range
        .clone()
        .step_by(step as usize)
        .map(move |start| start..range.end.min(start.saturating_add(step)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_merge_and_far_ones_do_not() {
        let wanted = [1_000_000..1_050_000, 100..200, 1_060_000..1_100_000, 9_999_992..10_000_000];
        let requests = RangeMap::<()>::default().requests(&wanted, 10_000_000);
        let tail = 9_999_992..10_000_000;
        assert_eq!(requests, [100..100 + SHORTEST_REQUEST, 1_000_000..1_100_000, tail]);
    }

    #[test]
    fn requests_bring_what_is_missing_and_nothing_twice() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let len = random.u64(1..6_000_000);
            let mut range = || {
                let (start, scale) = (random.u64(0..len), random.u32(1..23));
                start..len.min(start + random.u64(1..1 << scale))
            };
            // As other processes leave them: overlapping.
            let mut held: Vec<_> = (0..4).map(|_| range()).collect();
            let mut pieces = RangeMap::default();
            held.iter().for_each(|range| pieces.insert(range.clone(), ()));
            for _ in 0..6 {
                let wanted: Vec<_> = (0..5).map(|_| range()).collect();
                for request in pieces.requests(&wanted, len) {
                    assert!(!request.is_empty() && request.end <= len);
                    assert!(request.end - request.start <= LONGEST_REQUEST);
                    assert!(
                        held.iter().all(|old| old.end <= request.start || request.end <= old.start)
                    );
                    pieces.insert(request.clone(), ());
                    held.push(request);
                }
                for range in wanted {
                    assert!(pieces.covering(range.clone()).last().unwrap().0.end >= range.end);
                }
            }
        }
    }
}
