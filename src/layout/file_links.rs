//! The files that a table's rows name, each once, and the cells that refer to them.
//!
//! A source may have millions of files, so neither a file nor a cell owns an allocation. A link that
//! the source's listing has is only an index into that.

use std::ops::Index;
use std::sync::Arc;

use crate::base::NameSet;
use crate::blob::Listing;
use crate::feature::Cell;
use crate::value::Value;

const NO_FILE: u32 = u32::MAX;

/// Links from the source's folder, numbered in the order in which they came.
#[derive(Debug, Default)]
pub(crate) struct FileLinks {
    links: Vec<Link>,
    listing: Arc<Listing>,
    /// The file that each entry of the listing is.
    of_listed: Vec<u32>,
    /// URLs, and whatever else the listing lacks.
    others: NameSet,
    of_other: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Listed(u32),
    Other(u32),
}

impl FileLinks {
    /// Lets later links refer to a sorted listing. Only the first listing counts.
    pub(crate) fn set_listing(&mut self, listing: Arc<Listing>) {
        if self.listing.is_empty() {
            self.of_listed = vec![NO_FILE; listing.len()];
            self.listing = listing;
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.links.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|file| &self[file])
    }

    pub(crate) fn contains(&self, link: &str) -> bool {
        self.others.contains(link)
            || matches!(self.listing.find(link), Some(entry) if self.of_listed[entry] != NO_FILE)
    }

    /// A file's index in `listing`, if it is there.
    pub(crate) fn entry_in(&self, listing: &Arc<Listing>, file: usize) -> Option<usize> {
        match self.links[file] {
            Link::Listed(entry) if Arc::ptr_eq(listing, &self.listing) => Some(entry as usize),
            _ => listing.find(&self[file]),
        }
    }

    /// The index of the file with this link, which is added if it is new.
    pub(crate) fn add(&mut self, link: &str) -> usize {
        if let Some(other) = self.others.find(link) {
            return self.of_other[other] as usize;
        }
        let file = self.links.len();
        let Some(entry) = self.listing.find(link) else {
            self.links.push(Link::Other(self.others.insert(link) as u32));
            self.of_other.push(file as u32);
            return file;
        };
        if self.of_listed[entry] == NO_FILE {
            self.of_listed[entry] = file as u32;
            self.links.push(Link::Listed(entry as u32));
        }
        self.of_listed[entry] as usize
    }
}

impl Index<usize> for FileLinks {
    type Output = str;

    fn index(&self, file: usize) -> &str {
        match self.links[file] {
            Link::Listed(entry) => self.listing.name(entry as usize),
            Link::Other(other) => &self.others[other as usize],
        }
    }
}

/// The files of one cell, as indices into [`FileLinks`].
#[derive(Clone, Debug)]
pub(crate) enum FileRefs {
    Empty,
    One(usize),
    Many(Vec<usize>),
}

/// A column whose cells are [`FileRefs`].
#[derive(Clone, Debug, Default)]
pub(crate) struct FileCells {
    /// The files of all rows, one row after another.
    files: Vec<u32>,
    /// Where each row ends among those.
    ends: Vec<u32>,
    is_list: Vec<bool>,
}

impl FileCells {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn push(&mut self, cell: FileRefs) {
        self.is_list.push(matches!(cell, FileRefs::Many(_)));
        match cell {
            FileRefs::Empty => {}
            FileRefs::One(file) => self.files.push(file as u32),
            FileRefs::Many(files) => self.files.extend(files.iter().map(|file| *file as u32)),
        }
        self.ends.push(self.files.len() as u32);
    }

    pub(crate) fn files(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        self.files[start as usize..self.ends[row] as usize].iter().map(|file| *file as usize)
    }

    /// The files of every row in turn.
    pub(crate) fn all_files(&self) -> impl Iterator<Item = usize> + Clone {
        self.files.iter().map(|file| *file as usize)
    }

    /// A row's cell or cells, as links.
    pub(crate) fn linked(&self, row: usize, links: &FileLinks) -> Value {
        let mut cells = self.files(row).map(|file| Value::Cell(Cell::link(&links[file])));
        if self.is_list[row] {
            return Value::List(cells.collect());
        }
        cells.next().unwrap_or(Value::Null)
    }
}

impl Extend<FileRefs> for FileCells {
    fn extend<I: IntoIterator<Item = FileRefs>>(&mut self, cells: I) {
        for cell in cells {
            self.push(cell);
        }
    }
}

impl FromIterator<FileRefs> for FileCells {
    fn from_iter<I: IntoIterator<Item = FileRefs>>(cells: I) -> Self {
        let mut column = Self::default();
        column.extend(cells);
        column
    }
}
