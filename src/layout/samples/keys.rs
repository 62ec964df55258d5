//! The parts of a sample's file names.
//!
//! In a folder, files belong together if their names are equal but for the last extension. In a
//! WebDataset they do if they have the same key, which ends at a dot. What stands between the key
//! and the extension then names a column, as `left` does in `1.left.mp4`. A dot may also be part of
//! a name, as in `a_1.5.mp4`, so all the names of a source decide where its keys end.

use std::collections::{BTreeMap, BTreeSet};

use crate::layout::paths::folder_prefix;

/// More distinct names than this between a sample's key and its extension are not cameras.
const MAX_CAMERAS: usize = 16;

/// Where the key of a file in a tar ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyEnd {
    /// At the extension, as in a folder.
    LastDot,
    /// At the first dot that no digit follows: `a_1.5.left.mp4` has the key `a_1.5`.
    BeforeWord,
    /// At the first dot: `a.0.mp4` and `a.1.mp4` are two cameras.
    FirstDot,
}

/// A name without its extension, or nothing if it has none.
pub(in crate::layout) fn stem(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, extension)) if !extension.contains('/') => stem,
        _ => "",
    }
}

/// The column that a part of a file's name stands for.
pub(super) fn column_name(part: &str) -> String {
    part.replace('.', "_")
}

impl KeyEnd {
    /// Splits a name into its key, and what lies between that and the extension.
    pub(super) fn split(self, name: &str) -> (&str, &str) {
        let stem = stem(name);
        let start = folder_prefix(stem).len();
        for (dot, _) in stem[start..].match_indices('.') {
            let middle = &stem[start + dot + 1..];
            let is_end = match self {
                Self::LastDot => false,
                Self::BeforeWord => !middle.starts_with(|c: char| c.is_ascii_digit()),
                Self::FirstDot => true,
            };
            if is_end {
                return (&stem[..start + dot], middle);
            }
        }
        (stem, "")
    }

    /// Chooses from the names of the videos in tars, and of the `others` there.
    pub(super) fn of<'a>(
        videos: impl Iterator<Item = &'a str> + Clone,
        others: impl Iterator<Item = &'a str> + Clone,
    ) -> Self {
        let evidence = |end| Evidence::of(end, videos.clone(), others.clone());
        if evidence(Self::BeforeWord).is_some_and(|found| found.shows_named_cameras()) {
            Self::BeforeWord
        } else if evidence(Self::FirstDot).is_some_and(|found| found.shows_numbered_cameras()) {
            Self::FirstDot
        } else {
            Self::LastDot
        }
    }
}

/// What the names would mean if keys ended in one way.
struct Evidence<'a> {
    videos: usize,
    keys: usize,
    /// How many videos each would-be camera has.
    cameras: BTreeMap<&'a str, usize>,
    /// Whether a file such as `1.json` belongs to a key, and to no one video.
    has_shared_file: bool,
    /// Whether a file such as `a_1.5.txt` has the whole name of a would-be camera's video.
    has_own_file: bool,
}

impl<'a> Evidence<'a> {
    /// `None` if there would be no cameras, or too many.
    fn of(
        end: KeyEnd,
        videos: impl Iterator<Item = &'a str> + Clone,
        others: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let mut cameras = BTreeMap::new();
        for name in videos.clone() {
            *cameras.entry(end.split(name).1).or_insert(0) += 1;
            if cameras.len() > MAX_CAMERAS {
                return None;
            }
        }
        if cameras.keys().all(|camera| camera.is_empty()) {
            return None;
        }
        let mut parts: Vec<(&str, &str)> = videos.map(|name| end.split(name)).collect();
        parts.sort_unstable();
        parts.dedup();
        let (mut has_shared_file, mut has_own_file) = (false, false);
        for (key, middle) in others.map(|name| end.split(name)) {
            if parts.binary_search(&(key, middle)).is_ok() {
                has_own_file |= !middle.is_empty();
            } else if middle.is_empty() {
                has_shared_file |= parts.binary_search_by(|(other, _)| other.cmp(&key)).is_ok();
            }
        }
        let keys = parts.chunk_by(|a, b| a.0 == b.0).count();
        Some(Self { videos: parts.len(), keys, cameras, has_shared_file, has_own_file })
    }

    /// Whether there are several samples, and each has every camera.
    fn is_regular(&self) -> bool {
        self.keys > 1 && self.videos == self.keys * self.cameras.len()
    }

    /// A camera may be missing from most samples, as long as another is in half of them.
    fn shows_named_cameras(&self) -> bool {
        let has_usual_camera = self.cameras.values().any(|count| 2 * count >= self.keys.max(3));
        let has_groups = self.videos > self.keys && has_usual_camera;
        self.has_shared_file || self.is_regular() || (has_groups && !self.has_own_file)
    }

    /// Digits after a dot are more often a fraction, a date or a version than a camera.
    fn shows_numbered_cameras(&self) -> bool {
        if self.videos == self.keys {
            return false;
        }
        let numbers = self.cameras.keys().filter_map(|camera| camera.parse::<usize>().ok());
        let numbers = BTreeSet::from_iter(numbers);
        let are_counted = numbers.last().is_none_or(|last| *last <= numbers.len());
        self.has_shared_file || (self.is_regular() && are_counted && !self.has_own_file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cameras_are_told_from_dotted_names() {
        let cases = [
            ("0.base.mp4 0.pose.mp4 1.base.mp4 2.base.mp4", KeyEnd::BeforeWord),
            ("0.left.mp4 0.right.mp4 0.json", KeyEnd::BeforeWord),
            ("0.mp4 0.depth.mp4 0.txt 1.mp4 1.txt 2.mp4 2.txt", KeyEnd::BeforeWord),
            ("a_1.5.l.mp4 a_1.5.r.mp4 a_2.0.l.mp4 a_2.0.r.mp4", KeyEnd::BeforeWord),
            ("a.0.mp4 a.1.mp4 b.0.mp4 b.1.mp4", KeyEnd::FirstDot),
            ("a.0.mp4 a.0.txt a.1.mp4 a.1.txt b.0.mp4 b.0.txt b.1.mp4 b.1.txt", KeyEnd::LastDot),
            ("a_1.0.mp4 a_1.5.mp4 a_2.0.mp4 a_2.5.mp4", KeyEnd::LastDot),
            ("a_1.0.mp4 a_1.0.txt b_2.0.mp4 b_2.0.txt", KeyEnd::LastDot),
            ("a.en.mp4 b.en.mp4 c.de.mp4 d.de.mp4", KeyEnd::LastDot),
            ("Mr.Bean.mp4 Mr.Robot.mp4 b.mp4", KeyEnd::LastDot),
        ];
        for (names, expected) in cases {
            let videos = names.split(' ').filter(|name| name.ends_with(".mp4"));
            let others = names.split(' ').filter(|name| !name.ends_with(".mp4"));
            assert_eq!(KeyEnd::of(videos, others), expected, "{names}");
        }
    }
}
