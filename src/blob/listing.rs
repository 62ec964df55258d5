//! Many files of a folder, in little memory.
//!
//! A [`Listing`] says what a list of [`Entry`] says, but a file owns no allocation: all names lie in
//! one text, and a modification time is a number. A file takes 32 bytes and its name.

use std::ops::Range;

use super::entry::Entry;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Stands for the time of a version that ends with none.
const NO_TIME: u64 = u64::MAX;

/// The name, size and version of files. A `file` argument is an index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    /// Each file's name and then its version, without the time that it may end with.
    text: String,
    files: Vec<ListedFile>,
}

#[derive(Clone, Copy, Debug)]
struct ListedFile {
    /// Where its name starts in the text.
    start: usize,
    name_len: u32,
    version_len: u32,
    /// In nanoseconds.
    time: u64,
    size: u64,
}

impl ListedFile {
    fn name<'a>(&self, text: &'a str) -> &'a str {
        &text[self.start..self.start + self.name_len as usize]
    }
}

impl Listing {
    pub(crate) fn sorted(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut listing = Self::from_iter(entries);
        listing.sort();
        listing
    }

    pub(crate) fn len(&self) -> usize {
        self.files.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn name(&self, file: usize) -> &str {
        self.files[file].name(&self.text)
    }

    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.files.iter().map(|file| file.name(&self.text))
    }

    pub(crate) fn size(&self, file: usize) -> u64 {
        self.files[file].size
    }

    pub(crate) fn version(&self, file: usize) -> String {
        let ListedFile { start, name_len, version_len, time, .. } = self.files[file];
        let text = &self.text[start + name_len as usize..][..version_len as usize];
        if time == NO_TIME {
            return text.to_owned();
        }
        format!("{text}{}.{:09}", time / NANOS_PER_SECOND, time % NANOS_PER_SECOND)
    }

    pub(crate) fn entry(&self, file: usize) -> Entry {
        Entry { name: self.name(file).into(), size: self.size(file), version: self.version(file) }
    }

    /// A number that grows with the order in which files were added, whatever their order is now.
    pub(crate) fn arrival(&self, file: usize) -> usize {
        self.files[file].start
    }

    /// The [`arrival`](Self::arrival) of the next file to be added.
    pub(crate) fn next_arrival(&self) -> usize {
        self.text.len()
    }

    /// Adds a file at the end, whatever its name.
    pub(crate) fn push(&mut self, name: &str, size: u64, version: &str) {
        let (version, time) = split_time(version).unwrap_or((version, NO_TIME));
        let (name_len, version_len) = (name.len() as u32, version.len() as u32);
        self.files.push(ListedFile { start: self.text.len(), name_len, version_len, time, size });
        self.text.extend([name, version]);
    }

    /// Adds each file of `other`, with `prefix` before its name.
    pub(crate) fn append(&mut self, prefix: &str, other: &Self) {
        for file in 0..other.len() {
            let name = format!("{prefix}{}", other.name(file));
            self.push(&name, other.size(file), &other.version(file));
        }
    }

    /// Keeps the files whose names are wanted.
    pub(crate) fn retain(&mut self, mut is_wanted: impl FnMut(&str) -> bool) {
        self.files.retain(|file| is_wanted(file.name(&self.text)));
    }

    /// Sorts the files by name. Those of one name stay in the order in which they were added.
    pub(crate) fn sort(&mut self) {
        self.files.sort_unstable_by_key(|file| (file.name(&self.text), file.start));
    }

    /// The first file that has this name, in a sorted listing.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let first = self.files.partition_point(|file| file.name(&self.text) < name);
        if first < self.len() && self.name(first) == name { Some(first) } else { None }
    }

    /// The files whose names start with `prefix`, in a sorted listing.
    pub(crate) fn starting_with(&self, prefix: &str) -> Range<usize> {
        let first = self.files.partition_point(|file| file.name(&self.text) < prefix);
        let has_prefix = |file: &ListedFile| file.name(&self.text).starts_with(prefix);
        first..first + self.files[first..].partition_point(has_prefix)
    }
}

impl FromIterator<Entry> for Listing {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut listing = Self::default();
        for Entry { name, size, version } in entries {
            listing.push(&name, size, &version);
        }
        listing
    }
}

/// Splits a time such as `1700000000.000000001` off the end of a version, if the number gives the
/// same digits again.
fn split_time(version: &str) -> Option<(&str, u64)> {
    let (whole, nanos) = version.rsplit_once('.')?;
    let (text, seconds) =
        whole.split_at(whole.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    if seconds.starts_with('0') || nanos.len() != 9 || nanos.starts_with('+') {
        return None;
    }
    let time = seconds.parse::<u64>().ok()?.checked_mul(NANOS_PER_SECOND)?;
    let time = time.checked_add(nanos.parse().ok()?)?;
    if time == NO_TIME { None } else { Some((text, time)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_reads_back_as_it_was_given() {
        let versions = [
            "",
            "1700000000.000000001",
            "17-512 1700000000.120000000",
            "-5.000000001",
            "0.000000000",
            "017.000000001",
            "17.+00000001",
            "17.1",
            ".000000001",
            "é7.123456789",
            "18446744073.709551615",
            "99999999999.000000000",
            "\"an.etag\"",
        ];
        let mut listing = Listing::default();
        for (file, version) in versions.into_iter().enumerate() {
            listing.push("a\0é", 7, version);
            let entry = Entry { name: "a\0é".into(), size: 7, version: version.into() };
            assert_eq!(listing.entry(file), entry);
        }
    }

    #[test]
    fn a_sorted_listing_finds_names_and_prefixes() {
        let mut listing = Listing::default();
        for (size, name) in (0..).zip(["b.mp4", "a/c", "b", "x", "b.txt", "ba"]) {
            listing.push(name, size, "");
        }
        listing.retain(|name| name != "x");
        listing.sort();
        assert_eq!(Vec::from_iter(listing.names()), ["a/c", "b", "b.mp4", "b.txt", "ba"]);
        assert_eq!(listing.find("b.txt").map(|file| listing.size(file)), Some(4));
        assert_eq!(listing.find("x"), None);
        assert_eq!(listing.starting_with("b."), 2..4);
        assert!(listing.starting_with("c").is_empty());
    }
}
