//! The place where a dataset is written: files wait in a hidden folder, and appear together.
//!
//! Only what the old manifest lists is ever replaced or removed. A local folder is locked. An object
//! store has no locks, so there each writer picks names that others use only for the same bytes,
//! and creating the journal decides who publishes.

mod journal;
mod lock;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use bytes::Bytes;
use regex::Regex;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::journal::Move;
use self::journal::{JOURNAL, Journal, is_plain};
use self::lock::Lock;
use crate::base::{Error, ErrorKind, Result};
use crate::feature::Features;
use crate::layout::{card, media_folder};
use crate::shard::{CARD, FORMAT_VERSION, MANIFEST, Manifest, UNFINISHED, read_small};
use crate::storage::{Context, Destination, Folder, Output, sync_folder};

const FOLDER: &str = ".reelset-build";
const LOCK: &str = "lock";

/// What to do about a dataset that is already in the output folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum IfExists {
    #[default]
    Refuse,
    Replace,
    /// Keep its files. The caller lists them in the new manifest.
    Extend,
}

#[derive(Debug)]
pub(crate) struct Stage {
    location: String,
    destination: Destination,
    context: Context,
    /// Set for the one writer that may publish and tidy up.
    is_sole: bool,
    lock: Option<Lock>,
    made_folder: bool,
    job: Option<String>,
    is_published: bool,
    has_marked: AtomicBool,
    previous: Option<Manifest>,
    /// Everything visible in the folder when it was opened.
    present: HashSet<String>,
}

impl Stage {
    /// Takes the folder for one writer.
    pub(crate) fn open(location: &str, existing: IfExists, context: &Context) -> Result<Self> {
        Self::enter(location, existing, None, true, context)
    }

    /// Likewise for a `job` that may have run before. Writers that are not `sole` share the folder
    /// with each other, and leave publishing to one that is.
    pub(crate) fn enter(
        location: &str,
        existing: IfExists,
        job: Option<String>,
        sole: bool,
        context: &Context,
    ) -> Result<Self> {
        let mut stage = Self::attach(location, context)?;
        stage.job = job;
        stage.take(existing, sole).map_err(|error| error.in_file(location))?;
        Ok(stage)
    }

    /// For a worker of a writer that holds the folder.
    pub(crate) fn attach(location: &str, context: &Context) -> Result<Self> {
        let is_new = fs::symlink_metadata(location).is_err();
        Ok(Self {
            location: location.to_owned(),
            destination: Destination::new(location, context)?,
            context: context.clone(),
            is_sole: false,
            lock: None,
            made_folder: is_new,
            job: None,
            is_published: false,
            has_marked: AtomicBool::new(false),
            previous: None,
            present: HashSet::new(),
        })
    }

    fn take(&mut self, existing: IfExists, sole: bool) -> Result<()> {
        if let Some(root) = self.destination.local_path() {
            self.lock = Some(Lock::take(&root.join(staged(LOCK)), !sole)?);
        }
        self.is_sole = sole;
        if let Some(content) = self.read(JOURNAL)? {
            if !sole {
                return Err(Error::invalid(
                    "a build was interrupted as it finished; run its last step again",
                ));
            }
            let journal = Journal::parse(&content)?;
            journal.replay(self)?;
            self.is_published = journal.job.is_some() && journal.job == self.job;
        }
        let names = list(&self.folder())?.into_keys();
        self.present =
            names.filter(|name| is_plain(name) && !media_folder::is_junk(name)).collect();
        self.previous = Manifest::read(&self.folder(), &self.context)?;
        if !self.is_published {
            self.admit(existing)?;
        }
        if self.previous.is_none() {
            self.mark_unfinished()?;
        }
        Ok(())
    }

    fn is_locked(&self) -> bool {
        self.lock.as_ref().is_some_and(|lock| lock.is_held)
    }

    fn mark_unfinished(&self) -> Result<()> {
        self.has_marked.store(true, Ordering::Relaxed);
        let Some(root) = self.destination.local_path() else {
            return self.destination.write(UNFINISHED, b"");
        };
        // It is empty, so it needs no temporary file, which a kill would leave in the dataset.
        match fs::File::create_new(root.join(UNFINISHED)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(sync_folder(root)?),
        }
    }

