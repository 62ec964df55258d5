//! Zip and tar archives, whose members are blobs.
//!
//! An [`Archive`] is a blob and the index of its members, which `zip` or `tar` reads through the
//! bound of `metered`. A tar's member is a slice of the blob. A zip's member is one of the sources
//! in `member`, which inflate it and check its CRC-32. `compression` has the decoders. A compressed
//! tar allows no seeking, so it is inflated whole before it is indexed.

mod compression;
mod member;
mod metered;
mod tar;
mod zip;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use self::compression::{Compression, inflate_whole};
use crate::base::{Error, Limit, Limits, Result, WeightedCache};
use crate::blob::{Access, Blob, Entry, member_name, redacted};

/// How many indexes are kept, and what they may weigh together, an inflated tar on disk included.
const MAX_KEPT_INDEXES: u64 = 256;
const MAX_KEPT_BYTES: u64 = 256 << 20;
const BYTES_PER_MEMBER: u64 = 200;

/// An open zip or tar.
pub(crate) struct Archive {
    blob: Blob,
    index: Arc<ArchiveIndex>,
    limits: Limits,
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
    /// What the offsets of a compressed tar point into.
    inflated: Option<Blob>,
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
        let index = ArchiveIndex::read(&blob, access).map_err(|error| blob.locate_error(error))?;
        Ok(Self { blob, index: Arc::new(index), limits: access.limits })
    }

    /// As [`read`](Self::read), but the index is kept, since a dataset's links open it row after
    /// row.
    pub(crate) fn shared(blob: Blob, access: &Access) -> Result<Self> {
        static KEPT: WeightedCache<u128, Arc<ArchiveIndex>> = WeightedCache::new(MAX_KEPT_BYTES);
        let Some(identity) = blob.identity() else { return Self::read(blob, access) };
        if let Some(index) = KEPT.get(&identity) {
            return Ok(Self { blob, index, limits: access.limits });
        }
        let archive = Self::read(blob, access)?;
        let weight = archive.index.weight().max(MAX_KEPT_BYTES / MAX_KEPT_INDEXES);
        KEPT.insert(identity, archive.index.clone(), weight);
        Ok(archive)
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.index.is_zip { "zip" } else { "tar" }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.blob.is_remote()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.index.members.iter().map(|(name, member)| Entry {
            name: name.clone(),
            size: member.size,
            version: member.version.clone(),
        })
    }

    pub(crate) fn repeated_names(&self) -> &[String] {
        &self.index.repeated
    }

    /// How the archive itself spells a listed name, if it does so differently.
    pub(crate) fn spelling(&self, name: &str) -> Option<&str> {
        self.index.spellings.get(name).map(String::as_str)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        let members = &self.index.members;
        let Some(member) = members.get(name).or_else(|| members.get(&member_name(name))) else {
            return Err(Error::not_found("the archive has no such member"));
        };
        let blob = self.index.inflated.as_ref().unwrap_or(&self.blob);
        match &member.content {
            MemberContent::AtOffset(start) => blob.slice(*start..start + member.size),
            MemberContent::Zipped(zipped) => zipped.open(blob, member.size, &self.limits),
            MemberContent::Unreadable(why) => Err(Error::unsupported(why)),
        }
    }
}

impl ArchiveIndex {
    fn read(blob: &Blob, access: &Access) -> Result<Self> {
        let head = blob.head(512)?;
        if tar::has_signature(&head) {
            return tar::read_index(blob, access);
        }
        match Compression::of_stream(&head) {
            Some(compression) => Self::read_compressed_tar(blob, compression, access),
            None => zip::read_index(blob, access),
        }
    }

    fn read_compressed_tar(blob: &Blob, compression: Compression, access: &Access) -> Result<Self> {
        tracing::debug!(
            "{}: a tar that is compressed with {} allows no seeking, so it is inflated whole",
            redacted(blob.name().unwrap_or("(memory)")),
            compression.name()
        );
        let max_len = access.limits.get(Limit::InflatedBytes);
        let inflated = inflate_whole(compression.decoder(blob)?, max_len, &access.cancel)?;
        access.limits.check(Limit::InflatedBytes, inflated.len(), "the inflated size so far")?;
        if !tar::has_signature(&inflated.head(512)?) {
            return Err(Error::corrupt("this is compressed, but it is not a tar"));
        }
        let index = tar::read_index(&inflated, access)?;
        Ok(Self { inflated: Some(inflated), ..index })
    }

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

    /// Roughly the bytes that it holds, in memory and on disk.
    fn weight(&self) -> u64 {
        let mut weight = self.members.len() as u64 * BYTES_PER_MEMBER;
        if let Some(inflated) = &self.inflated {
            weight += inflated.len();
        }
        weight
    }
}
