//! Saving a [`VideoReader`]'s frames as a file of their own. `cut` makes the file.

use std::path::Path;

use bytes::Bytes;

use super::VideoReader;
use crate::base::{Error, ErrorKind, Result, try_with_capacity};
use crate::blob::Blob;
use crate::media::Flavour;
use crate::storage::{AtomicFile, file_id};
use crate::video::TrainPreset;
use crate::video::cut::{Request, SaveOptions, Segment, cut, cut_for_job};

impl VideoReader {
    /// Writes these frames and their sound to a local `.mp4` or `.mov` file, without re-encoding.
    ///
    /// The file shows exactly these frames, at their stored size. It also holds the frames that they
    /// are decoded from, which an edit list hides. It appears whole or not at all, and replaces any
    /// file of that name but the one that is being read.
    ///
    /// ```
    /// use reelset::VideoReader;
    ///
    /// let folder = tempfile::tempdir()?;
    /// let mut shot = VideoReader::open("data/clips/pattern/bars.mp4")?.segment(0.5, 1.25)?;
    /// shot.save(folder.path().join("shot.mp4"))?;
    /// let mut saved = VideoReader::open(folder.path().join("shot.mp4"))?;
    /// assert_eq!(saved.get_range(..)?, shot.get_range(..)?);
    /// # Ok::<(), reelset::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, &SaveOptions::new())
    }

    /// As [`save`](Self::save), but it can encode the frames again, or leave the sound out.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        let in_output = |error: Error| error.in_file(path.display());
        let flavour = flavour_for(path).map_err(in_output)?;
        if self.reads_file(path) {
            let why = "the output would replace the video that is being read; choose another name";
            return Err(in_output(Error::new(ErrorKind::AlreadyExists, why)));
        }
        let mut out = AtomicFile::create(path)?;
        // Beside the output, since the system's folder for temporary files may be in memory.
        let scratch = Path::new(".").join(path).with_file_name("");
        let file = self.cut_as(Request { options, flavour, scratch: &scratch })?;
        file.copy_to(&mut out, self.options.context.cancel()).map_err(in_output)?;
        out.commit()
    }

    /// These frames as an MP4, copied or in a preset's way. It lies in a file with no name in
    /// `scratch`. A refusal ends with `remedy`.
    pub(crate) fn cut(
        &self,
        preset: Option<&TrainPreset>,
        scratch: &Path,
        remedy: &str,
    ) -> Result<Blob> {
        let file = cut_for_job(&self.as_segment()?, preset, scratch, remedy);
        file.map_err(|error| self.locate_error(error))
    }

    /// The name of the cut of a file that is called `source`. It tells the span of frames.
    pub(crate) fn cut_name(&self, source: &str) -> Result<String> {
        let (_, frames) = self.span()?;
        let stem = Path::new(source).with_extension("");
        Ok(format!("{}_{:06}-{:06}.mp4", stem.display(), frames.start, frames.end))
    }

    /// The bytes that a cell holds of a segment.
    pub(crate) fn cut_to_bytes(&self) -> Result<Bytes> {
        let (options, scratch) = (&SaveOptions::new(), &std::env::temp_dir());
        let file = self.cut_as(Request { options, flavour: Flavour::Mp4, scratch })?;
        let mut bytes = try_with_capacity(file.len() as usize)?;
        file.copy_to(&mut bytes, self.options.context.cancel())?;
        Ok(Bytes::from(bytes))
    }

    fn cut_as(&self, request: Request) -> Result<Blob> {
        cut(&self.as_segment()?, request).map_err(|error| self.locate_error(error))
    }

    pub(in crate::video) fn as_segment(&self) -> Result<Segment<'_>> {
        let (track, frames) = self.span()?;
        let context = &self.options.context;
        Ok(Segment { reader: self, container: &self.container, track, frames, context })
    }

    /// Whether `path` leads to the file that this reader reads, under any name.
    fn reads_file(&self, path: &Path) -> bool {
        let Ok(existing) = Blob::from_file(path) else { return false };
        let source = self.blob();
        match (source.identity(), source.name()) {
            (Some(identity), _) => existing.identity() == Some(identity),
            // Of a Python file object only the name is known.
            (None, Some(name)) => {
                existing.len() == source.len() && file_id(Path::new(name)) == file_id(path)
            }
            (None, None) => false,
        }
    }
}

fn flavour_for(path: &Path) -> Result<Flavour> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("mp4") => Ok(Flavour::Mp4),
        Some("mov") => Ok(Flavour::QuickTime),
        _ => Err(Error::invalid("a saved video's name must end in .mp4 or .mov")),
    }
}
