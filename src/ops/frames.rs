//! Writing decoded frames as one file: an array, a contact sheet or a video.

use std::io::Write;
use std::path::Path;

use ndarray::Array4;

use super::contact_sheet::contact_sheet;
use crate::base::Result;
use crate::format::image::encode_png;
use crate::format::npy;
use crate::format::pixels::Pixels;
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
pub(crate) fn write_frames(
    path: &Path,
    format: FramesFormat,
    frames: Array4<u8>,
    frame_rate: f64,
) -> Result<()> {
    match format {
        FramesFormat::Npy => write_array(path, frames),
        FramesFormat::Png => write_contact_sheet(path, &frames),
        FramesFormat::Mp4 => write_video(path, &frames, frame_rate),
    }
}

fn write_array(path: &Path, frames: Array4<u8>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    npy::write(&mut file, &Tensor::try_from(frames)?)?;
    file.commit()
}

fn write_contact_sheet(path: &Path, frames: &Array4<u8>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    // A few frames lie in one row, and many make about a square.
    let (count, ..) = frames.dim();
    let columns = if count <= 4 { count } else { (count as f64).sqrt().ceil().max(4.0) as usize };
    file.write_all(&encode_png(&Pixels::U8(contact_sheet(frames.view(), columns)))?)?;
    file.commit()
}

fn write_video(path: &Path, frames: &Array4<u8>, frame_rate: f64) -> Result<()> {
    let options = EncodeOptions::new().with_frame_rate(frame_rate.clamp(1.0, 1000.0));
    let mut writer = VideoWriter::create(path, &options)?;
    for frame in frames.outer_iter() {
        writer.write(frame)?;
    }
    writer.finish()?;
    Ok(())
}
