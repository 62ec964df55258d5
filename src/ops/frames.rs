//! Writing decoded frames as one file.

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

/// Writes a video for the `ending` mp4, an array for npy, and else a contact sheet.
pub(crate) fn write_frames(
    path: &Path,
    ending: &str,
    frames: Array4<u8>,
    frame_rate: f64,
) -> Result<()> {
    if ending == "mp4" {
        let options = EncodeOptions::new().with_frame_rate(frame_rate.clamp(1.0, 1000.0));
        let mut writer = VideoWriter::create(path, &options)?;
        frames.outer_iter().try_for_each(|frame| writer.write(frame))?;
        return writer.finish().map(drop);
    }
    let mut file = AtomicFile::create(path)?;
    if ending == "npy" {
        npy::write(&mut file, &Tensor::try_from(frames)?)?;
    } else {
        let count = frames.dim().0;
        let columns =
            if count <= 4 { count } else { (count as f64).sqrt().ceil().max(4.0) as usize };
        file.write_all(&encode_png(&Pixels::U8(contact_sheet(frames.view(), columns)))?)?;
    }
    file.commit()
}
