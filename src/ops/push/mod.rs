//! Publishing a dataset on the Hub, as one commit.
//!
//! All that can be refused is refused before the Hub is changed. `source` finds the dataset's files
//! and links, `repo` says what the branch holds and what of that is stale, `limits` compares the
//! result with what the Hub takes, and `payload` checks and hashes every byte. Only then is the repo
//! made. The files that differ are sent, and one commit on the head that was read makes the change.
//! If that head has moved, the difference is worked out again.
//!
//! Nothing is kept between runs. The Hub remembers the content that has arrived, so running a push
//! again resumes it.

mod limits;
mod options;
mod payload;
mod repo;
mod source;

use std::collections::HashSet;
use std::path::Path;

pub use self::options::{PushOptions, PushPhase, PushProgress, PushReport};
use self::payload::{Payload, PushedFile};
use self::repo::RepoContents;
use self::source::Source;
use crate::base::{Error, ErrorKind, Result, cancellable};
use crate::blob::location;
use crate::remote::{Branch, Commit, Head, LfsFile, UploadMode};
use crate::shard::{CARD, MANIFEST};

/// How often the branch may move under a push before that gives up.
const MAX_ROUNDS: usize = 5;
const COMMIT_SUMMARY: &str = "Push the dataset with reelset";

/// One push, from a dataset that has been opened.
struct Push<'a> {
    source: &'a Source,
    branch: &'a Branch,
    options: &'a PushOptions,
}

/// Publishes a dataset that reelset wrote, in a folder or at a URL, as the repo `OWNER/NAME`.
///
/// The repo and the branch are made if they are missing. One commit replaces the dataset that was
/// there, and keeps the text of the repo's card and all files that are no part of a dataset. Content
/// that the Hub has is not sent, so a push that was stopped goes on when it is run again.
///
/// ```no_run
/// use reelset::{PushOptions, push};
///
/// let report = push("kitchen", "acme/kitchen", &PushOptions::new().with_private(true))?;
/// println!("{} is at {}", report.url, report.commit);
/// # Ok::<(), reelset::Error>(())
/// ```
pub fn push(dataset: impl AsRef<Path>, repo_id: &str, options: &PushOptions) -> Result<PushReport> {
    let context = &options.context;
    let branch = Branch::new(repo_id, options.revision.as_deref(), context.access())?;
    cancellable(context.cancel(), || {
        let source = Source::open(location(dataset.as_ref())?, context)?;
        Push { source: &source, branch: &branch, options }.run()
    })
}

