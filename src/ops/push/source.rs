//! The dataset that is pushed: its shards, and the files that they link to.
//!
//! Opening it reads the links and no other content, so that whatever cannot be pushed is refused
//! early. The manifest says what belongs to the dataset, and the rows that a reader sees must be
//! just those that it lists. A file is held without a descriptor, and fails its reads once it has
//! changed, so a rebuild during a push cannot mix two datasets.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Blob, Location, redacted};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::Features;
use crate::layout::media_folder::is_junk;
use crate::layout::some_of;
use crate::remote::check_hub_path;
use crate::shard::{CARD, MANIFEST, Manifest, ParquetFooter, UNFINISHED, path_in, read_small};
use crate::storage::{Context, FileOrFolder, Folder};

/// How many rows' links are read at a time.
const SCANNED_ROWS: usize = 256;
const CAST_IT: &str = "make a copy that can be pushed with `reelset cast DATASET COPY --share`";

pub(super) struct Source {
    folder: Folder,
    pub(super) manifest: Manifest,
    pub(super) features: Features,
    pub(super) readme: String,
    pub(super) splits: Vec<Dataset>,
    /// One for each shard of the manifest, in its order.
    pub(super) shards: Vec<SourceShard>,
    /// The files that a row links to, and those outside `files/` that the manifest lists, by name.
    pub(super) files: BTreeMap<String, Blob>,
}

pub(super) struct SourceShard {
    /// As messages name it.
    pub(super) name: String,
    pub(super) file: Blob,
    /// The split, and the rows of it that lie in this shard.
    pub(super) split: Dataset,
    pub(super) rows: Range<usize>,
    pub(super) has_links: bool,
    /// Such as those of a column that was removed or replaced.
    pub(super) has_unused_bytes: bool,
}

impl Source {
    pub(super) fn open(location: &str, context: &Context) -> Result<Self> {
        let FileOrFolder::Folder(folder) = context.find(location)? else {
            let why = format!("this is a file, and not a dataset's folder; {CAST_IT}");
            return Err(Error::invalid(why).in_file(redacted(location)));
        };
        let manifest = read_manifest(&folder, context)?;
        let options = OpenOptions::new().with_context(context.clone());
        let splits = Dataset::open_splits(folder.location(), &options)?;
        let Some((_, first)) = splits.first() else {
            return Err(Error::invalid("the dataset has no splits").in_file(&folder));
        };

        let rooted = context.rooted(folder.clone());
        let mut source = Self {
            features: first.features().clone(),
            readme: read_readme(&folder, &rooted)?,
            shards: match_shards(&splits, &manifest, &folder, context)?,
            splits: splits.into_iter().map(|(_, dataset)| dataset).collect(),
            files: BTreeMap::new(),
            manifest,
            folder,
        };
        for index in 0..source.shards.len() {
            source.add_linked_files(index, &rooted)?;
        }
        // A copy that no row links to is a value of a column that was removed or replaced.
        let Self { manifest, files, .. } = &mut source;
        let is_used = |name: &String| !name.starts_with("files/") || files.contains_key(name);
        manifest.files.retain(is_used);
        manifest.file_checks.retain(|name, _| is_used(name));
        for name in source.manifest.files.clone() {
            source.add_file(name, &rooted)?;
        }
        source.warn_of_other_files()?;
        Ok(source)
    }

    /// The sizes of the shards and the other files, by name.
    pub(super) fn sizes(&self) -> impl Iterator<Item = (&str, u64)> {
        let shards = self.manifest.shards.iter().map(|shard| (&*shard.path, shard.size));
        shards.chain(self.files.iter().map(|(name, file)| (&**name, file.len())))
    }

    /// A link, parsed, and the name in the folder of the file that it leads to or into.
    pub(super) fn locate_link(&self, link: &str, split: &Dataset) -> Result<(Location, String)> {
        let link = split.context().link_before_push(link);
        let location = Location::parse(&link)?;
        let outer = location.outer().text();
        let prefix = format!("{}/", self.folder.location().trim_end_matches('/'));
        match Context::name_in_root(outer.strip_prefix(&prefix).unwrap_or(&outer)) {
            Some(name) => Ok((location, name)),
            None => Err(leads_out().in_file(redacted(&link))),
        }
    }

