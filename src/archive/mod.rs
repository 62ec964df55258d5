//! Zip and tar archives, whose members are blobs.

mod member;
mod metered;
mod tar;
mod zip;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use self::member::Compression;
use crate::base::{Error, Limit, Limits, Result, WeightedCache};
use crate::blob::{Access, Blob, Entry, member_name};

/// How many indexes are kept, and what they may weigh together, an inflated tar on disk included.
const KEPT_INDEXES: u64 = 256;
const KEPT_BYTES: u64 = 256 << 20;

pub(crate) struct Archive {
    blob: Blob,
    index: Arc<Index>,
    limits: Limits,
}

#[derive(Default)]
struct Index {
    is_zip: bool,
    members: IndexMap<String, Member>,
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
    content: Content,
}

#[derive(Clone)]
enum Content {
    At(u64),
    Zipped(zip::Zipped),
    /// Listed all the same, so that it is not lost in silence.
    Unreadable(String),
}

/// Whether a file that starts with these 512 bytes is a zip or a plain tar.
pub(crate) fn looks_like_archive(head: &[u8]) -> bool {
    zip::starts(head) || tar::starts(head)
}

impl Archive {
    pub(crate) fn read(blob: Blob, access: &Access) -> Result<Self> {
        let index = Index::read(&blob, access).map_err(|error| blob.locate_error(error))?;
        Ok(Self { blob, index: Arc::new(index), limits: access.limits })
    }

    /// As [`read`](Self::read), but the index is kept, since a dataset's links open it row after row.
    pub(crate) fn shared(blob: Blob, access: &Access) -> Result<Self> {
        static KEPT: WeightedCache<u128, Arc<Index>> = WeightedCache::new(KEPT_BYTES);
        let Some(identity) = blob.identity() else { return Self::read(blob, access) };
        if let Some(index) = KEPT.get(&identity) {
            return Ok(Self { blob, index, limits: access.limits });
        }
        let archive = Self::read(blob, access)?;
        let weight = archive.index.weight().max(KEPT_BYTES / KEPT_INDEXES);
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

    pub(crate) fn spelling(&self, name: &str) -> Option<&str> {
        self.index.spellings.get(name).map(String::as_str)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Blob> {
        let missing = || Error::not_found("the archive has no such member");
        let member = self
            .index
            .members
            .get(name)
            .or_else(|| self.index.members.get(&member_name(name)))
            .ok_or_else(missing)?;
        let blob = self.index.inflated.as_ref().unwrap_or(&self.blob);
        match &member.content {
            Content::At(start) => blob.slice(*start..start + member.size),
            Content::Zipped(zipped) => zipped.open(blob, member.size, &self.limits),
            Content::Unreadable(why) => Err(Error::unsupported(why)),
        }
    }
}

impl Index {
    fn read(blob: &Blob, access: &Access) -> Result<Self> {
        let head = blob.head(512)?;
        if tar::starts(&head) {
            return tar::index(blob, access);
        }
        let Some(compression) = Compression::of_stream(&head) else {
            return zip::index(blob, access);
        };
        let most = access.limits.get(Limit::InflatedBytes);
        let inflated = member::spool(compression.decoder(blob)?, most, &access.cancel)?;
        access.limits.check(Limit::InflatedBytes, inflated.len(), "the inflated size so far")?;
        if !tar::starts(&inflated.head(512)?) {
            return Err(Error::corrupt("this is compressed, but it is not a tar"));
        }
        let index = tar::index(&inflated, access)?;
        Ok(Self { inflated: Some(inflated), ..index })
    }

    fn add(&mut self, spelling: &str, member: Member, limits: &Limits) -> Result<()> {
        let mut name =
            member_name(&if self.is_zip { spelling.replace('\\', "/") } else { spelling.into() });
        // A zip's names are keys, so `/a` and `a` are two members. Each then keeps its spelling.
        if self.is_zip
            && let Some(position) = self.members.get_index_of(&name)
        {
            let earlier = self.spellings.get(&name).unwrap_or(&name).clone();
            if earlier != spelling {
                self.spellings.remove(&name);
                let _ = self.members.replace_index(position, earlier);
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

    fn weight(&self) -> u64 {
        self.members.len() as u64 * 200 + self.inflated.as_ref().map_or(0, Blob::len)
    }
}
