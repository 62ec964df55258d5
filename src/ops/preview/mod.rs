//! A look at a dataset or a video, as a contact sheet or a web page.

mod html;
mod item;
mod sheet;
mod text;

use std::path::Path;

use bytes::Bytes;

use super::verify::{about_the_data, files_in};
use crate::base::{Cancel, Error, Result, cancellable, cores, try_map};
use crate::blob::redacted;
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::storage::file_name;
use crate::feature::{FeatureType, Features, Video};
use crate::storage::AtomicFile;
use crate::video::{VideoReader, spread};
use item::Item;

const DEFAULT_ROWS: usize = 20;
const DEFAULT_FRAMES: usize = 4;
const DEFAULT_FRAMES_OF_ONE_VIDEO: usize = 16;
const DEFAULT_HEIGHT: u32 = 120;
/// How many files of one value, such as a list of images, are shown.
const MAX_FILES: usize = 6;

/// What a [`Preview`] shows.
#[derive(Clone, Debug, Default)]
pub struct PreviewOptions {
    pub(crate) rows: Option<usize>,
    pub(crate) spread: bool,
    pub(crate) frames: Option<usize>,
    pub(crate) height: Option<u32>,
    pub(crate) cancel: Cancel,
}

impl PreviewOptions {
    /// The first 20 rows, with 4 frames of each video or 16 of a single one, 120 pixels high.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many rows to show.
    #[must_use]
    pub fn with_rows(self, rows: usize) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Whether to take the rows evenly from the whole dataset, not from its start.
    #[must_use]
    pub fn with_spread(self, spread: bool) -> Self {
        Self { spread, ..self }
    }

    /// How many frames of each video to show.
    #[must_use]
    pub fn with_frames(self, frames: usize) -> Self {
        Self { frames: Some(frames), ..self }
    }

    /// The height of a thumbnail, from 8 to 4096 pixels.
    #[must_use]
    pub fn with_height(self, pixels: u32) -> Self {
        Self { height: Some(pixels), ..self }
    }

    /// The flag that stops the work.
    #[must_use]
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    fn height(&self) -> u32 {
        self.height.unwrap_or(DEFAULT_HEIGHT).clamp(8, 4096)
    }
}

/// Thumbnails, values and errors of some rows of a dataset, or frames of one video.
#[derive(Clone, Debug)]
pub struct Preview {
    title: String,
    height: u32,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Video(Item),
    /// The rows shown, by number, with the items of each column.
    Table {
        features: Features,
        len: usize,
        rows: Vec<(usize, Vec<Vec<Item>>)>,
    },
}

impl Preview {
    /// A preview of the dataset or the video file at a path or URL.
    pub fn open(
        source: impl AsRef<Path>,
        open: &OpenOptions,
        options: &PreviewOptions,
    ) -> Result<Self> {
        let source = crate::blob::location(source.as_ref())?;
        let dataset = Dataset::open_with(source, open)?;
        // A video file opens as a dataset whose only cell is that file.
        if let (1, [(column, feature)]) =
            (dataset.len(), &Vec::from_iter(dataset.features().iter())[..])
            && let Some(video) = feature.downcast::<Video>()
            && let Ok(Some(cell)) = dataset.cell(0, column, None)
            && cell.path().map(file_name) == Some(file_name(source))
        {
            let context = dataset.context_at(0);
            return Self::of_video(&Video::open(&cell, &video.reader_options(context))?, options);
        }
        let preview = Self::of_dataset(&dataset, options)?;
        Ok(Self { title: redacted(source).to_string(), ..preview })
    }

