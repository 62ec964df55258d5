//! A tar's index.
//!
//! A tar has no directory, so its headers are read one by one, with a seek over each member's
//! bytes. A link is first listed as unreadable. At the end it takes its target's content, if the
//! tar has it.

use std::io;

use ::tar::{Archive, EntryType, Header};

use super::metered::MeteredReader;
use super::{ArchiveIndex, Member, MemberContent};
use crate::base::{Error, Result};
use crate::blob::{Access, Blob, join_names, member_name};

/// Whether a file starts with a tar's header. The oldest tars have no magic, so the header's
/// checksum tells too. An empty tar is all zeros.
pub(super) fn has_signature(head: &[u8]) -> bool {
    let Some(block) = head.get(..512) else { return false };
    let given = Header::from_byte_slice(block);
    let mut summed = given.clone();
    summed.set_cksum();
    &block[257..262] == b"ustar"
        || given.cksum().ok() == summed.cksum().ok()
        || block.iter().all(|byte| *byte == 0)
}

/// A hard or symbolic link. Both names are those of the index.
struct TarLink {
    name: String,
    target: String,
}

pub(super) fn read_index(blob: &Blob, access: &Access) -> Result<ArchiveIndex> {
    let mut index = ArchiveIndex::default();
    let mut links = Vec::new();
    let reader = MeteredReader::new(blob, &access.limits, "the size of a member's header");
    let mut archive = Archive::new(reader);
    // Tars that were joined with `cat` have end blocks between their members.
    archive.set_ignore_zeros(true);
    for entry in archive.entries_with_seek().map_err(damage)? {
        access.cancel.check()?;
        let entry = entry.map_err(damage)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) || name.ends_with('/') {
            continue;
        }
        let offset = entry.raw_file_position();
        let size = entry.size();
        let content = match (kind, entry.link_name_bytes()) {
            (EntryType::Regular | EntryType::Continuous, _) => {
                if offset.saturating_add(size) > blob.len() {
                    return Err(Error::corrupt(format!("the tar is cut short in {name:?}")));
                }
                MemberContent::AtOffset(offset)
            }
            (EntryType::Link | EntryType::Symlink, Some(target)) => {
                let target = String::from_utf8_lossy(&target);
                if let Some(target) = link_target(kind, &name, &target) {
                    links.push(TarLink { name: member_name(&name), target });
                }
                let why = format!("a link to {target:?}, which the tar does not hold");
                MemberContent::Unreadable(why)
            }
            _ => {
                let why = "a sparse file, pipe or device in a tar cannot be read";
                MemberContent::Unreadable(why.into())
            }
        };
        let version = format!("{}-{offset}", entry.header().mtime().unwrap_or_default());
        index.add(&name, Member { size, version, content }, &access.limits)?;
    }
    resolve_links(&mut index, links);
    Ok(index)
}

/// The member that a link leads to. `None` if it leads out of the tar.
fn link_target(kind: EntryType, name: &str, target: &str) -> Option<String> {
    if target.starts_with('/') {
        return None;
    }
    // A symbolic link starts from its own folder, and a hard link from the top.
    let base = if kind.is_symlink() { format!("{name}/..") } else { String::new() };
    join_names(&base, target)
}

/// Gives each link its target's content, unless a later file of the same name has replaced it.
fn resolve_links(index: &mut ArchiveIndex, links: Vec<TarLink>) {
    for TarLink { name, target } in links {
        if let Some(target) = index.members.get(&target).cloned()
            && let Some(link) = index.members.get_mut(&name)
            && matches!(link.content, MemberContent::Unreadable(_))
        {
            *link = target;
        }
    }
}

/// The crate reports a malformed header as a failure of I/O.
fn damage(error: io::Error) -> Error {
    Error::from_decoder(error, "the tar is damaged or cut short")
}
