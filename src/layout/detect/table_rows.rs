//! Reads the tables of a source, and finds where the files are that they name.
//!
//! Names start from the table's folder, or from the root that the caller gave. While some are
//! missing, the other places that people mean are tried in turn: the rest of the folder, its top,
//! and the archives in it. So an archive on a server is opened only if a row needs it.

use std::cell::OnceCell;

use super::files::Picker;
use super::{Request, SourceFiles};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, Listing, redacted};
use crate::layout::archives::{FileTree, MountPoint};
use crate::layout::file_table::FileTable;
use crate::layout::findings::{Findings, some_of};
use crate::layout::lister::ListedFile;
use crate::layout::media_folder::is_video_name;
use crate::layout::paths::{depth, is_outside};
use crate::layout::samples::videos_of;
use crate::layout::tables::{TableReader, kind_by_name};
use crate::storage::{FileOrFolder, Folder};

/// The tables that give a source's rows.
#[derive(Default)]
pub(super) struct FoundTables {
    pub(super) names: Vec<String>,
    reason: &'static str,
    /// The file itself, if the caller named it.
    named: Option<Blob>,
    /// Whether a keyword in a table's own name gives its rows their split.
    pub(super) are_named_after_splits: bool,
    /// Whether they are strays if they name no file that is there.
    is_guess: bool,
    /// Whether they are strays unless they name half of the videos.
    is_doubtful: bool,
}

impl FoundTables {
    pub(super) fn new(names: Vec<&str>, reason: &'static str) -> Self {
        Self { names: names.into_iter().map(str::to_owned).collect(), reason, ..Self::default() }
    }

    pub(super) fn named(name: String, file: Blob) -> Self {
        Self { names: vec![name], named: Some(file), ..Self::default() }
    }

    pub(super) fn of_shards(shards: &[ListedFile]) -> Option<Self> {
        let names = Vec::from_iter(shards.iter().map(|file| file.entry.name.as_str()));
        let found = Self::new(names, "its Parquet files name the videos").named_after_splits();
        if shards.is_empty() { None } else { Some(found) }
    }

    pub(super) fn named_after_splits(self) -> Self {
        Self { are_named_after_splits: true, ..self }
    }

    pub(super) fn guess(&mut self, is_doubtful: bool) {
        (self.is_guess, self.is_doubtful) = (true, is_doubtful);
    }
}

pub(super) enum TableRows {
    Read(Box<SourceFiles>),
    /// The tables do not describe the videos of this tree.
    Stray(Box<FileTree>),
}

/// The rows of the tables, with their files looked for in one way.
struct Attempt {
    table: FileTable,
    findings: Findings,
    missing: usize,
}

/// The reading of one source's tables.
struct Search<'a> {
    request: &'a Request<'a>,
    tables: &'a FoundTables,
    picker: Picker<'a>,
    /// The tree that has the tables, if the files lie in another.
    home: Option<&'a FileTree>,
    /// Whether names start from the top of the files' tree, and not from their table's folder.
    from_top: bool,
}

