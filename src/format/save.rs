//! Writing an [`ArrayFile`] in any format, and saying what does not survive.

use std::io::{self, Seek, Write};
use std::path::Path;

use super::contents::{Extras, FileContents, LONE_NAME};
use super::file::ArrayFile;
use super::kind::Format;
use super::zip::WriteSeek;
use super::{msgpack, npy, npz, paddle, safetensors, zarr};
use crate::base::{Error, Result};
use crate::blob::{is_url, location, redacted};
use crate::storage::{AtomicFile, Context, Destination};
use crate::tensor::{DType, TensorInfo};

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

    /// Lets a Zarr folder replace a store that is there. A single file is always replaced.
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

/// What saving has to tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveReport {
    /// Paddle's cast to float32, strings that got a fixed width, dropped configs and attributes.
    pub notes: Vec<String>,
}

impl ArrayFile {
    /// Writes the arrays to a path or an object store, whole or not at all.
    ///
    /// Losing an array's value, name, shape or type is an error, apart from a lossy filter that
    /// was asked for and Paddle's cast to float32. The report tells of lesser losses.
    pub fn save(&self, out: impl AsRef<Path>, options: &SaveOptions) -> Result<SaveReport> {
        let location = location(out.as_ref())?;
        self.save_to(location, options).map_err(|error| error.in_file(redacted(location)))
    }

    fn save_to(&self, location: &str, options: &SaveOptions) -> Result<SaveReport> {
        let format = options.format_for(location)?;
        let ends_in = |end: &str| location.to_ascii_lowercase().ends_with(end);
        let is_gzipped = format == Format::Paddle && (ends_in(".gz") || ends_in(".tgz"));
        let options = &options.clone().with_compress(options.compress || is_gzipped);
        if format == Format::Zarr && !ends_in(".zip") {
            options.check(format)?;
            zarr::write_folder(&self.contents, location, &options.zarr, options.overwrite)?;
            return notes(&self.contents, format);
        }
        if is_url(location) {
            let mut staged = tempfile::tempfile()?;
            let report = self.write(&mut staged, format, options)?;
            staged.rewind()?;
            return upload(&mut staged, location, &self.contents.context).map(|()| report);
        }
        let mut file = AtomicFile::create(Path::new(location))?;
        let report = self.write(&mut file, format, options)?;
        file.commit().map(|()| report)
    }

    /// As [`save`](Self::save), to a stream. A Zarr store is zipped.
    pub fn write(
        &self,
        mut out: impl Write + Seek + Send,
        format: Format,
        options: &SaveOptions,
    ) -> Result<SaveReport> {
        options.check(format)?;
        write(&self.contents, &mut out, format, options)?;
        notes(&self.contents, format)
    }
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
        Format::Paddle => paddle::write(contents, out, options.compress),
    }
}

fn require_lone(contents: &FileContents, format: Format) -> Result<()> {
    let loss = match contents.arrays.len() {
        _ if contents.is_lone() => return Ok(()),
        1 => format!("so the name {:?} would be lost", contents.arrays.keys()[0]),
        count => format!("not {count}"),
    };
    Err(Error::invalid(format!(
        "{format} holds a single array with no name, {loss}; pick one, as --only NAME or load(name=) does"
    )))
}

fn upload(file: &mut std::fs::File, location: &str, context: &Context) -> Result<()> {
    let (folder, name) = location.rsplit_once('/').unwrap_or(("", location));
    let mut output = Destination::new(folder, context)?.create(name)?;
    io::copy(file, &mut output)?;
    output.commit()
}

fn notes(contents: &FileContents, format: Format) -> Result<SaveReport> {
    let infos: Vec<TensorInfo> =
        contents.names().map(|name| contents.info(name)).collect::<Result<_>>()?;
    let named = |is_changed: fn(&DType) -> bool| -> Vec<&str> {
        let arrays = contents.names().zip(&infos);
        arrays.filter(|(_, info)| is_changed(info.dtype())).map(|(name, _)| name).collect()
    };
    let mut notes = Vec::new();
    let mut note = |what: &str, names: Vec<&str>| {
        let shown: Vec<_> = names.iter().take(3).map(|name| format!("{name:?}")).collect();
        match names.len() - shown.len() {
            _ if names.is_empty() => {}
            0 => notes.push(format!("{what}: {}", shown.join(", "))),
            more => notes.push(format!("{what}: {} and {more} more", shown.join(", "))),
        }
    };
    match format {
        Format::Paddle | Format::PaddleParameter => note(
            "cast to float32, the only type that Paddle has",
            named(|dtype| dtype.kind() != DType::F32.kind()),
        ),
        Format::Zarr => {}
        _ => note("strings were padded to a fixed width", named(DType::is_variable)),
    }
    if !matches!(format, Format::Paddle | Format::Safetensors) {
        let configured = contents.names().filter(|name| contents.configs.contains_key(*name));
        note("dropped the configs of the parameters", configured.collect());
    }
    match (&contents.extras, format) {
        (Extras::Attributes(_), Format::Zarr)
        | (Extras::Metadata(_), Format::Safetensors)
        | (Extras::Document(_), Format::Msgpack)
        | (Extras::None, _) => {}
        (Extras::Attributes(attributes), _) => {
            let paths = attributes.keys().map(|path| if path.is_empty() { "/" } else { path });
            note("dropped the attributes", paths.collect());
        }
        (Extras::Metadata(metadata), _) => {
            note("dropped the metadata", metadata.keys().map(String::as_str).collect());
        }
        (Extras::Document(document), _) => note(
            "dropped values that are not arrays",
            document.other_names().iter().map(String::as_str).collect(),
        ),
        (Extras::OtherFiles(names), _) => {
            note("dropped members that are not arrays", names.iter().map(String::as_str).collect());
        }
    }
    Ok(SaveReport { notes })
}
