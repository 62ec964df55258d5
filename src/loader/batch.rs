//! What a loader hands out.
//!
//! A [`Batch`] holds one [`Clips`] for each camera, and one [`BatchColumn`] for each other column.
//! The pixels stay in the memory that they were decoded into, and callers get views of it.

use ndarray::{Array2, ArrayView2, ArrayView4, ArrayView5, Axis};

use crate::base::{Error, Result};
use crate::media::{FrameBuffer, Sample};
use crate::tensor::Tensor;
use crate::value::Value;
use crate::video::PixelFormat;

/// The clips of some rows, and their other columns.
#[derive(Debug)]
pub struct Batch {
    pub(super) rows: Vec<usize>,
    pub(super) cameras: Vec<Clips>,
    pub(super) columns: Vec<(String, BatchColumn)>,
}

impl Batch {
    /// The row of each clip.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The clips of the first, or only, camera.
    pub fn clips(&self) -> &Clips {
        &self.cameras[0]
    }

    /// The clips of each camera, in the order that they were named.
    pub fn cameras(&self) -> &[Clips] {
        &self.cameras
    }

    /// A column that came along.
    pub fn column(&self, name: &str) -> Option<&BatchColumn> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, column)| column)
    }

    /// The rows, the clips of each camera, and the other columns by name.
    #[doc(hidden)]
    pub fn into_parts(self) -> (Vec<usize>, Vec<Clips>, Vec<(String, BatchColumn)>) {
        (self.rows, self.cameras, self.columns)
    }
}

/// The values of one column for the rows of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BatchColumn {
    /// Numbers, arrays or images of one shape, along a new first axis.
    Stacked(Tensor),
    /// Arrays or images that differ in shape or type, or of which some are null.
    Arrays(Vec<Option<Tensor>>),
    /// Anything else, such as text, or numbers of which some are null.
    Values(Vec<Value>),
}

/// One camera's clips in a batch.
///
/// A frame is (height, width, channels), or (channels, height, width) if that was asked for.
#[derive(Debug)]
pub struct Clips {
    pub(super) column: String,
    pub(super) format: PixelFormat,
    /// The pixels and their shape, (clips, frames, ...). Stacked clips share one block, and
    /// otherwise each clip has its own.
    pub(super) blocks: Vec<(FrameBuffer, [usize; 5])>,
    pub(super) is_stacked: bool,
    pub(super) frame_indices: Array2<usize>,
    pub(super) timestamps: Array2<f64>,
    pub(super) mask: Array2<bool>,
}

impl Clips {
    /// The column that they come from.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// All clips as (clips, frames, ...). An error if the loader has no size.
    pub fn stacked<T: Sample>(&self) -> Result<ArrayView5<'_, T>> {
        if !self.is_stacked {
            return Err(Error::invalid(
                "clips at their own sizes cannot be stacked; take them one by one",
            ));
        }
        self.block(0)
    }

    /// One clip as (frames, ...).
    pub fn clip<T: Sample>(&self, clip: usize) -> Result<ArrayView4<'_, T>> {
        if clip >= self.mask.nrows() {
            return Err(Error::out_of_range(format!(
                "clip {clip} is out of range for a batch of {}",
                self.mask.nrows()
            )));
        }
        if self.is_stacked {
            Ok(self.block(0)?.index_axis_move(Axis(0), clip))
        } else {
            Ok(self.block(clip)?.index_axis_move(Axis(0), 0))
        }
    }

    fn block<T: Sample>(&self, index: usize) -> Result<ArrayView5<'_, T>> {
        if size_of::<T>() != self.format.sample_bytes() {
            return Err(Error::invalid(format!(
                "{} frames are u{}",
                self.format,
                8 * self.format.sample_bytes()
            )));
        }
        let (buffer, shape) = &self.blocks[index];
        ArrayView5::from_shape(*shape, buffer.samples()).map_err(Error::invalid)
    }

    /// Each frame's number in its whole video, as (clips, frames).
    pub fn frame_indices(&self) -> ArrayView2<'_, usize> {
        self.frame_indices.view()
    }

    /// Each frame's time in its whole video, in seconds.
    pub fn timestamps(&self) -> ArrayView2<'_, f64> {
        self.timestamps.view()
    }

    /// False where a video was too short, and the clip's last real frame is repeated.
    pub fn mask(&self) -> ArrayView2<'_, bool> {
        self.mask.view()
    }

    /// The pixels with their shapes, their format, and whether they are one stacked block.
    #[doc(hidden)]
    pub fn into_blocks(self) -> (Vec<(FrameBuffer, [usize; 5])>, PixelFormat, bool) {
        (self.blocks, self.format, self.is_stacked)
    }
}
