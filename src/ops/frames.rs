//! Writing decoded frames as one file: an array, a contact sheet or a video.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use ndarray::Array4;

use super::contact_sheet::contact_sheet;
use crate::base::{Cancel, Result, cancellable, check_thread};
use crate::format::image::encode_png;
use crate::format::npy;
use crate::format::pixels::Pixels;
use crate::format::stoppable::Stoppable;
use crate::storage::AtomicFile;
use crate::tensor::Tensor;
use crate::video::{EncodeOptions, VideoWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FramesFormat {
    Npy,
    /// A contact sheet.
    Png,
    Mp4,
}

impl FramesFormat {
    /// The format that a file's extension names.
    pub(crate) fn from_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Some(Self::Npy),
            "png" => Some(Self::Png),
            "mp4" => Some(Self::Mp4),
            _ => None,
        }
    }
}

/// Writes (N, H, W, C) frames. Only a video uses `frame_rate`.
///
/// `start_writing` is called just before the file is begun, and gives the flag that stops the job.
pub(crate) fn write_frames(
    path: &Path,
    format: FramesFormat,
    frames: Array4<u8>,
    frame_rate: f64,
    start_writing: impl FnOnce() -> Cancel,
) -> Result<()> {
    match format {
        FramesFormat::Npy => {
            let array = Tensor::try_from(frames)?;
            write_file(path, &start_writing(), |out| npy::write(out, &array))
        }
        FramesFormat::Png => {
            let sheet = encode_contact_sheet(&frames)?;
            write_file(path, &start_writing(), |out| Ok(out.write_all(&sheet)?))
        }
        FramesFormat::Mp4 => {
            cancellable(&start_writing(), || write_video(path, &frames, frame_rate))
        }
    }
}

fn write_file(
    path: &Path,
    cancel: &Cancel,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    write(&mut Stoppable::new(&mut file, cancel))?;
    file.commit()
}

fn encode_contact_sheet(frames: &Array4<u8>) -> Result<Bytes> {
    // A few frames lie in one row, and many make about a square.
    let (count, ..) = frames.dim();
    let columns = if count <= 4 { count } else { (count as f64).sqrt().ceil().max(4.0) as usize };
    encode_png(&Pixels::U8(contact_sheet(frames.view(), columns)))
}

fn write_video(path: &Path, frames: &Array4<u8>, frame_rate: f64) -> Result<()> {
    let options = EncodeOptions::new().with_frame_rate(frame_rate.clamp(1.0, 1000.0));
    let mut writer = VideoWriter::create(path, &options)?;
    for frame in frames.outer_iter() {
        check_thread()?;
        writer.write(frame)?;
    }
    writer.finish()?;
    Ok(())
}
