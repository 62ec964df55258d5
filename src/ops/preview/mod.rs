//! A look at a dataset or a video, as a contact sheet or a web page.
//!
//! Making a [`Preview`] does all the reading. Each value of the rows that the [`options`] choose
//! becomes a few items ([`item`]): thumbnails or a [`waveform`], a short [`text`], or the error that it
//! gave. The preview holds only these, and [`html`] and [`sheet`] draw them without the dataset.

mod html;
mod item;
mod options;
mod sheet;
mod text;
mod waveform;

use std::path::Path;

use bytes::Bytes;

pub use options::PreviewOptions;

use super::inputs::Inputs;
use crate::base::{Error, Result, cancellable, cores, try_map};
use crate::blob::{location, redacted};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::storage::file_name;
use crate::feature::{Features, Video};
use crate::storage::AtomicFile;
use crate::video::VideoReader;
use item::{PreviewItem, items_of_value};

/// Thumbnails, values and errors of some rows of a dataset, or frames of one video.
#[derive(Clone, Debug)]
pub struct Preview {
    title: String,
    height: u32,
    content: PreviewContent,
    /// What it was made from, which saving must not replace.
    inputs: Inputs,
}

#[derive(Clone, Debug)]
enum PreviewContent {
    Video(PreviewItem),
    Table { features: Features, total_rows: usize, rows: Vec<PreviewRow> },
}

#[derive(Clone, Debug)]
struct PreviewRow {
    /// The row's index in the dataset.
    index: usize,
    /// The items of each column.
    columns: Vec<Vec<PreviewItem>>,
}

/// The kinds of file that a preview is saved as.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PreviewFormat {
    Html,
    Png,
}

impl PreviewFormat {
    pub(crate) fn from_path(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "html" | "htm" => Ok(Self::Html),
            "png" => Ok(Self::Png),
            _ => {
                Err(Error::invalid("a preview's name ends in .png or .html")
                    .in_file(path.display()))
            }
        }
    }
}

impl Preview {
    /// A preview of the dataset or the video file at a path or URL.
    pub fn open(
        source: impl AsRef<Path>,
        open: &OpenOptions,
        options: &PreviewOptions,
    ) -> Result<Self> {
        let source = location(source.as_ref())?;
        cancellable(&options.cancel, || Self::of_source(source, open, options))
    }

    fn of_source(source: &str, open: &OpenOptions, options: &PreviewOptions) -> Result<Self> {
        let dataset = Dataset::open_with(source, open)?;
        // A video file opens as a dataset whose only cell is that file.
        if dataset.len() == 1
            && dataset.features().len() == 1
            && let Some((column, feature)) = dataset.features().iter().next()
            && let Some(video) = feature.downcast::<Video>()
            && let Ok(Some(cell)) = dataset.cell(0, column, None)
            && cell.path().map(file_name) == Some(file_name(source))
        {
            let context = dataset.context_at(0);
            let reader = Video::open(&cell, &video.reader_options(context))?;
            return Ok(Self {
                inputs: Inputs::of_file(source),
                ..Self::of_video(&reader, options)?
            });
        }
        let preview = Self::of_dataset(&dataset, options)?;
        Ok(Self { title: redacted(source).to_string(), ..preview })
    }

    /// A preview of some rows. A cell that does not decode is shown as its error.
    pub fn of_dataset(dataset: &Dataset, options: &PreviewOptions) -> Result<Self> {
        let inputs = Inputs::of_dataset(dataset);
        let dataset = cancellable(&options.cancel, || dataset.detected())?;
        let total_rows = dataset.len();
        let rows = try_map(options.rows_of(total_rows), cores(), |row| {
            cancellable(&options.cancel, || PreviewRow::read(&dataset, row, options))
        })?;
        let features = dataset.features().clone();
        let content = PreviewContent::Table { features, total_rows, rows };
        Ok(Self { title: "Dataset".into(), height: options.height(), content, inputs })
    }

    /// A preview of frames spread over a video.
    pub fn of_video(reader: &VideoReader, options: &PreviewOptions) -> Result<Self> {
        let item = cancellable(&options.cancel, || {
            PreviewItem::of_video(reader, options.frames_of_one_video(), options.height())
        })?;
        let inputs = reader.origin().map(Inputs::of_file).unwrap_or_default();
        let content = PreviewContent::Video(item);
        let title = match reader.origin().or(reader.blob().name()) {
            Some(path) => file_name(path).to_owned(),
            None => "Video".to_owned(),
        };
        Ok(Self { title, height: options.height(), content, inputs })
    }

    /// The errors of the cells that could not be shown.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.items().filter_map(|item| item.error.as_ref())
    }

    /// Writes a contact sheet or a web page, as the name ends in `.png` or `.html`.
    ///
    /// It replaces any file but one of the dataset or video that the preview shows.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_overwrite(path, false)
    }

    /// As [`save`](Self::save). With `overwrite`, it may replace a file of what it shows.
    pub fn save_with_overwrite(&self, path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let path = path.as_ref();
        AtomicFile::write_whole(path, &self.content_for(path, overwrite)?)
    }

    /// The bytes to save at `path`, or the reason why they must not go there.
    pub(crate) fn content_for(&self, path: &Path, overwrite: bool) -> Result<Bytes> {
        let format = PreviewFormat::from_path(path)?;
        if !overwrite {
            self.inputs.check_not_replaced_by(path)?;
        }
        match format {
            PreviewFormat::Html => Ok(self.to_html()?.into()),
            PreviewFormat::Png => self.to_png(),
        }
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

    fn items(&self) -> Box<dyn Iterator<Item = &PreviewItem> + '_> {
        match &self.content {
            PreviewContent::Video(item) => Box::new(std::iter::once(item)),
            PreviewContent::Table { rows, .. } => {
                Box::new(rows.iter().flat_map(|row| &row.columns).flatten())
            }
        }
    }
}

impl PreviewRow {
    fn read(dataset: &Dataset, index: usize, options: &PreviewOptions) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, feature) in dataset.features().iter() {
            options.cancel.check()?;
            columns.push(items_of_value(dataset, index, name, feature, options)?);
        }
        Ok(Self { index, columns })
    }
}
