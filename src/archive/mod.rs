//! Zip and tar archives, whose members are blobs.
//!
//! An [`Archive`] is a blob and the index of its members, which `zip` or `tar` reads through the
//! bound of `metered`. A tar's member is a slice of the blob. A zip's member is one of the sources
//! in `member`, which inflate it and check its CRC-32. `compression` has the decoders. A compressed
//! tar allows no seeking, so it is inflated whole before it is indexed. `kept` remembers the
//! archives that links lead into, and `spool` holds their inflated bytes.

mod compression;
mod kept;
mod member;
mod metered;
mod spool;
mod tar;
mod zip;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use indexmap::IndexMap;

use self::compression::{Compression, inflate_whole};
pub(crate) use self::kept::forget_passed_archives;
use crate::base::{Cancel, Error, Limit, Limits, Result};
use crate::blob::{Access, Blob, Entry, member_name, redacted};

/// An open zip or tar.
pub(crate) struct Archive {
    blob: Blob,
    contents: ArchiveContents,
    limits: Limits,
    cancel: Cancel,
}

/// What reading an archive yields. Cloning is cheap.
#[derive(Clone)]
struct ArchiveContents {
    index: Arc<ArchiveIndex>,
    /// What the offsets of a compressed tar point into.
    inflated: Option<Blob>,
}

#[derive(Default)]
struct ArchiveIndex {
    is_zip: bool,
    /// By name, in the archive's own order.
    members: IndexMap<String, Member>,
    /// A name for each member that a later one of the same name hides.
    repeated: Vec<String>,
    /// How the archive itself spells the names that are listed otherwise.
    spellings: HashMap<String, String>,
}

#[derive(Clone)]
struct Member {
    size: u64,
    version: String,
    content: MemberContent,
}

#[derive(Clone)]
enum MemberContent {
    /// A tar's member, whose bytes start at this offset.
    AtOffset(u64),
    Zipped(zip::ZipMember),
    /// Why the member cannot be read. It is listed all the same, so that it is not lost in silence.
    Unreadable(String),
}

/// Whether a file that starts with these 512 bytes is a zip or a plain tar.
pub(crate) fn looks_like_archive(head: &[u8]) -> bool {
    zip::has_signature(head) || tar::has_signature(head)
}

impl Archive {
    /// Reads the index. The content tells the kind of archive, whatever its name.
    pub(crate) fn read(blob: Blob, access: &Access) -> Result<Self> {
        let inflate = |decoder, max_len| inflate_whole(decoder, max_len, &access.cancel);
        let contents = ArchiveContents::read(&blob, access, inflate)?;
        Ok(Self::new(blob, contents, access))
    }

    /// As [`read`](Self::read), but the index is kept, since a dataset's links open it row after
    /// row.
    pub(crate) fn shared(blob: Blob, access: &Access) -> Result<Self> {
        let Some(key) = blob.memory_key() else { return Self::read(blob, access) };
        let contents = kept::contents(&blob, key, access)?;
        Ok(Self::new(blob, contents, access))
    }

    fn new(blob: Blob, contents: ArchiveContents, access: &Access) -> Self {
        Self { blob, contents, limits: access.limits, cancel: access.cancel.clone() }
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.contents.index.is_zip { "zip" } else { "tar" }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.blob.is_remote()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.contents.index.members.iter().map(|(name, member)| Entry {
            name: name.clone(),
            size: member.size,
            version: member.version.clone(),
        })
    }

    pub(crate) fn repeated_names(&self) -> &[String] {
        &self.contents.index.repeated
    }

    /// How the archive itself spells a listed name, if it does so differently.
    pub(crate) fn spelling(&self, name: &str) -> Option<&str> {
        self.contents.index.spellings.get(name).map(String::as_str)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        let members = &self.contents.index.members;
        let Some(member) = members.get(name).or_else(|| members.get(&member_name(name))) else {
            return Err(Error::not_found("the archive has no such member"));
        };
        let blob = self.contents.inflated.as_ref().unwrap_or(&self.blob);
        match &member.content {
            MemberContent::AtOffset(start) => blob.slice(*start..start + member.size),
            MemberContent::Zipped(zipped) => {
                zipped.open(blob, member.size, &self.limits, &self.cancel)
            }
            MemberContent::Unreadable(why) => Err(Error::unsupported(why)),
        }
    }
}

