//! The sound of a batch.
//!
//! Each sample brings just the sound that its row has. The batch pads all to one length with zeros,
//! and its mask says which samples are real.

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, s};

use crate::base::{Error, Limit, Limits, Result, zeroed};

/// One sample's sound.
pub(super) struct ClipSound {
    /// (channels, samples). It has no sample if the row has no sound.
    pub(super) samples: Array2<f32>,
    /// The length that it is padded to, at the least.
    pub(super) len: usize,
    pub(super) start_seconds: f64,
}

/// The sound of each sample in a [`Batch`](super::Batch).
#[derive(Debug)]
pub struct BatchAudio {
    samples: Array3<f32>,
    mask: Array2<bool>,
    starts: Vec<f64>,
}

impl BatchAudio {
    /// There is at least one sound, and all have the same channels.
    pub(super) fn collate(sounds: &[ClipSound], limits: &Limits) -> Result<Self> {
        let len = sounds.iter().map(|sound| sound.len).max().unwrap_or(0);
        let shape = (sounds.len(), sounds[0].samples.nrows(), len);
        let count = (shape.0 * shape.1).saturating_mul(len);
        let bytes = count.saturating_mul(size_of::<f32>()) as u64;
        limits.check(Limit::BatchBytes, bytes, "the size of a batch's sound")?;

        let mut samples = Array3::from_shape_vec(shape, zeroed(count)?).map_err(Error::invalid)?;
        let mut mask = Array2::from_elem((shape.0, len), false);
        for (index, sound) in sounds.iter().enumerate() {
            let real = sound.samples.ncols();
            samples.slice_mut(s![index, .., ..real]).assign(&sound.samples);
            mask.slice_mut(s![index, ..real]).fill(true);
        }
        Ok(Self { samples, mask, starts: sounds.iter().map(|sound| sound.start_seconds).collect() })
    }

    /// The sound as (clips, channels, samples), padded with zeros.
    pub fn samples(&self) -> ArrayView3<'_, f32> {
        self.samples.view()
    }

    /// (clips, samples): false for the padding, and throughout for a row with no sound.
    pub fn mask(&self) -> ArrayView2<'_, bool> {
        self.mask.view()
    }

    /// When each clip's sound begins in its whole video or file, in seconds.
    pub fn starts(&self) -> &[f64] {
        &self.starts
    }

    /// The samples, the mask and the starts.
    #[doc(hidden)]
    pub fn into_parts(self) -> (Array3<f32>, Array2<bool>, Vec<f64>) {
        (self.samples, self.mask, self.starts)
    }
}
