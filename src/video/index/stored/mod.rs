//! The index that a scan gave, kept so that no later reader has to scan again.
//!
//! A dataset keeps it for each video that it was written with, and the disk cache for each remote
//! file. `record` is its form in both. It is believed no more than sample tables are. It must pass
//! its checksum, agree with itself, and name this file's length and the hash of its two ends, or else
//! the file is scanned. Each packet that is then fetched must have the hash that the index gives it,
//! and each picture must come when the index says, or else the index is rebuilt.

mod record;

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3;

pub(in crate::video) use self::record::Record;
use self::record::VERSION;
use super::Track;
use super::scan::{self, OrderSource};
use crate::base::{Error, Result};
use crate::blob::{Blob, digest};
use crate::media::Container;
use crate::remote;

/// How much of each end of a file is hashed, to tell it from another of the same length.
const END_BYTES: u64 = 4096;

impl Track {
    /// The index that a dataset or the disk cache holds for this stream, if there is a sound one.
    ///
    /// It also vouches for what a glance at the file has shown, and states the rate that a glance
    /// can only guess.
    pub(in crate::video) fn stored(container: &mut Container) -> Result<Option<Self>> {
        if Container::is_small_file(&container.blob) || container.cut_at.is_some() {
            return Ok(None);
        }
        for (place, read) in [("the dataset", in_dataset as Lookup), ("the cache", in_cache)] {
            let name = container.logged_name();
            match load(container, read) {
                Ok(None) => {}
                Ok(Some(record))
                    if container.is_glance()
                        && record.description_hash != container.description_hash() => {}
                Ok(Some(record)) => {
                    tracing::debug!("the index of {name} comes from {place}");
                    if container.is_glance() || container.fragments.is_some() {
                        container.stream.frame_rate = record.frame_rate;
                    }
                    let track = record.into_track(container);
                    if container.lenient {
                        track.warn_of_flaws(container.logged_name());
                    }
                    return Ok(Some(track));
                }
                Err(error) if error.is_about_the_data() => {
                    let why = error.reason();
                    tracing::debug!("the index of {name} in {place} is not used, since {why}");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Whether a read has failed because this index was stored for other bytes than the file's.
    pub(in crate::video) fn is_refuted_by(&self, error: &Error) -> bool {
        error.is_about_the_data() && self.packets.is_stale()
    }

    /// The index from a scan, if a dataset has to keep that because sample tables could mislead a
    /// reader that cannot afford to look at every packet.
    pub(in crate::video) fn scan_if_misleading(
        &self,
        container: &Container,
    ) -> Result<Option<Self>> {
        let scanned = || -> Result<Option<Self>> {
            if Container::is_small_file(&container.blob)
                || self.is_cut
                || !self.tables_omit_something(container)?
            {
                return Ok(None);
            }
            scan::build_track(container, container.demuxer()?, OrderSource::Headers).map(Some)
        };
        match scanned() {
            // The tables still give the frames that the damage spares.
            Err(error) if error.is_about_the_data() => Ok(None),
            outcome => outcome,
        }
    }

    /// The bytes for a dataset to keep, or `None` if the index is as quickly made again.
    pub(in crate::video) fn to_stored(&self, container: &Container) -> Result<Option<Bytes>> {
        if Container::is_small_file(&container.blob) {
            return Ok(None);
        }
        let Some(mut record) = Record::of(self, container) else { return Ok(None) };
        record.ends_hash = hash_ends(&container.blob)?;
        Ok(record.seal())
    }

    /// Leaves the index of a remote file in the disk cache.
    pub(super) fn keep_in_cache(&self, container: &Container) -> Result<()> {
        if let Some(key) = cache_key(container)
            && let Some(bytes) = self.to_stored(container)?
        {
            remote::store_index(key, bytes);
        }
        Ok(())
    }

    /// Fails if a dataset keeps an index for the stream that is not what `scan` gives.
    pub(in crate::video) fn check_stored(
        container: &Container,
        scan: impl FnOnce() -> Result<Self>,
    ) -> Result<()> {
        let fault = |why: String| {
            Error::corrupt(format!(
                "the index that is stored for it is wrong: {why}; a copy by reelset cast gets a new one"
            ))
        };
        let stored = match load(container, in_dataset) {
            Ok(Some(stored)) => stored,
            Err(error) if error.is_about_the_data() => return Err(fault(error.reason())),
            other => return other.map(drop),
        };
        match Record::of(&scan()?, container) {
            Some(scanned) if !scanned.means_the_same_as(&stored) => {
                Err(fault("it differs from what a scan of the video finds".to_owned()))
            }
            _ => Ok(()),
        }
    }
}

type Lookup = fn(&Container) -> Result<Option<Bytes>>;

fn in_dataset(container: &Container) -> Result<Option<Bytes>> {
    let file = &container.blob;
    let Some(index) = file.stored_index() else { return Ok(None) };
    file.prefetch_from(file.len().saturating_sub(END_BYTES));
    index.read(file.len())
}

fn in_cache(container: &Container) -> Result<Option<Bytes>> {
    Ok(cache_key(container).and_then(remote::load_index))
}

/// The cache outlives the program, so this text must change only with the form of the index.
fn cache_key(container: &Container) -> Option<u128> {
    if !container.blob.is_remote() {
        return None;
    }
    let (file, stream) = (container.blob.version()?, container.stream.index);
    Some(digest(&format!("(\"video index\", {VERSION}, {file}, {stream})")))
}

/// `None` if there is no index, or only one of another stream or in the form of another release.
fn load(container: &Container, read: Lookup) -> Result<Option<Record>> {
    let file = &container.blob;
    let Some(bytes) = read(container)? else { return Ok(None) };
    let Some(record) = Record::unseal(&bytes, file.len())? else { return Ok(None) };
    if record.file_len != file.len() || record.ends_hash != hash_ends(file)? {
        return Err(Error::corrupt("it was made for another file"));
    }
    if record.stream != container.stream.index as u64 {
        return Ok(None);
    }
    record.check(&container.limits)?;
    Ok(Some(record))
}

fn hash_ends(file: &Blob) -> Result<u64> {
    let len = END_BYTES.min(file.len());
    let mut hasher = Xxh3::new();
    for end in file.read_ranges(&[0..len, file.len() - len..file.len()])? {
        hasher.update(&end);
    }
    Ok(hasher.digest())
}
