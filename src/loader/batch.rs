//! What a loader hands out.
//!
//! A [`Batch`] holds one [`Clips`] for each camera, and one [`BatchColumn`] for each other column.
//! The pixels stay in the memory that they were decoded into, and callers get views of it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use ndarray::{Array2, ArrayView2, ArrayView4, ArrayView5, Axis};

use super::sound::BatchAudio;
use crate::base::{Error, Result};
use crate::media::{FrameBuffer, Sample};
use crate::tensor::{DType, Element, Tensor};
use crate::value::Value;
use crate::video::{FloatType, PixelFormat};

/// The clips of some rows, and their other columns.
#[derive(Debug)]
pub struct Batch {
    pub(super) rows: Vec<usize>,
    pub(super) cameras: Vec<Clips>,
    pub(super) audio: Option<BatchAudio>,
    pub(super) columns: Vec<(String, BatchColumn)>,
}

impl Batch {
    /// The row of each sample.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The clips of the first, or only, camera. If the loader has no camera, there are none.
    pub fn clips(&self) -> &Clips {
        static NO_CLIPS: LazyLock<Clips> = LazyLock::new(Clips::none);
        self.cameras.first().unwrap_or_else(|| &NO_CLIPS)
    }

    /// The clips of each camera, in the order that they were named.
    pub fn cameras(&self) -> &[Clips] {
        &self.cameras
    }

    /// The sound, if the loader gives any.
    pub fn audio(&self) -> Option<&BatchAudio> {
        self.audio.as_ref()
    }

    #[doc(hidden)]
    pub fn take_audio(&mut self) -> Option<BatchAudio> {
        self.audio.take()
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
/// A clip is (frames, height, width, channels), unless another layout was asked for. Each row has one,
/// except in a column of lists, and for a null in a loader with a range of frames.
#[derive(Debug)]
pub struct Clips {
    pub(super) column: String,
    pub(super) format: PixelFormat,
    pub(super) float_type: Option<FloatType>,
    /// The pixels and their shape, (clips, ...). Stacked clips share one block, and otherwise each
    /// clip has its own.
    pub(super) blocks: Vec<(FrameBuffer, [usize; 5])>,
    pub(super) is_stacked: bool,
    pub(super) has_lists: bool,
    /// For each row, the number of clips up to its end.
    pub(super) row_ends: Vec<usize>,
    pub(super) frame_indices: Array2<usize>,
    pub(super) timestamps: Array2<f64>,
    pub(super) mask: Array2<bool>,
    pub(super) crops: Array2<f64>,
    pub(super) flips: Vec<bool>,
}

impl Clips {
    fn none() -> Self {
        Self {
            column: String::new(),
            format: PixelFormat::Rgb24,
            float_type: None,
            blocks: Vec::new(),
            is_stacked: false,
            has_lists: false,
            row_ends: Vec::new(),
            frame_indices: Array2::default((0, 0)),
            timestamps: Array2::default((0, 0)),
            mask: Array2::default((0, 0)),
            crops: Array2::default((0, 4)),
            flips: Vec::new(),
        }
    }

    /// The column that they come from.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The numbers of each row's clips, in the order of [`Batch::rows`].
    pub fn by_row(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        let starts = [0].iter().chain(&self.row_ends);
        starts.zip(&self.row_ends).map(|(start, end)| *start..*end)
    }

    /// Whether the column holds lists of videos.
    #[doc(hidden)]
    pub fn has_lists(&self) -> bool {
        self.has_lists
    }

    /// All clips as (clips, ...). An error if the loader has no size, a range of frames, or lists.
    pub fn stacked<T: Sample>(&self) -> Result<ArrayView5<'_, T>> {
        self.check_stacked()?;
        self.integers(0)
    }

    /// One clip, without the batch's first axis.
    pub fn clip<T: Sample>(&self, clip: usize) -> Result<ArrayView4<'_, T>> {
        let (block, index) = self.find(clip)?;
        Ok(self.integers(block)?.index_axis_move(Axis(0), index))
    }

    /// As [`stacked`](Self::stacked), for a loader that gives floats: `f32`, `f16` or `bf16`.
    pub fn stacked_floats<T: Element>(&self) -> Result<ArrayView5<'_, T>> {
        self.check_stacked()?;
        self.floats(0)
    }

    /// As [`clip`](Self::clip), for a loader that gives floats.
    pub fn clip_floats<T: Element>(&self, clip: usize) -> Result<ArrayView4<'_, T>> {
        let (block, index) = self.find(clip)?;
        Ok(self.floats(block)?.index_axis_move(Axis(0), index))
    }

    fn check_stacked(&self) -> Result<()> {
        if self.is_stacked {
            return Ok(());
        }
        if self.row_ends.is_empty() {
            return Err(Error::invalid("the loader has no camera, so there are no clips"));
        }
        Err(Error::invalid("clips at their own sizes cannot be stacked; take them one by one"))
    }

    /// A clip's block, and its index in that.
    fn find(&self, clip: usize) -> Result<(usize, usize)> {
        if clip >= self.mask.nrows() {
            return Err(Error::out_of_range(format!(
                "clip {clip} is out of range for a batch of {}",
                self.mask.nrows()
            )));
        }
        Ok(if self.is_stacked { (0, clip) } else { (clip, 0) })
    }

    fn integers<T: Sample>(&self, block: usize) -> Result<ArrayView5<'_, T>> {
        if self.float_type.is_some() || size_of::<T>() != self.format.sample_bytes() {
            return Err(self.other_type());
        }
        let (buffer, shape) = &self.blocks[block];
        ArrayView5::from_shape(*shape, buffer.samples()).map_err(Error::invalid)
    }

    fn floats<T: Element>(&self, block: usize) -> Result<ArrayView5<'_, T>> {
        let dtype = match self.float_type {
            Some(FloatType::Float32) => DType::F32,
            Some(FloatType::Float16) => DType::F16,
            Some(FloatType::Bfloat16) => DType::BF16,
            None => return Err(self.other_type()),
        };
        if dtype != T::DTYPE {
            return Err(self.other_type());
        }
        let (buffer, shape) = &self.blocks[block];
        let Cow::Borrowed(floats) = T::from_bytes(buffer.samples()) else {
            unreachable!("a block is aligned for any type")
        };
        ArrayView5::from_shape(*shape, floats).map_err(Error::invalid)
    }

    fn other_type(&self) -> Error {
        let format = self.format;
        Error::invalid(match self.float_type {
            Some(dtype) => format!("these frames are {dtype}; take them as floats of that type"),
            None => format!("{format} frames are u{}", 8 * format.sample_bytes()),
        })
    }

    /// Each frame's number in its whole video, as (clips, frames). A clip that is shorter than
    /// the others repeats its last number, and its [`mask`](Self::mask) is false there.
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

    /// What each clip shows, as (clips, 4): top, left, height and width in the source's pixels,
    /// before any flip. A crop of a scaled picture need not lie on whole pixels.
    pub fn crops(&self) -> ArrayView2<'_, f64> {
        self.crops.view()
    }

    /// Whether each clip is mirrored left to right.
    pub fn flips(&self) -> &[bool] {
        &self.flips
    }

    /// The type of the pixels, if they are floats.
    #[doc(hidden)]
    pub fn float_type(&self) -> Option<FloatType> {
        self.float_type
    }

    /// The pixels with their shapes, their format, and whether they are one stacked block.
    #[doc(hidden)]
    pub fn into_blocks(self) -> (Vec<(FrameBuffer, [usize; 5])>, PixelFormat, bool) {
        (self.blocks, self.format, self.is_stacked)
    }
}
