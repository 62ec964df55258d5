//! [`BuildOptions`], and the checks that its settings fit together.
//!
//! A builder method never fails, so the settings are checked when a build starts. The command and
//! Python take some settings as separate arguments that a Rust caller cannot combine wrongly, such as
//! a quality with no preset. They pass those to the hidden methods, which check them at once.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::progress::{BuildProgress, Watcher};
use crate::base::{Error, OnError, Result};
use crate::feature::{FeatureType, Features, TimeColumns};
use crate::metadata::{ColumnType, MetadataOptions};
use crate::shard::{DEFAULT_SHARD_SIZE, MAX_CELL_BYTES, check_split_name};
use crate::storage::Context;
use crate::video::TrainPreset;
use crate::write::IfExists;

/// Which share of the work one call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BuildStep {
    Whole,
    Part { index: usize, count: usize },
    Finish,
}

impl BuildStep {
    pub(super) fn is_part(self) -> bool {
        matches!(self, Self::Part { .. })
    }

    /// The indices of this step's shards, among `total`.
    pub(super) fn share(self, total: usize) -> Range<usize> {
        let Self::Part { index, count } = self else { return 0..total };
        let start_of = |part: usize| (total as u128 * part as u128 / count as u128) as usize;
        // Parts may be counted from 1, so that part `count` is part 0.
        let part = index % count;
        start_of(part)..start_of(part + 1)
    }
}

/// How [`build`](super::build) reads its source and writes the dataset.
#[derive(Clone)]
pub struct BuildOptions {
    pub(super) shard_size: u64,
    pub(super) max_cell_size: u64,
    pub(super) link: bool,
    pub(super) share: bool,
    pub(super) preset: Option<TrainPreset>,
    pub(super) details: bool,
    pub(super) start: Option<String>,
    pub(super) end: Option<String>,
    pub(super) cut: bool,
    pub(super) episodes: bool,
    pub(super) skip_bad: bool,
    pub(super) lenient: bool,
    pub(super) overwrite: bool,
    pub(super) append: bool,
    pub(super) split: Option<String>,
    pub(super) name: Option<String>,
    pub(super) metadata: MetadataOptions,
    pub(super) step: BuildStep,
    pub(super) threads: Option<usize>,
    pub(super) context: Context,
    pub(super) watcher: Option<Watcher>,
}

impl Default for BuildOptions {
    fn default() -> Self {
        Self {
            shard_size: DEFAULT_SHARD_SIZE,
            max_cell_size: MAX_CELL_BYTES,
            link: false,
            share: false,
            preset: None,
            details: false,
            start: None,
            end: None,
            cut: false,
            episodes: false,
            skip_bad: false,
            lenient: false,
            overwrite: false,
            append: false,
            split: None,
            name: None,
            metadata: MetadataOptions::default(),
            step: BuildStep::Whole,
            threads: None,
            context: Context::new(),
            watcher: None,
        }
    }
}

impl BuildOptions {
    /// Embeds every file as it is, in shards of 500 MB, and stops at the first bad one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many bytes of the source go into one shard.
    #[must_use]
    pub fn with_shard_size(self, bytes: u64) -> Self {
        Self { shard_size: bytes, ..self }
    }

    /// Stores files larger than this beside the shards. The default, and the most, is nearly 2 GiB.
    #[must_use]
    pub fn with_max_cell_size(self, bytes: u64) -> Self {
        Self { max_cell_size: bytes.min(MAX_CELL_BYTES), ..self }
    }

    /// Stores each file's path, relative to the dataset, in place of its bytes.
    #[must_use]
    pub fn with_link(self, link: bool) -> Self {
        Self { link, ..self }
    }

    /// Stores each file once beside the shards, however many rows hold it or link to it.
    #[must_use]
    pub fn with_share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// Re-encodes each video for fast random access. This is lossy.
    #[must_use]
    pub fn with_preset(self, preset: TrainPreset) -> Self {
        Self { preset: Some(preset), ..self }
    }

    /// Adds `X_duration`, `X_frames`, `X_width`, `X_height`, `X_codec` and `X_bytes` for each
    /// column `X` of videos.
    #[must_use]
    pub fn with_details(self, details: bool) -> Self {
        Self { details, ..self }
    }