impl Request<'_> {
    pub(super) fn read_tables(
        &self,
        tables: &FoundTables,
        source: FileTree,
        picker: Picker,
        findings: &mut Findings,
    ) -> Result<TableRows> {
        if tables.named.is_none() && !tables.is_guess {
            self.conclude("metadata tables", tables.reason, findings);
        }
        let (home, mut tree) = match &self.metadata.root {
            Some(root) => (Some(source), self.tree_at(root, findings)?),
            None => (None, source),
        };
        let from_top = home.is_some();
        let mut search = Search { request: self, tables, picker, home: home.as_ref(), from_top };
        let attempt = match search.run(&mut tree, findings) {
            Err(error) if tables.is_doubtful && error.is_about_the_data() => {
                findings.notes.push(format!("passed over {error}"));
                return Ok(TableRows::Stray(Box::new(tree)));
            }
            outcome => outcome?,
        };
        let Attempt { mut table, findings: of_tables, .. } = attempt;

        let mut used = vec![false; tree.len()];
        let mut missing = Vec::new();
        let mut is_any_found = false;
        for (index, link) in table.files.iter().enumerate() {
            if let Some(file) = table.files.entry_in(&tree.entries, index) {
                tree.check_name_is_unique(file)?;
                used[file] = true;
            } else if !is_outside(link) && tree.root.can_list() {
                missing.push(redacted(link));
                continue;
            } else if home.as_ref().is_some_and(FileTree::is_remote) {
                check_stays_remote(link)?;
            }
            is_any_found = true;
        }
        if tables.is_guess {
            let videos = videos_of(&tree);
            let named = videos.iter().filter(|file| used[**file as usize]).count();
            if !videos.is_empty()
                && (!is_any_found || (tables.is_doubtful && 2 * named < videos.len()))
            {
                findings.notes.push(format!(
                    "no rows or splits come from {}, where {named} of the {} videos are named; give \
                     a table as the source to read it, with --root if its files lie elsewhere",
                    some_of(&tables.names),
                    videos.len()
                ));
                return Ok(TableRows::Stray(Box::new(tree)));
            }
            self.conclude("metadata tables", tables.reason, findings);
        }
        findings.notes.extend(of_tables.notes);
        findings.faults.extend(of_tables.faults);
        findings.split_reasons = of_tables.split_reasons;
        findings.note_files("some rows will fail when they are read, as there is no", &missing);

        if let Picker::Card(card) = picker {
            if home.is_none() && self.metadata.split_column.is_none() {
                card.add_untabled_videos(&mut table, &tree, &mut used, findings)?;
            }
            // The rest of the folder is told of as what the card does not match.
            for (file, is_used) in used.iter_mut().enumerate() {
                *is_used |= home.is_none() && !card.picks_file(&tree, file);
            }
        }
        let strays = self.note_unread_files(tables, picker, home.as_ref(), &tree, used, findings);
        Ok(TableRows::Read(Box::new(SourceFiles { strays, ..SourceFiles::new(table, tree) })))
    }

    /// Gives the media in no row that a build should list.
    fn note_unread_files(
        &self,
        tables: &FoundTables,
        picker: Picker,
        home: Option<&FileTree>,
        tree: &FileTree,
        mut used: Vec<bool>,
        findings: &mut Findings,
    ) -> Vec<String> {
        let is_table = |name: &str| tables.names.iter().any(|table| table == name);
        if let Some(home) = home {
            // The root may lie in the source, and its files are told of below.
            let root = format!("{}/", tree.root.location().trim_end_matches('/'));
            let is_in_root =
                |name| home.root.location_of(name).is_ok_and(|at| at.starts_with(&root));
            let names = (0..home.len()).map(|file| home.name(file));
            let used = Vec::from_iter(names.map(|name| is_table(name) || is_in_root(name)));
            self.note_unused_files(home, &used, false, findings);
        } else {
            for file in tables.names.iter().filter_map(|name| tree.find(name)) {
                used[file] = true;
            }
        }
        // A pattern's tree that is no longer picked has been widened to its whole folder.
        let is_shared = home.is_some()
            || matches!(picker, Picker::Table)
            || (matches!(picker, Picker::Pattern) && !tree.is_picked);
        self.note_unused_files(tree, &used, is_shared, findings)
    }

    /// The files in the folder or archive that the caller gave as the root.
    fn tree_at(&self, root: &str, findings: &mut Findings) -> Result<FileTree> {
        match self.context.find(root)? {
            FileOrFolder::Folder(folder) => {
                let entries =
                    if folder.can_list() { folder.listing()? } else { Listing::default() };
                Ok(FileTree::new(folder, entries, self.context))
            }
            FileOrFolder::File { blob, .. } => {
                let archive = Folder::archive(blob, self.context)
                    .map_err(|error| error.followed_by("; --root takes a folder or an archive"))?;
                FileTree::of_archive(archive, |_| true, self.context, findings)
            }
        }
    }
}

/// A table on a server may lead into the root that the caller gave, and to no other local file.
fn check_stays_remote(link: &str) -> Result<()> {
    let is_remote = ["http://", "https://", "hf://"].iter().any(|scheme| link.starts_with(scheme));
    if is_outside(link) && !is_remote {
        let why = "a remote table cannot name a file outside the root";
        return Err(Error::denied(why).in_file(redacted(link)));
    }
    Ok(())
}

