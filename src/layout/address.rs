//! Where a source's file lies, in a form that another process can open.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, lock};
use crate::blob::Blob;
use crate::storage::{Context, FileOrFolder, Folder};

/// It is hashed into the ids of build tasks, so its serialised form must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Address {
    /// An absolute path or URL.
    Plain(String),
    /// The file `name` in the archive whose top folder has the location `archive`.
    Member { archive: String, name: String },
}

/// Opens addresses. The last archive stays open, since its members come one after another.
pub(crate) struct AddressOpener {
    context: Context,
    /// Its location and its top folder.
    last_archive: Mutex<Option<(String, Folder)>>,
}

impl AddressOpener {
    pub(crate) fn new(context: &Context) -> Self {
        Self { context: context.unrooted(), last_archive: Mutex::default() }
    }

    pub(crate) fn open(&self, address: &Address) -> Result<Blob> {
        match address {
            Address::Plain(location) => self.context.open(location),
            Address::Member { archive, name } => self.open_archive(archive)?.open(name),
        }
    }

    fn open_archive(&self, location: &str) -> Result<Folder> {
        let mut last = lock(&self.last_archive);
        if let Some((last_location, folder)) = &*last
            && last_location == location
        {
            return Ok(folder.clone());
        }
        let FileOrFolder::Folder(folder) = self.context.find(location)? else {
            return Err(Error::invalid("this is no longer an archive").in_file(location));
        };
        *last = Some((location.to_owned(), folder.clone()));
        Ok(folder)
    }
}
