//! Which ranges of a file are at hand, and which requests would bring the rest.
//!
//! A round trip costs more than a few bytes, so short reads are padded and near ones are merged.
//! Both happen only within one hole of the map, so no byte is fetched twice.

use std::collections::BTreeMap;
use std::ops::Range;

/// A short read is lengthened to this, since a header's next part is usually wanted too.
const MIN_REQUEST: u64 = 32 << 10;
/// Bytes between two ranges, such as a video's sound, that cost less than another request.
const MAX_GAP: u64 = 64 << 10;
/// Longer ranges are split, to go side by side and to be cached in parts that are quick to check.
pub(super) const MAX_REQUEST: u64 = 2 << 20;

/// Ranges with a value each. They may overlap, but none lies inside another.
pub(super) struct RangeMap<T> {
    /// Each range's end and value.
    by_start: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

/// A request that may still grow, up to the end of the hole that it lies in.
struct PlannedRequest {
    range: Range<u64>,
    hole_end: u64,
}

impl<T> RangeMap<T> {
    /// The range that holds `offset` and reaches furthest.
    fn at(&self, offset: u64) -> Option<(Range<u64>, &T)> {
        let (start, (end, value)) = self.by_start.range(..=offset).next_back()?;
        if offset < *end { Some((*start..*end, value)) } else { None }
    }

    /// Adds a range in place of those that lie inside it, unless it lies inside one itself.
    pub(super) fn insert(&mut self, range: Range<u64>, value: T) {
        if let Some((held, _)) = self.at(range.start)
            && held.end >= range.end
        {
            return;
        }
        while let Some((&start, &(end, _))) = self.by_start.range(range.clone()).next()
            && end <= range.end
        {
            self.by_start.remove(&start);
        }
        self.by_start.insert(range.start, (range.end, value));
    }

    /// Removes exactly this range, if it is there.
    pub(super) fn remove(&mut self, range: &Range<u64>) {
        if let Some(&(end, _)) = self.by_start.get(&range.start)
            && end == range.end
        {
            self.by_start.remove(&range.start);
        }
    }

    pub(super) fn into_iter(self) -> impl Iterator<Item = (Range<u64>, T)> {
        self.by_start.into_iter().map(|(start, (end, value))| (start..end, value))
    }

    /// The ranges that hold `wanted`, up to the first byte that none does.
    pub(super) fn covering(&self, wanted: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let mut offset = wanted.start;
        std::iter::from_fn(move || {
            if offset >= wanted.end {
                return None;
            }
            let (range, value) = self.at(offset)?;
            offset = range.end;
            Some((range, value))
        })
    }

    /// Few requests that bring what is missing of `wanted`, and no byte that is already here.
    pub(super) fn plan_requests(&self, wanted: &[Range<u64>], file_len: u64) -> Vec<Range<u64>> {
        let mut wanted = wanted.to_vec();
        wanted.sort_unstable_by_key(|range| range.start);
        let mut requests: Vec<PlannedRequest> = Vec::new();
        let mut offset = 0;
        for range in wanted {
            offset = offset.max(range.start);
            while offset < range.end {
                if let Some((held, _)) = self.at(offset) {
                    offset = held.end;
                    continue;
                }
                let hole_end = match self.by_start.range(offset..).next() {
                    Some((&next_start, _)) => next_start,
                    None => file_len,
                };
                let end = range.end.min(hole_end);
                if let Some(last) = requests.last_mut()
                    && last.hole_end == hole_end
                    && offset.saturating_sub(last.range.end) <= MAX_GAP
                {
                    last.range.end = last.range.end.max(end);
                } else {
                    let padded_end = offset.saturating_add(MIN_REQUEST).clamp(end, hole_end);
                    requests.push(PlannedRequest { range: offset..padded_end, hole_end });
                }
                offset = end;
            }
        }
        requests.into_iter().flat_map(|request| split_request(request.range)).collect()
    }
}

/// Equal parts, none longer than a request may be.
pub(super) fn split_request(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let len = range.end - range.start;
    let count = len.div_ceil(MAX_REQUEST).max(1);
    let step = len.div_ceil(count).max(1);
    let end = range.end;
    range.step_by(step as usize).map(move |start| start..end.min(start.saturating_add(step)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_merge_and_far_ones_do_not() {
        let wanted = [1_000_000..1_050_000, 100..200, 1_060_000..1_100_000, 9_999_992..10_000_000];
        let requests = RangeMap::<()>::default().plan_requests(&wanted, 10_000_000);
        let tail = 9_999_992..10_000_000;
        assert_eq!(requests, [100..100 + MIN_REQUEST, 1_000_000..1_100_000, tail]);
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
            let mut map = RangeMap::default();
            held.iter().for_each(|range| map.insert(range.clone(), ()));
            for _ in 0..6 {
                let wanted: Vec<_> = (0..5).map(|_| range()).collect();
                for request in map.plan_requests(&wanted, len) {
                    assert!(!request.is_empty() && request.end <= len);
                    assert!(request.end - request.start <= MAX_REQUEST);
                    assert!(
                        held.iter().all(|old| old.end <= request.start || request.end <= old.start)
                    );
                    map.insert(request.clone(), ());
                    held.push(request);
                }
                for range in wanted {
                    assert!(map.covering(range.clone()).last().unwrap().0.end >= range.end);
                }
            }
        }
    }
}