    /// With `false`, keeps videos that are cut short, and the columns of videos record that their
    /// cells open as [`Video::with_strict`](crate::Video::with_strict) says. A note counts them.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { lenient: !strict, ..self }
    }

    /// Names the column with the time at which each row's segment of its video starts.
    ///
    /// The dataset records it as [`Video::with_start`](crate::Video::with_start) does, in each column
    /// of videos. A row whose segment lies outside its video is a bad one.
    #[must_use]
    pub fn with_start(self, column: impl Into<String>) -> Self {
        Self { start: Some(column.into()), ..self }
    }

    /// As [`with_start`](Self::with_start), for the end.
    #[must_use]
    pub fn with_end(self, column: impl Into<String>) -> Self {
        Self { end: Some(column.into()), ..self }
    }

    /// Embeds each segment as a file of its own, which is cut without re-encoding.
    #[must_use]
    pub fn with_cut(self, cut: bool) -> Self {
        Self { cut, ..self }
    }

    /// Makes a row of each episode of a LeRobot dataset, with its cameras as exact cuts and its other
    /// columns as arrays.
    #[must_use]
    pub fn with_episodes(self, episodes: bool) -> Self {
        Self { episodes, ..self }
    }

    /// What a row with a missing or broken file does. Skipped ones are listed in `skipped.jsonl`.
    #[must_use]
    pub fn with_on_error(self, on_error: OnError) -> Self {
        Self { skip_bad: on_error == OnError::Skip, ..self }
    }

    /// Replaces a dataset in the output folder, once the new one is whole. With
    /// [`with_split`](Self::with_split), it replaces only that split.
    #[must_use]
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Adds shards to a dataset in the output folder.
    #[must_use]
    pub fn with_append(self, append: bool) -> Self {
        Self { append, ..self }
    }

    /// Puts every row in this split. Of a source that is a dataset, takes this split alone.
    #[must_use]
    pub fn with_split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Picks a config of a source that is a dataset.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives a metadata column its type, in place of inferring one.
    #[must_use]
    pub fn with_column_type(mut self, name: impl Into<String>, kind: ColumnType) -> Self {
        self.metadata.columns.insert(name.into(), kind);
        self
    }

    /// Names the encoding of text files with no byte order mark, such as `shift_jis`.
    #[must_use]
    pub fn with_encoding(mut self, label: impl Into<String>) -> Self {
        self.metadata.encoding = Some(label.into());
        self
    }

    /// Names the folder that a table's file names start from, in place of the table's own.
    #[must_use]
    pub fn with_root(mut self, root: impl AsRef<Path>) -> Self {
        self.metadata.set_root(root);
        self
    }

    /// Names the columns of a table that has no header, such as a list of `path label`.
    #[must_use]
    pub fn with_header(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.metadata.set_header(names);
        self
    }

    /// Makes each row's file name from its columns, such as `{youtube_id}_{time_start:06}.mp4`.
    #[must_use]
    pub fn with_file_name(mut self, template: impl Into<String>) -> Self {
        self.metadata.file_name = Some(template.into());
        self
    }

    /// Puts each row in the split that this column names.
    #[must_use]
    pub fn with_split_column(mut self, name: impl Into<String>) -> Self {
        self.metadata.split_column = Some(name.into());
        self
    }

    /// Replaces all the settings for tables and sidecar files.
    #[doc(hidden)]
    #[must_use]
    pub fn with_metadata(self, metadata: MetadataOptions) -> Self {
        Self { metadata, ..self }
    }

    /// Writes only the `index`-th of `count` shares of the shards, and publishes nothing.
    ///
    /// Count from 0 or from 1: share `count` is share 0.
    #[must_use]
    pub fn with_part(self, index: usize, count: usize) -> Self {
        Self { step: BuildStep::Part { index, count }, ..self }
    }

    /// Only publishes what the parts wrote, and fails if a shard is missing.
    #[must_use]
    pub fn with_finish(mut self, finish: bool) -> Self {
        if finish {
            self.step = BuildStep::Finish;
        } else if self.step == BuildStep::Finish {
            self.step = BuildStep::Whole;
        }
        self
    }

    /// Sets the number of threads, which never changes the result. 0 leaves it to reelset.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: if threads == 0 { None } else { Some(threads) }, ..self }
    }

    /// Sets the tokens, allowed locations, limits and the flag that stops the build.
    #[must_use]
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Calls `watcher`, from any thread, whenever the build has advanced.
    #[must_use]
    pub fn with_progress(self, watcher: impl Fn(BuildProgress) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    /// Sets a preset by its name, with the settings that need one.
    #[doc(hidden)]
    pub fn try_with_preset(
        self,
        name: Option<&str>,
        short_side: Option<u32>,
        quality: Option<u32>,
        keep_audio: bool,
    ) -> Result<Self> {
        let Some(name) = name else {
            if short_side.is_some() || quality.is_some() || keep_audio {
                let why = "short_side, quality and keep_audio need preset=\"train\"";
                return Err(Error::invalid(why));
            }
            return Ok(self);
        };
        if name != "train" {
            return Err(Error::invalid(format!("preset is \"train\" or None, not {name:?}")));
        }
        let mut preset = TrainPreset::new().with_keep_audio(keep_audio);
        if let Some(pixels) = short_side {
            preset = preset.with_short_side(pixels);
        }
        if let Some(quality) = quality {
            preset = preset.with_quality(quality);
        }
        Ok(self.with_preset(preset))
    }

    /// Sets the preset's `tone_map` and `square_pixels`.
    #[doc(hidden)]
    pub fn try_with_corrections(self, tone_map: bool, square_pixels: bool) -> Result<Self> {
        match self.preset.clone() {
            Some(preset) => {
                Ok(self
                    .with_preset(preset.with_tone_map(tone_map).with_square_pixels(square_pixels)))
            }
            None if tone_map || square_pixels => Err(Error::invalid(
                "tone_map and square_pixels need preset=\"train\"; without one, videos are stored \
                 as they are, and readers and loaders take these options",
            )),
            None => Ok(self),
        }
    }

    /// Makes this call a part, as an index and a count, or the one that finishes, or neither.
    #[doc(hidden)]
    pub fn try_with_step(self, part: Option<(usize, usize)>, finish: bool) -> Result<Self> {
        match part {
            Some(_) if finish => Err(Error::invalid("choose part or finish, not both")),
            Some((index, count)) => Ok(self.with_part(index, count)),
            None => Ok(self.with_finish(finish)),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.overwrite && self.append {
            return Err(Error::invalid("choose overwrite or append, not both"));
        }
        if self.cut && !self.embeds_all_it_can() {
            let why = "each cut is embedded, so --cut goes with none of --link, --share and \
                       --max-cell-size";
            return Err(Error::invalid(why));
        }
        if self.start.is_some() && self.start == self.end {
            return Err(Error::invalid("--start and --end name the same column"));
        }
        if self.shard_size == 0 {
            return Err(Error::invalid("the shard size must be above 0"));
        }
        if let BuildStep::Part { index, count } = self.step
            && !Self::is_valid_part(index, count)
        {
            return Err(Error::invalid("a part is I/N, with N above 0 and I at most N"));
        }
        if let Some(split) = &self.split {
            check_split_name(split)?;
            if self.metadata.split_column.is_some() {
                return Err(Error::invalid("choose --split or --split-column, not both"));
            }
        }
        self.metadata.check()
    }

    /// How tables are read, with each column of the `existing` dataset as the type that it has there.
    pub(super) fn metadata_for(&self, existing: Option<&Features>) -> MetadataOptions {
        let mut metadata = self.metadata.clone();
        metadata.has_named_split = self.split.is_some();
        metadata.appended_to = existing.cloned();
        let columns = existing.iter().flat_map(|features| features.iter());
        let mut records = Vec::from_iter(columns.clone().filter_map(|(_, old)| old.time_columns()));
        records.extend(self.time_columns());
        for (name, feature) in columns {
            let is_time = records.iter().flat_map(TimeColumns::names).any(|time| time == name);
            let kind = match (feature, feature.data_type()) {
                (FeatureType::ClassLabel(_), _) => ColumnType::Class,
                _ if feature.is_json() => ColumnType::Json,
                (_, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) => ColumnType::Text,
                (_, DataType::Float64) if is_time => ColumnType::Seconds,
                (_, DataType::Float64) => ColumnType::Float,
                _ => continue,
            };
            if !metadata.columns.contains_key(name) {
                metadata.columns.insert(name.to_owned(), kind);
                metadata.inherited.insert(name.to_owned());
            }
        }
        metadata
    }

    pub(crate) fn is_valid_part(index: usize, count: usize) -> bool {
        count > 0 && index <= count
    }

    /// What becomes of a dataset that is in the output folder already.
    pub(super) fn existing(&self) -> IfExists {
        if self.overwrite {
            IfExists::Replace
        } else if self.append {
            IfExists::Extend
        } else {
            IfExists::Refuse
        }
    }

    pub(super) fn time_columns(&self) -> Option<TimeColumns> {
        TimeColumns::new(self.start.clone(), self.end.clone())
    }

    /// Whether no option asks for files beside the shards.
    pub(super) fn embeds_all_it_can(&self) -> bool {
        !self.link && !self.share && self.max_cell_size == MAX_CELL_BYTES
    }

    /// Whether the content of the source's files may end up in the dataset.
    pub(super) fn copies_files(&self) -> bool {
        !self.link || self.preset.is_some()
    }
}

/// Shows what decides the dataset's content.
impl fmt::Debug for BuildOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BuildOptions")
            .field("shard_size", &self.shard_size)
            .field("max_cell_size", &self.max_cell_size)
            .field("link", &self.link)
            .field("share", &self.share)
            .field("preset", &self.preset)
            .field("details", &self.details)
            .field("start", &self.start)
            .field("end", &self.end)
            .field("cut", &self.cut)
            .field("episodes", &self.episodes)
            .field("skip_bad", &self.skip_bad)
            .field("strict", &!self.lenient)
            .field("existing", &self.existing())
            .field("split", &self.split)
            .field("name", &self.name)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