impl Push<'_> {
    fn run(&self) -> Result<PushReport> {
        let Self { source, branch, options } = *self;
        self.rehearse().map_err(|error| self.in_repo(error))?;
        let payload = Payload::of(source, branch, options)?;
        let mut report = PushReport { url: branch.page(), ..PushReport::default() };
        for _ in 0..MAX_ROUNDS {
            if self.try_commit(&payload, &mut report).map_err(|error| self.in_repo(error))? {
                return Ok(report);
            }
            tracing::debug!("{}: the branch has moved; comparing again", branch.location(""));
        }
        let why = format!("the branch moved {MAX_ROUNDS} times during the push; try again later");
        Err(self.in_repo(Error::new(ErrorKind::Network, why)))
    }

    fn in_repo(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Cancelled || error.file().is_some() {
            return error;
        }
        error.in_file(self.branch.location(""))
    }

    /// Makes the checks that need no hashes, which take long to get, and gives the warnings.
    fn rehearse(&self) -> Result<()> {
        let repo = match self.head()? {
            Some(head) => RepoContents::read(self.branch, &head.commit, &self.options.context)?,
            None => RepoContents::default(),
        };
        self.check_and_find_stale(&repo)?;
        // The pushed card may differ from this one in its sizes alone.
        let card = repo.card(self.source, &self.source.manifest)?;
        self.branch.check_card(&card.readme)?;
        for note in card.notes {
            tracing::warn!("{note}");
        }
        for split in repo.dropped_splits(self.source) {
            tracing::warn!(
                "the split {split:?} is no longer in the dataset, so the push deletes it"
            );
        }
        Ok(())
    }

    fn head(&self) -> Result<Option<Head>> {
        let head = self.branch.head()?;
        if self.options.is_private && head.as_ref().is_some_and(|head| !head.is_private) {
            return Err(Error::denied(
                "the repo is public, and a private one was asked for; change that in its settings",
            ));
        }
        Ok(head)
    }

    /// The branch's commit, after the repo and the branch have been made if need be.
    fn parent(&self) -> Result<String> {
        let mut head = self.head()?;
        if head.is_none() {
            self.branch.create_repo(self.options.is_private)?;
            head = self.head()?;
        }
        if head.as_ref().is_some_and(|head| head.is_of_main) {
            self.branch.create()?;
            head = self.head()?;
        }
        match head {
            Some(head) if !head.is_of_main => Ok(head.commit),
            _ => Err(Error::denied("it exists, but your token has no access to it")),
        }
    }

    /// Fails unless the dataset fits into the repo, and gives the files that it makes stale.
    fn check_and_find_stale(&self, repo: &RepoContents) -> Result<Vec<String>> {
        if let (true, [split, ..]) =
            (self.options.is_lone_split, &repo.dropped_splits(self.source)[..])
        {
            let why = format!("this would delete the split {split:?}; push all splits, as a dict");
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        let stale = repo.stale_files(self.source)?;
        let pushed: Vec<_> = self.source.sizes().chain([(CARD, 0), (MANIFEST, 0)]).collect();
        let gone: HashSet<_> = stale.iter().map(String::as_str).collect();
        let kept: Vec<_> =
            repo.files.keys().map(String::as_str).filter(|name| !gone.contains(name)).collect();
        limits::check_tree(&pushed, &kept)?;
        Ok(stale)
    }

    /// Brings the branch up to date, and says whether that worked or the branch moved meanwhile.
    fn try_commit(&self, payload: &Payload, report: &mut PushReport) -> Result<bool> {
        let parent = self.parent()?;
        let repo = RepoContents::read(self.branch, &parent, &self.options.context)?;
        let stale = self.check_and_find_stale(&repo)?;
        let card = PushedFile::of_text(CARD, repo.card(self.source, &payload.manifest)?.readme)?;
        let changed = self.changed_files(payload.files.iter().chain([&card]), &repo)?;
        // After a commit whose answer was lost, the report has that commit's files already.
        if changed.is_empty() && stale.is_empty() {
            report.commit = parent;
            return Ok(true);
        }

        let described: Vec<_> = changed.iter().map(|file| (&*file.path, &file.hash)).collect();
        let modes = self.branch.upload_modes(&described)?;
        limits::check_commit(
            modes.iter().zip(&changed).map(|(mode, file)| (*mode, file.hash.size)),
        )?;
        let cancel = self.options.context.cancel();
        let mut commit = Commit::new(COMMIT_SUMMARY, &parent)?;
        let mut large = Vec::new();
        for path in &stale {
            commit.delete(path)?;
        }
        for (file, mode) in changed.iter().zip(modes) {
            if mode == UploadMode::Lfs {
                commit.add_lfs(&file.path, &file.hash)?;
                let open = Box::new(move || file.open(cancel));
                large.push(LfsFile { path: &file.path, hash: &file.hash, open });
            } else {
                commit.add_regular(&file.path, &file.open(cancel)?, cancel)?;
                report.sent_bytes += file.hash.size;
            }
        }
        let total_bytes = large.iter().map(|file| file.hash.size).sum();
        let count = self.options.begin(PushPhase::Sending, total_bytes);
        report.sent_bytes += self.branch.send_to_lfs(&large, count)?;

        self.options.begin(PushPhase::Committing, 0);
        report.changed = changed.iter().map(|file| file.path.clone()).collect();
        report.deleted = stale;
        let Some(made) = self.branch.commit(commit)? else { return Ok(false) };
        report.commit = made;
        Ok(true)
    }

    /// Those of `files` that the repo lacks, or has with other content.
    fn changed_files<'a>(
        &self,
        files: impl Iterator<Item = &'a PushedFile<'a>>,
        repo: &RepoContents,
    ) -> Result<Vec<&'a PushedFile<'a>>> {
        let cancel = self.options.context.cancel();
        let own = repo.own_files();
        let mut changed = Vec::new();
        for file in files {
            if let Some(there) = repo.files.get(&file.path) {
                if file.hash.is_that_of(there, || file.open(cancel), cancel)? {
                    continue;
                }
                if self.source.files.contains_key(&file.path) && !own.contains(&*file.path) {
                    let why = "the repo has another file of this name, which reelset did not push; \
                               move or delete it on the Hub";
                    let error = Error::new(ErrorKind::AlreadyExists, why);
                    return Err(error.in_file(self.branch.location(&file.path)));
                }
            }
            changed.push(file);
        }
        Ok(changed)
    }
}