    fn admit(&self, existing: IfExists) -> Result<()> {
        static SHARD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(data/[\w.]+-\d{5}[^/]*\.parquet|state\.json|dataset_dict\.json)$")
                .expect("the pattern is valid")
        });
        let ours = self.previous_files();
        let foreign = self.present.iter().filter(|name| !ours.contains(name.as_str()));
        let why = match (
            foreign.filter(|name| SHARD.is_match(name)).min(),
            self.present.iter().min(),
        ) {
            (Some(name), _) => format!(
                "it holds a dataset that reelset did not write ({name}) and will not delete; \
                 remove it, or choose another folder"
            ),
            _ if existing != IfExists::Refuse => return Ok(()),
            _ if self.previous.is_some() => {
                "it holds a dataset already; add --overwrite to replace it".to_owned()
            }
            (_, Some(name)) => format!(
                "it is not empty ({name}); add --overwrite to write beside the files that are there"
            ),
            (None, None) => return Ok(()),
        };
        Err(Error::new(ErrorKind::AlreadyExists, why))
    }

    /// Whether this job's interrupted last step was completed on entering, so nothing is left to do.
    pub(crate) fn is_published(&self) -> bool {
        self.is_published
    }

    /// An absolute location of the output folder.
    pub(crate) fn location(&self) -> String {
        self.destination.location()
    }

    /// The manifest of the dataset that was here on entering.
    pub(crate) fn previous(&self) -> Option<&Manifest> {
        self.previous.as_ref()
    }

    /// The files that the old manifest owns to.
    pub(crate) fn previous_files(&self) -> HashSet<&str> {
        let listed = self.previous.iter().flat_map(listed);
        listed.filter(|name| is_plain(name)).collect()
    }

    /// Every visible file of the output folder on entering.
    pub(crate) fn present(&self) -> &HashSet<String> {
        &self.present
    }

    /// The output folder.
    pub(crate) fn folder(&self) -> Folder {
        self.destination.folder()
    }

    /// A local folder for temporary files, on the output's own disk if it has one.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.destination.local_path().map_or_else(std::env::temp_dir, |root| root.join(FOLDER))
    }

    /// Starts a staged file. Once committed it outlasts this stage, until it is discarded.
    pub(crate) fn create(&self, name: &str) -> Result<Output> {
        self.destination.create(&staged(name))
    }

    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.destination.write(&staged(name), content)
    }

    /// Stages a small file under a name that its content gives.
    pub(crate) fn put(&self, target: &str, content: &[u8]) -> Result<Move> {
        let staged = format!("{:032x}", xxh3_128(content));
        self.write(&staged, content)?;
        Ok(Move { staged, target: target.to_owned(), size: content.len() as u64 })
    }

    /// A small staged file.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.read_published(&staged(name))
    }

    /// A small file of the output folder.
    pub(crate) fn read_published(&self, name: &str) -> Result<Option<Bytes>> {
        read_small(&self.folder(), name, &self.context)
    }

    pub(crate) fn staged_size(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.folder().try_open(&staged(name))?.map(|file| file.len()))
    }

    pub(crate) fn staged_sizes(&self) -> Result<HashMap<String, u64>> {
        list(&self.folder().subfolder(FOLDER))
    }

    /// Removes the staged files that `unwanted` picks.
    pub(crate) fn discard(&self, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let names = self.staged_sizes()?.into_keys().filter(|name| name != LOCK && unwanted(name));
        names.into_iter().try_for_each(|name| self.destination.remove(&staged(&name)))
    }

    /// Makes the staged files, a card and `manifest` the folder's dataset.
    pub(crate) fn publish(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<()> {
        self.try_publish(files, features, manifest).map_err(|error| error.in_file(&self.location))
    }

    fn try_publish(
        &self,
        files: Vec<Move>,
        features: &Features,
        manifest: &Manifest,
    ) -> Result<()> {
        let ours = self.previous_files();
        let needed = files.iter().flat_map(|Move { target, .. }| {
            target.match_indices('/').map(|(slash, _)| &target[..slash]).chain([target.as_str()])
        });
        let is_foreign = |name: &&str| self.present.contains(*name) && !ours.contains(name);
        if let Some(name) = needed.filter(is_foreign).min() {
            let why = format!("{name} is in the way, and reelset did not write it");
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        let old_card = self.read_published(CARD)?;
        let old_card = old_card.as_deref().map(std::str::from_utf8).transpose();
        let old_card = old_card.map_err(|_| Error::invalid(format!("{CARD} is not UTF-8")))?;
        // The card goes first: its row counts make `datasets` refuse a part of the shards.
        let mut moves =
            vec![self.put(CARD, card::render(features, manifest, old_card)?.as_bytes())?];
        moves.extend(files);
        moves.push(self.put(MANIFEST, manifest.to_json().as_bytes())?);
        let kept: HashSet<&str> = listed(manifest).collect();
        let mut removals: Vec<String> =
            ours.difference(&kept).map(|name| name.to_string()).collect();
        removals.retain(|name| ![CARD, MANIFEST].contains(&name.as_str()));
        removals.sort_unstable();

        let journal = Journal { version: FORMAT_VERSION, job: self.job.clone(), moves, removals };
        let still_holds = || {
            let now = Manifest::read(&self.folder(), &self.context)?;
            if now.map(|now| now.to_json()) != self.previous.as_ref().map(Manifest::to_json) {
                let why = "another build finished here in the meantime";
                return Err(Error::new(ErrorKind::AlreadyExists, why));
            }
            journal.check(&self.staged_sizes()?)
        };
        still_holds()?;
        self.context.cancel().check()?;
        let content = serde_json::to_vec(&journal).map_err(Error::invalid)?;
        self.destination.write_new(&staged(JOURNAL), &content).map_err(|error| {
            if error.kind() == ErrorKind::AlreadyExists { lock::busy() } else { error }
        })?;
        if let Err(error) = still_holds() {
            self.destination.remove(&staged(JOURNAL))?;
            return Err(error);
        }
        journal.replay(self)
    }

    /// Takes an old file out of sight. Freeing a large one is slow, so on a disk that waits.
    fn set_aside(&self, name: &str, place: usize) -> Result<()> {
        let Some(root) = self.destination.local_path() else {
            return self.destination.remove(name);
        };
        let path = root.join(name);
        // A manifest may be somebody else's work, and a folder of the dataset a link to elsewhere.
        let home = path.parent().and_then(|folder| folder.canonicalize().ok());
        if home.is_none_or(|home| !root.canonicalize().is_ok_and(|root| home.starts_with(root)))
            || path.is_dir()
        {
            return Ok(());
        }
        match fs::rename(&path, root.join(staged(&format!("old-{place}")))) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != root);
        let _ = folders.try_for_each(fs::remove_dir);
        Ok(())
    }
}