impl ArchiveContents {
    /// `inflate` gets the decoder of a compressed tar, and the length past which it may stop.
    fn read(
        blob: &Blob,
        access: &Access,
        inflate: impl FnOnce(Box<dyn Read + Send>, u64) -> Result<Blob>,
    ) -> Result<Self> {
        let head = blob.head(512)?;
        let contents = if tar::has_signature(&head) {
            tar::read_index(blob, access).map(Self::of_index)
        } else if let Some(compression) = Compression::of_stream(&head) {
            Self::read_compressed_tar(blob, compression, access, inflate)
        } else {
            zip::read_index(blob, access).map(Self::of_index)
        };
        contents.map_err(|error| blob.locate_error(error))
    }

    fn of_index(mut index: ArchiveIndex) -> Self {
        index.members.shrink_to_fit();
        Self { index: Arc::new(index), inflated: None }
    }

    fn read_compressed_tar(
        blob: &Blob,
        compression: Compression,
        access: &Access,
        inflate: impl FnOnce(Box<dyn Read + Send>, u64) -> Result<Blob>,
    ) -> Result<Self> {
        tracing::debug!(
            "{}: a tar that is compressed with {} allows no seeking, so it is inflated whole",
            redacted(blob.name().unwrap_or("(memory)")),
            compression.name()
        );
        let max_len = access.limits.get(Limit::InflatedBytes);
        let inflated = inflate(compression.decoder(blob)?, max_len)?;
        access.limits.check(Limit::InflatedBytes, inflated.len(), "the inflated size so far")?;
        if !tar::has_signature(&inflated.head(512)?) {
            return Err(Error::corrupt("this is compressed, but it is not a tar"));
        }
        let index = tar::read_index(&inflated, access)?;
        Ok(Self { inflated: Some(inflated), ..Self::of_index(index) })
    }
}

impl ArchiveIndex {
    /// Adds a member under the plain form of its name, in place of an earlier one of that name.
    fn add(&mut self, spelling: &str, member: Member, limits: &Limits) -> Result<()> {
        let mut name =
            member_name(&if self.is_zip { spelling.replace('\\', "/") } else { spelling.into() });
        // A zip's names are keys, so `/a` and `a` are two members. Each then keeps its spelling.
        if self.is_zip
            && let Some(earlier_index) = self.members.get_index_of(&name)
        {
            let earlier = self.spellings.get(&name).unwrap_or(&name).clone();
            if earlier != spelling {
                self.spellings.remove(&name);
                let _ = self.members.replace_index(earlier_index, earlier);
                name = spelling.into();
            }
        }
        if name != spelling {
            self.spellings.insert(name.clone(), spelling.into());
        }
        if self.members.insert(name.clone(), member).is_some() {
            self.repeated.push(name);
        }
        let count = self.members.len() + self.repeated.len();
        limits.check(Limit::ArchiveMembers, count as u64, "the count of members so far")
    }

    /// The bytes of memory that it holds.
    fn memory(&self) -> u64 {
        // Beside each member lie its hash and its place in a table that may be half empty.
        let per_member = size_of::<(String, Member)>() + 3 * size_of::<usize>();
        let mut bytes = size_of::<Self>()
            + self.members.len() * per_member
            + self.repeated.capacity() * size_of::<String>()
            + self.spellings.capacity() * size_of::<(String, String)>();
        for (name, member) in &self.members {
            bytes += heap_bytes(name) + heap_bytes(&member.version);
            if let MemberContent::Unreadable(why) = &member.content {
                bytes += heap_bytes(why);
            }
        }
        for text in self.repeated.iter().chain(self.spellings.keys()).chain(self.spellings.values())
        {
            bytes += heap_bytes(text);
        }
        bytes as u64
    }
}

/// An allocator adds a word to each block, and rounds it up.
fn heap_bytes(text: &String) -> usize {
    (text.capacity() + size_of::<usize>()).next_multiple_of(16)
}