    /// A preview of some rows. A cell that does not decode is shown as its error.
    pub fn of_dataset(dataset: &Dataset, options: &PreviewOptions) -> Result<Self> {
        let (dataset, len) = (dataset.detected()?, dataset.len());
        let count = options.rows.unwrap_or(DEFAULT_ROWS).min(len);
        let rows =
            if options.spread { spread(len, count).collect() } else { Vec::from_iter(0..count) };
        let rows = try_map(rows, cores(), |row| {
            let columns = dataset.features().iter().map(|(name, feature)| {
                options.cancel.check()?;
                cancellable(&options.cancel, || items(&dataset, row, name, feature, options))
            });
            Ok((row, columns.collect::<Result<_>>()?))
        })?;
        let content = Content::Table { features: dataset.features().clone(), len, rows };
        Ok(Self { title: "Dataset".into(), height: options.height(), content })
    }

    /// A preview of frames spread over a video.
    pub fn of_video(reader: &VideoReader, options: &PreviewOptions) -> Result<Self> {
        let frames = options.frames.unwrap_or(DEFAULT_FRAMES_OF_ONE_VIDEO);
        let content = Content::Video(Item::video(reader, frames, options.height())?);
        let title = reader.origin().or(reader.blob().name()).map_or("Video", file_name).to_owned();
        Ok(Self { title, height: options.height(), content })
    }

    /// The errors of the cells that could not be shown.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.items().filter_map(|item| item.error.as_ref())
    }

    /// Writes a contact sheet or a web page, as the name ends in `.png` or `.html`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let content = if Self::check_name(path)? { self.to_html()?.into() } else { self.to_png()? };
        AtomicFile::write_whole(path, &content)
    }

    /// A contact sheet: a strip of frames for each video, and a crossed tile for each bad cell.
    pub fn to_png(&self) -> Result<Bytes> {
        sheet::draw(self)
    }

    /// One web page, with no scripts and no outside resources.
    pub fn to_html(&self) -> Result<String> {
        html::page(self)
    }

    /// The body of the page with its styles, to put in a notebook or another page.
    #[doc(hidden)]
    pub fn to_html_fragment(&self) -> Result<String> {
        html::fragment(self)
    }

    /// Whether the name is that of a web page.
    pub(crate) fn check_name(path: &Path) -> Result<bool> {
        match path.extension().map(|end| end.to_string_lossy().to_lowercase()).as_deref() {
            Some("html" | "htm") => Ok(true),
            Some("png") => Ok(false),
            _ => {
                Err(Error::invalid("a preview's name ends in .png or .html")
                    .in_file(path.display()))
            }
        }
    }

    fn items(&self) -> Box<dyn Iterator<Item = &Item> + '_> {
        match &self.content {
            Content::Video(item) => Box::new([item].into_iter()),
            Content::Table { rows, .. } => Box::new(rows.iter().flat_map(|row| &row.1).flatten()),
        }
    }
}

/// What is shown of one column in one row.
fn items(
    dataset: &Dataset,
    row: usize,
    column: &str,
    feature: &FeatureType,
    options: &PreviewOptions,
) -> Result<Vec<Item>> {
    let failed = |error| about_the_data(dataset.locate_error(error, row, column)).map(Item::failed);
    let value = match dataset.value(row, column) {
        Ok(value) => value,
        Err(error) => return Ok(vec![failed(error)?]),
    };
    let (files, mut items) = (files_in(feature, &value), Vec::new());
    let frames = options.frames.unwrap_or(DEFAULT_FRAMES);
    for (part, feature, cell) in files.iter().take(MAX_FILES) {
        let item = Item::file(feature, cell, dataset.context_at(row), frames, options.height());
        let name = cell.path().map_or("", file_name);
        let name = format!("{} {name}", part.trim_start_matches('.')).trim().to_owned();
        items.push(Item { name, ..item.or_else(failed)? });
    }
    if files.len() > MAX_FILES {
        items.push(Item::note(format!("and {} more", files.len() - MAX_FILES)));
    }
    if value.is_null() {
        items.push(Item::note("null".into()));
    } else if files.is_empty() || text::has_more_than_files(&value) {
        items.push(Item { text: text::describe(feature, &value), ..Item::default() });
    }
    Ok(items)
}