    fn add_linked_files(&mut self, shard: usize, rooted: &Context) -> Result<()> {
        let (split, rows) = (self.shards[shard].split.clone(), self.shards[shard].rows.clone());
        for (column, feature) in split.features().iter().filter(|(_, one)| one.has_cells()) {
            let data_type = feature.data_type();
            for start in rows.clone().step_by(SCANNED_ROWS) {
                rooted.cancel().check()?;
                let batch: Vec<_> = (start..rows.end.min(start + SCANNED_ROWS)).collect();
                for (row, value) in batch.iter().zip(split.values(column, &batch)?) {
                    let value = value.conform(&data_type)?;
                    for cell in value.cells() {
                        let (None, Some(link)) = (cell.bytes(), cell.path()) else { continue };
                        self.shards[shard].has_links = true;
                        self.locate_link(link, &split)
                            .and_then(|(_, name)| self.add_file(name, rooted))
                            .map_err(|error| split.locate_error(error, *row, column))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: String, rooted: &Context) -> Result<()> {
        if self.files.contains_key(&name) {
            return Ok(());
        }
        check_hub_path(&name)?;
        // A row could otherwise have a hidden file of secrets published, or the repo's settings changed.
        let is_hidden = name.starts_with('.');
        if is_hidden || name == CARD || name == MANIFEST || self.is_shard(&name) {
            return Err(
                Error::invalid(format!("no row can link to this file; {CAST_IT}")).in_file(name)
            );
        }
        let file = open_inside(&name, rooted)?;
        self.files.insert(name, file);
        Ok(())
    }

    fn is_shard(&self, name: &str) -> bool {
        name.starts_with("data/") && self.manifest.shards.iter().any(|shard| shard.path == name)
    }

    fn warn_of_other_files(&self) -> Result<()> {
        if !self.folder.can_list() {
            return Ok(());
        }
        let pushed: HashSet<_> =
            self.sizes().map(|(name, _)| name).chain([CARD, MANIFEST]).collect();
        let mut others: Vec<_> = self.folder.list()?.into_iter().map(|entry| entry.name).collect();
        others.retain(|name| !pushed.contains(&**name) && !is_junk(name));
        if !others.is_empty() {
            let others = some_of(&others);
            tracing::warn!("files that are no part of the dataset are not pushed: {others}");
        }
        Ok(())
    }
}

fn read_manifest(folder: &Folder, context: &Context) -> Result<Manifest> {
    if folder.try_open(UNFINISHED)?.is_some() {
        let why = "this dataset is unfinished: a write to it is running or was interrupted; run \
                   that again first";
        return Err(Error::invalid(why).in_file(folder));
    }
    Manifest::read(folder, context)?.ok_or_else(|| {
        let why = format!(
            "it has no {MANIFEST}, so reelset did not write it; make a dataset of it with \
             `reelset build` or `reelset cast` first"
        );
        Error::invalid(why).in_file(folder)
    })
}

fn read_readme(folder: &Folder, rooted: &Context) -> Result<String> {
    let Some(readme) = read_small(folder, CARD, rooted)? else { return Ok(String::new()) };
    open_inside(CARD, rooted)?;
    String::from_utf8(readme.into())
        .map_err(|_| Error::corrupt("it is not UTF-8").in_file(path_in(folder, CARD)))
}

/// Finds the rows of each of the manifest's shards. All that the splits show must be listed there,
/// and all that is listed must be shown, since the pushed card will say so.
fn match_shards(
    splits: &[(String, Dataset)],
    manifest: &Manifest,
    folder: &Folder,
    context: &Context,
) -> Result<Vec<SourceShard>> {
    let refuse = |why: String| Err(Error::invalid(format!("{why}; {CAST_IT}")).in_file(folder));
    let mut first_rows = HashMap::new();
    for (split, dataset) in splits {
        let footprint = dataset.footprint(context.cancel())?;
        if footprint.rows_left_out > 0 {
            return refuse("its card hides rows, which a push would publish".into());
        }
        for shard in footprint.shards {
            first_rows.insert((split.as_str(), shard.name()), (dataset, shard.first_row));
        }
    }

    let mut shards = Vec::new();
    for entry in &manifest.shards {
        check_hub_path(&entry.path)?;
        let key = (entry.split.as_str(), path_in(folder, &entry.path));
        let is_usual = entry.path.starts_with(&format!("data/{}-", entry.split));
        let Some((split, first_row)) = first_rows.remove(&key).filter(|_| is_usual) else {
            return refuse(format!("its card does not show {} as {MANIFEST} does", entry.path));
        };
        let file = match folder.local_path() {
            Some(root) => Blob::from_closed_file(&root.join(&entry.path))?,
            None => folder.open(&entry.path)?,
        };
        let footer = ParquetFooter::read(&file, entry.tail, context.limits())
            .map_err(|error| file.locate_error(error))?;
        if footer.schema.fields().iter().any(|field| split.features().get(field.name()).is_none()) {
            return refuse("its card hides columns, which a push would publish".into());
        }
        shards.push(SourceShard {
            name: key.1,
            split: split.clone(),
            rows: first_row..split.len().min(first_row.saturating_add(entry.rows as usize)),
            has_links: false,
            has_unused_bytes: footer.leaves_bytes_unused(file.len(), entry.tail),
            file,
        });
    }
    if let Some((_, name)) = first_rows.into_keys().min() {
        return refuse(format!("{MANIFEST} does not list its shard {name}"));
    }
    Ok(shards)
}

/// Opens a file of the dataset, unless it is a symbolic link to one outside.
fn open_inside(name: &str, rooted: &Context) -> Result<Blob> {
    rooted.open_link_to_copy(&format!("./{name}")).map_err(|error| {
        let is_outside = error.kind() == ErrorKind::Denied && error.reason().contains("--allow");
        if is_outside { leads_out().in_file(name) } else { error }
    })
}

fn leads_out() -> Error {
    Error::denied(format!(
        "the link leads out of the dataset, so it would not work on the Hub; {CAST_IT}, and \
         `--allow` for the places of such files"
    ))
}