impl Drop for Stage {
    /// Leaves no trace, unless staged files are waiting for another run.
    fn drop(&mut self) {
        // With no lock, another writer may have published just before this one's mark arrived.
        if *self.has_marked.get_mut()
            && !self.is_locked()
            && matches!(self.read_published(MANIFEST), Ok(Some(_)))
            && matches!(self.read(JOURNAL), Ok(None))
        {
            let _ = self.destination.remove(UNFINISHED);
        }
        if !self.is_sole
            || !self.staged_sizes().is_ok_and(|files| files.keys().all(|name| name == LOCK))
        {
            return;
        }
        if self.previous.is_none() {
            let _ = self.destination.remove(UNFINISHED);
        }
        if let Some(root) = self.destination.local_path() {
            let _ = fs::remove_file(root.join(staged(LOCK)));
            let _ = fs::remove_dir(root.join(FOLDER));
            let _ = self.made_folder && fs::remove_dir(root).is_ok();
        }
    }
}

fn staged(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

fn listed(manifest: &Manifest) -> impl Iterator<Item = &str> {
    let shards = manifest.shards.iter().map(|shard| &shard.path);
    shards.chain(&manifest.files).map(String::as_str)
}

/// The size of each file; none for a folder that is not there.
fn list(folder: &Folder) -> Result<HashMap<String, u64>> {
    match folder.list() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashMap::new()),
        entries => Ok(entries?.into_iter().map(|entry| (entry.name, entry.size)).collect()),
    }
}