impl Search<'_> {
    /// The attempt that misses the fewest files. `tree` is left as that attempt saw it.
    fn run(&mut self, tree: &mut FileTree, findings: &mut Findings) -> Result<Attempt> {
        let context = self.request.context;
        let is_named = matches!(self.picker, Picker::Table) && self.home.is_none();
        let is_member = |name: &String| tree.find(name).is_some_and(|file| tree.is_member(file));
        // Tables in archives stay where they were found.
        let is_fixed = self.home.is_none() && self.tables.names.iter().any(is_member);
        let has_loose_media = tree
            .visible()
            .any(|file| !tree.is_member(file) && kind_by_name(tree.name(file)).is_some());
        if !is_fixed && !has_loose_media {
            tree.mount_archives(MountPoint::InPlace, |_| true, context, findings)?;
        }
        let mut best = if is_named { self.read_lazily(tree)? } else { self.read(tree)? };
        if best.missing > 0
            && tree.is_picked
            && !is_fixed
            && !tree.is_one_archive()
            && tree.root.can_list()
        {
            *tree = FileTree::new(tree.root.clone(), self.request.list(&tree.root)?, context);
            best = self.read(tree)?;
        }
        let is_nested = self.tables.names.iter().any(|name| depth(name) > 0);
        if best.table.files.len() <= best.missing && self.tables.is_guess && is_nested {
            self.from_top = true;
            let other = self.read(tree)?;
            self.from_top =
                other.missing < best.missing || !tree.visible_names().any(is_video_name);
            if self.from_top {
                best = other;
            }
        }
        if best.missing == 0 || is_fixed || !tree.has_archives() {
            return Ok(best);
        }
        // A named table may lie among any archives, such as in a folder of downloads.
        if is_named
            && (0..best.table.files.len()).any(|file| tree.find(&best.table.files[file]).is_some())
        {
            return Ok(best);
        }
        let mut best: Option<(MountPoint, Attempt)> = None;
        for point in [MountPoint::InPlace, MountPoint::Stem, MountPoint::OwnFolder] {
            tree.mount_archives(point, |name| !is_named || depth(name) < 2, context, findings)?;
            let attempt = self.read(tree)?;
            if attempt.missing == 0 {
                return Ok(attempt);
            }
            if best.as_ref().is_none_or(|(_, best)| attempt.missing < best.missing) {
                best = Some((point, attempt));
            }
        }
        let (point, best) = best.expect("each point gave an attempt");
        tree.mount_archives(point, |_| true, context, findings)?;
        Ok(best)
    }

    fn read(&self, tree: &FileTree) -> Result<Attempt> {
        self.read_with(tree, &|| Some(tree).filter(|tree| tree.root.can_list()))
    }

    /// Lists the table's folder into `tree` only if a row names a file there.
    fn read_lazily(&self, tree: &mut FileTree) -> Result<Attempt> {
        let listed = OnceCell::new();
        // The rows may name files in the output, which must not look missing.
        let list = || {
            Some(FileTree::new(tree.root.clone(), tree.root.listing().ok()?, self.request.context))
        };
        let attempt = self.read_with(tree, &|| listed.get_or_init(list).as_ref())?;
        if let Some(listed) = listed.into_inner().flatten() {
            *tree = listed;
        }
        Ok(attempt)
    }

    /// `listed` gives the tree to look for files in, or `None` if their folder cannot be listed.
    fn read_with<'t>(
        &self,
        tree: &FileTree,
        listed: &dyn Fn() -> Option<&'t FileTree>,
    ) -> Result<Attempt> {
        let Self { request, tables, .. } = self;
        let home = self.home.unwrap_or(tree);
        let reader = TableReader {
            open: &|name| tables.named.clone().map_or_else(|| home.open(name), Ok),
            open_file: &|name| tree.open(name),
            try_open: &|name| match home.find(name) {
                Some(_) => home.open(name).map(Some),
                None if tables.named.is_some() && home.root.can_list() => home.root.try_open(name),
                None => Ok(None),
            },
            listing: &|| listed().map(|tree| &tree.entries),
            from_top: self.from_top,
            assign_splits: &|table, parts, findings| {
                request.place_table_rows(table, parts, tables, self.picker, tree, findings);
            },
            options: request.metadata,
            context: request.context,
            bad_rows: request.bad_rows(),
            // As in `videofolder`, an exported folder opens with its classes as names.
            names_classes: !request.is_build(),
        };
        let mut findings = Findings::default();
        let names: Vec<&str> = tables.names.iter().map(String::as_str).collect();
        let table = reader.read(&names, &mut findings)?;
        let is_missing = |file: &usize| {
            !is_outside(&table.files[*file])
                && listed().is_some_and(|tree| table.files.entry_in(&tree.entries, *file).is_none())
        };
        let missing = (0..table.files.len()).filter(is_missing).count()
            + findings.faults.iter().filter(|fault| fault.kind() == ErrorKind::NotFound).count();
        Ok(Attempt { table, findings, missing })
    }
}
