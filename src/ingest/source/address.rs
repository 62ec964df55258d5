//! Where a source's file lies, in a form that another process can open.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, lock};
use crate::blob::Blob;
use crate::storage::{Context, Folder, Found};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::ingest) enum Address {
    /// An absolute path or URL.
    Plain(String),
    /// `archive` is the location of its top folder.
    Member { archive: String, name: String },
}

/// Opens addresses. The last archive stays open, since its members come in a row.
pub(in crate::ingest) struct Opener {
    context: Context,
    archive: Mutex<Option<(String, Folder)>>,
}

impl Opener {
    pub(in crate::ingest) fn new(context: &Context) -> Self {
        Self { context: context.unrooted(), archive: Mutex::default() }
    }

    pub(in crate::ingest) fn open(&self, address: &Address) -> Result<Blob> {
        match address {
            Address::Plain(location) => self.context.open(location),
            Address::Member { archive, name } => self.archive(archive)?.open(name),
        }
    }

    pub(super) fn archive(&self, location: &str) -> Result<Folder> {
        let mut last = lock(&self.archive);
        if let Some((_, folder)) = last.as_ref().filter(|(open, _)| open == location) {
            return Ok(folder.clone());
        }
        let Found::Folder(folder) = self.context.find(location)? else {
            return Err(Error::invalid("this is no longer an archive").in_file(location));
        };
        Ok(last.insert((location.to_owned(), folder)).1.clone())
    }
}
