//! Writing an [`ArrayFile`] in any format.
//!
//! Each format writes to a seekable stream. For a local path that stream is an [`AtomicFile`]; for
//! a URL it is a temporary file, which is uploaded once it is whole. Only a Zarr folder is many
//! files, and its own module publishes them.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use super::contents::{FileContents, LONE_NAME};
use super::file::ArrayFile;
use super::kind::Format;
use super::report::SaveReport;
use super::stoppable::Stoppable;
use super::zip::WriteSeek;
use super::{msgpack, npy, npz, paddle, safetensors, zarr};
use crate::base::{Error, Result};
use crate::blob::{is_url, location, redacted};
use crate::storage::{AtomicFile, Context, Destination};

/// How arrays are written.
#[derive(Clone, Debug, Default)]
pub struct SaveOptions {
    format: Option<Format>,
    compress: bool,
    overwrite: bool,
    zarr: zarr::Options,
}

impl SaveOptions {
    /// The format that the output's name implies, with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format, whatever the output's name.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Deflates an NPZ or gzips a Paddle tar. A name in `.tar.gz` implies it.
    #[must_use]
    pub fn with_compress(self, compress: bool) -> Self {
        Self { compress, ..self }
    }

    /// Lets a Zarr folder replace a store that is there, and a file replace its own source though
    /// something of that is lost. Any other single file is always replaced.
    #[must_use]
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Sets the codecs and chunks of a Zarr store.
    #[must_use]
    pub fn with_zarr(self, zarr: zarr::Options) -> Self {
        Self { zarr, ..self }
    }

    /// The format for an output of this name.
    #[doc(hidden)]
    pub fn format_for(&self, location: &str) -> Result<Format> {
        self.format.or_else(|| Format::from_path(location)).ok_or_else(|| {
            Error::invalid(
                "the name tells no format; end it in .npy, .npz, .msgpack, .zarr, .zarr.zip, \
                 .safetensors, .tar or .tar.gz, or give the format",
            )
        })
    }

    /// These options with the gzip that an output's name implies.
    fn with_implied_gzip(&self, format: Format, name: &str) -> Self {
        let is_gzipped =
            format == Format::Paddle && (ends_in(name, ".gz") || ends_in(name, ".tgz"));
        self.clone().with_compress(self.compress || is_gzipped)
    }

    /// Refuses options that the format would ignore.
    fn check(&self, format: Format) -> Result<()> {
        if format != Format::Zarr && self.zarr != zarr::Options::default() {
            return Err(Error::invalid(format!("codecs and chunks are for Zarr, not {format}")));
        }
        if self.compress && !matches!(format, Format::Npz | Format::Paddle) {
            return Err(Error::invalid(format!("compress is for npz and paddle, not {format}")));
        }
        Ok(())
    }
}

impl ArrayFile {
    /// Writes the arrays to a path or an object store, whole or not at all.
    ///
    /// Losing an array's value, name, shape or type is an error, apart from a lossy filter that
    /// was asked for and Paddle's cast to float32. The report tells of lesser losses. No loss
    /// is allowed if `out` is the file that the arrays come from, unless the options overwrite.
    pub fn save(&self, out: impl AsRef<Path>, options: &SaveOptions) -> Result<SaveReport> {
        let location = location(out.as_ref())?;
        self.save_to(location, options).map_err(|error| error.in_file(redacted(location)))
    }

    fn save_to(&self, location: &str, options: &SaveOptions) -> Result<SaveReport> {
        let format = options.format_for(location)?;
        let options = &options.with_implied_gzip(format, location);
        if format == Format::Zarr && !ends_in(location, ".zip") {
            options.check(format)?;
            zarr::write_folder(&self.contents, location, &options.zarr, options.overwrite)?;
            return SaveReport::of(&self.contents, format);
        }
        if !options.overwrite {
            self.check_keeps_source(location, format, &options.zarr)?;
        }
        if is_url(location) {
            let mut staged = tempfile::tempfile()?;
            let report = self.write(&mut staged, format, options)?;
            staged.rewind()?;
            upload(&mut staged, location, &self.contents.context)?;
            return Ok(report);
        }
        let mut file = AtomicFile::create(Path::new(location))?;
        let report = self.write(&mut file, format, options)?;
        file.commit()?;
        Ok(report)
    }

    /// As [`save`](Self::save), to a stream. A Zarr store is zipped.
    pub fn write(
        &self,
        out: impl Write + Seek + Send,
        format: Format,
        options: &SaveOptions,
    ) -> Result<SaveReport> {
        options.check(format)?;
        let mut out = Stoppable::new(out, self.contents.context.cancel());
        write(&self.contents, &mut out, format, options)?;
        SaveReport::of(&self.contents, format)
    }

    /// As [`write`](Self::write), to a stream whose name implies what a path's name does.
    #[doc(hidden)]
    pub fn write_named(
        &self,
        out: impl Write + Seek + Send,
        name: &str,
        options: &SaveOptions,
    ) -> Result<SaveReport> {
        let format = options.format_for(name)?;
        self.write(out, format, &options.with_implied_gzip(format, name))
    }
}

fn ends_in(name: &str, extension: &str) -> bool {
    name.to_ascii_lowercase().ends_with(extension)
}

fn write(
    contents: &FileContents,
    out: &mut dyn WriteSeek,
    format: Format,
    options: &SaveOptions,
) -> Result<()> {
    match format {
        Format::Npy => {
            require_lone(contents, format)?;
            contents.with_fixed_width(LONE_NAME, |tensor| npy::write(out, &tensor))
        }
        Format::PaddleParameter => {
            require_lone(contents, format)?;
            if !matches!(contents.info(LONE_NAME)?.shape(), [1, _]) {
                let why =
                    "a parameter by itself has the shape (1, size), so this one would be lost";
                return Err(Error::invalid(why));
            }
            contents.with_tensor(LONE_NAME, |tensor| paddle::write_parameter(out, &tensor))
        }
        Format::Npz => npz::write(contents, out, options.compress),
        Format::Msgpack => msgpack::write_contents(contents, out),
        Format::Zarr => zarr::write_zip(contents, out, &options.zarr),
        Format::Safetensors => safetensors::write(contents, out),
        Format::Paddle if options.compress => paddle::write_gzipped(contents, out),
        Format::Paddle => paddle::write(contents, out),
    }
}

/// Refuses named arrays for a format that holds one array and no name.
fn require_lone(contents: &FileContents, format: Format) -> Result<()> {
    if contents.is_lone() {
        return Ok(());
    }
    let loss = match contents.arrays.len() {
        1 => format!("so the name {:?} would be lost", contents.arrays.keys()[0]),
        count => format!("not {count}"),
    };
    Err(Error::invalid(format!(
        "{format} holds a single array with no name, {loss}; pick one, as --only NAME or load(name=) does"
    )))
}

fn upload(file: &mut File, location: &str, context: &Context) -> Result<()> {
    let (folder, name) = location.rsplit_once('/').unwrap_or(("", location));
    let mut output = Destination::new(folder, context)?.create(name)?;
    io::copy(file, &mut output)?;
    output.commit()
}
