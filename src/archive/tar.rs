//! A tar's index, which takes a walk over its headers.

use std::io;

use ::tar::{Archive, EntryType, Header};

use super::metered::Metered;
use super::{Content, Index, Member};
use crate::base::{Error, Result};
use crate::blob::{Access, Blob, join_names, member_name};

/// The oldest tars have no magic, so the header's checksum tells. An empty tar is all zeros.
pub(super) fn starts(head: &[u8]) -> bool {
    head.get(..512).is_some_and(|block| {
        let given = Header::from_byte_slice(block);
        let mut summed = given.clone();
        summed.set_cksum();
        &block[257..262] == b"ustar"
            || given.cksum().ok() == summed.cksum().ok()
            || block.iter().all(|byte| *byte == 0)
    })
}

pub(super) fn index(blob: &Blob, access: &Access) -> Result<Index> {
    let mut index = Index::default();
    let mut links = Vec::new();
    let mut archive =
        Archive::new(Metered::new(blob, &access.limits, "the size of a member's header"));
    // Tars that were joined with `cat` have end blocks between their members.
    archive.set_ignore_zeros(true);
    for entry in archive.entries_with_seek().map_err(damage)? {
        access.cancel.check()?;
        let entry = entry.map_err(damage)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (start, size) = (entry.raw_file_position(), entry.size());
        let target = entry.link_name_bytes().map(|to| String::from_utf8_lossy(&to).into_owned());
        let content = match (entry.header().entry_type(), target) {
            (EntryType::Directory | EntryType::XGlobalHeader, _) => continue,
            _ if name.ends_with('/') => continue,
            (EntryType::Regular | EntryType::Continuous, _) => {
                if start.saturating_add(size) > blob.len() {
                    return Err(Error::corrupt(format!("the tar is cut short in {name:?}")));
                }
                Content::At(start)
            }
            (kind @ (EntryType::Link | EntryType::Symlink), Some(target)) => {
                let base = if kind.is_symlink() { format!("{name}/..") } else { String::new() };
                let inside = join_names(&base, &target).filter(|_| !target.starts_with('/'));
                links.extend(inside.map(|inside| (member_name(&name), inside)));
                Content::Unreadable(format!("a link to {target:?}, which the tar does not hold"))
            }
            _ => {
                Content::Unreadable("a sparse file, pipe or device in a tar cannot be read".into())
            }
        };
        let version = format!("{}-{start}", entry.header().mtime().unwrap_or_default());
        index.add(&name, Member { size, version, content }, &access.limits)?;
    }
    for (name, target) in links {
        if let Some(target) = index.members.get(&target).cloned()
            && let Some(link @ Member { content: Content::Unreadable(_), .. }) =
                index.members.get_mut(&name)
        {
            *link = target;
        }
    }
    Ok(index)
}

/// The crate reports a malformed header as a failure of I/O.
fn damage(error: io::Error) -> Error {
    Error::from_decoder(error, "the tar is damaged or cut short")
}
