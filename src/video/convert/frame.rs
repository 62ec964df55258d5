//! Finishing rows of samples into a slot.
//!
//! The rows have the output's size already. They are turned and flipped while they are still samples,
//! so that a mirrored frame has exactly the pixels of the plain one. Integers are then written straight
//! into the slot. Floats pass through one line of integers, whose black margins pad them too.

use std::ops::Range;

use super::geometry::transposed;
use super::normalize::{self, Normalizer};
use super::rows::{Coloring, spread_row};
use super::{Orientation, OutputSpec, Slot, samples};
use crate::media::{Plane, Sample};

/// The most pixels of short rows that are finished as one line. The floats of a longer line would
/// fill the processor's write buffers, and so could not go to memory while the next one is computed.
const LINE_PIXELS: usize = 1024;

/// The memory that a [`FrameWriter`] works in.
#[derive(Default)]
pub(super) struct FrameScratch {
    transposed: Vec<u8>,
    /// For each plane, a line with one sample for each pixel.
    rows: [Vec<u8>; 3],
    /// For each part of the slot, the integers that are to be normalised.
    line: [Vec<u8>; 3],
}

/// Fills one slot, from the picture's first stored row to its last.
pub(super) struct FrameWriter<'a, 'out> {
    slot: &'a mut Slot<'out>,
    scratch: &'a mut FrameScratch,
    coloring: Coloring,
    normalizers: Vec<Normalizer>,
    /// What is left to do of the picture's own orientation and the spec's flip.
    orientation: Orientation,
    /// The rows of the frame that show the picture, and how many of them are written.
    rows: Range<usize>,
    written: usize,
    /// The bytes in one part's line of integers, and those of them that show the picture.
    line_bytes: usize,
    shown: Range<usize>,
}

impl<'a, 'out> FrameWriter<'a, 'out> {
    /// Writes the black rows above and below the picture.
    pub(super) fn new(
        slot: &'a mut Slot<'out>,
        orientation: Orientation,
        coloring: Coloring,
        scratch: &'a mut FrameScratch,
    ) -> Self {
        let spec = slot.spec;
        let inner = spec.inner.unwrap_or(spec.size);
        let (spare, top) = (spec.size.width - inner.width, (spec.size.height - inner.height) / 2);
        let left = if spec.flip { spare - spare / 2 } else { spare / 2 };
        let bytes = |pixels: u32| spec.integer_bytes(pixels as usize);
        let rows = top as usize..(top + inner.height) as usize;
        let mut writer = Self {
            slot,
            scratch,
            coloring,
            normalizers: normalizers(spec),
            orientation,
            rows: rows.clone(),
            written: 0,
            line_bytes: bytes(spec.size.width),
            shown: bytes(left)..bytes(left + inner.width),
        };
        for y in (0..rows.start).chain(rows.end..spec.size.height as usize) {
            writer.write_line(y, 1, |line| line.into_iter().for_each(|part| part.fill(0)));
        }
        writer
    }

    /// Writes the next rows. A picture that is transposed must come whole.
    pub(super) fn write<T: Sample>(&mut self, planes: &[Plane<T>]) {
        if !self.orientation.transpose {
            return self.write_upright(planes);
        }
        let mut scratch = std::mem::take(&mut self.scratch.transposed);
        self.write_upright(&transposed(planes, &mut scratch));
        self.scratch.transposed = scratch;
    }

    fn write_upright<T: Sample>(&mut self, planes: &[Plane<T>]) {
        let Self { coloring, orientation: Orientation { flip_x, flip_y, .. }, .. } = *self;
        let (spec, width) = (self.slot.spec, planes[0].width);
        let (format, is_planar) = (spec.format, spec.is_planar());
        let is_halved =
            coloring.takes_halved_chroma() && !is_planar && !flip_x && planes[1].shift.0 == 1;
        let mut scratch = std::mem::take(&mut self.scratch.rows);
        // Rows that follow one another in the frame share the overhead of a line.
        let is_contiguous = self.shown.len() == self.line_bytes && !flip_y && !is_halved;
        let together = if is_contiguous { (LINE_PIXELS / width).max(1) } else { 1 };
        for y in (0..planes[0].height).step_by(together) {
            let count = together.min(planes[0].height - y);
            let mut rows = [&[][..]; 3];
            for ((row, plane), scratch) in rows.iter_mut().zip(planes).zip(&mut scratch) {
                *row = if is_halved {
                    plane.row(y)
                } else {
                    line_of(plane, y..y + count, width, flip_x, scratch)
                };
            }
            // A picture with one plane repeats it, and the transform gives the repeats no weight.
            if planes.len() == 1 {
                rows = [rows[0]; 3];
            }
            let y = if flip_y {
                self.rows.end - 1 - self.written
            } else {
                self.rows.start + self.written
            };
            self.written += count;
            self.write_line(y, count, |line| match line {
                _ if is_planar => coloring.planar(rows, format, line),
                [pixels, ..] => coloring.interleaved(rows, is_halved, format, pixels),
            });
        }
        self.scratch.rows = scratch;
    }

    /// Writes `count` rows from row `y` on, as one line. `paint` gives each part's integers between the margins.
    #[inline(always)]
    fn write_line(&mut self, y: usize, count: usize, paint: impl FnOnce([&mut [u8]; 3])) {
        let (spec, start, len) = (self.slot.spec, y * self.line_bytes, count * self.line_bytes);
        let shown = self.shown.start..len - (self.line_bytes - self.shown.end);
        let mut line: [&mut [u8]; 3] = Default::default();
        let parts = self.slot.parts.iter_mut().filter(|part| !part.is_empty());
        for ((line, part), scratch) in line.iter_mut().zip(parts).zip(&mut self.scratch.line) {
            let whole = match spec.normalize {
                Some(_) => samples(scratch, len),
                None => &mut part[start..][..len],
            };
            if shown.len() < len {
                whole[..shown.start].fill(0);
                whole[shown.end..].fill(0);
            }
            *line = &mut whole[shown.clone()];
        }
        paint(line);

        let parts = self.slot.parts.iter_mut().zip(&mut self.scratch.line);
        for (normalizer, (part, line)) in self.normalizers.iter().zip(parts) {
            let values = |bytes: usize| bytes >> (spec.format.sample_bytes() - 1);
            let (first, values, bytes) = (values(start), values(len), spec.value_bytes());
            let out = &mut part[first * bytes..][..values * bytes];
            match spec.format.sample_bytes() {
                1 => normalizer.apply::<u8>(samples(line, values), out),
                _ => normalizer.apply::<u16>(samples(line, values), out),
            }
        }
    }
}

/// Fills a slot from a larger frame of integers, which has its format and layout.
pub(super) fn cut(whole: &Slot, [left, top]: [usize; 2], slot: &mut Slot) {
    let spec = slot.spec;
    let normalizers = normalizers(spec);
    let stride = spec.integer_bytes(whole.spec.size.width as usize);
    let columns = spec.integer_bytes(left)..spec.integer_bytes(left + spec.size.width as usize);
    let out_stride = columns.len() / spec.format.sample_bytes() * spec.value_bytes();
    for (part, (integers, out)) in whole.parts.iter().zip(&mut slot.parts).enumerate() {
        let rows = integers.chunks_exact(stride).skip(top);
        for (row, out) in rows.zip(out.chunks_exact_mut(out_stride)) {
            let row = &row[columns.clone()];
            match (normalizers.get(part), spec.format.sample_bytes()) {
                (None, _) => out.copy_from_slice(row),
                (Some(normalizer), 1) => normalizer.apply(row, out),
                (Some(normalizer), _) => normalizer.apply::<u16>(bytemuck::cast_slice(row), out),
            }
        }
    }
    normalize::finish();
}

/// One for each part of a slot, or none for integers.
fn normalizers(spec: &OutputSpec) -> Vec<Normalizer> {
    let Some(normalize) = &spec.normalize else { return Vec::new() };
    let parts: &[[usize; 3]] = match spec.format.channels() {
        1 => &[[0; 3]],
        _ if spec.is_planar() => &[[0; 3], [1; 3], [2; 3]],
        _ => &[[0, 1, 2]],
    };
    let white = if spec.format.sample_bytes() == 1 { 255.0 } else { 65535.0 };
    parts.iter().map(|channels| Normalizer::new(normalize, *channels, white)).collect()
}

/// A plane's samples for these rows of `width` pixels, one for each pixel. `flip` reverses each row.
fn line_of<'a, T: Sample>(
    plane: &Plane<'a, T>,
    rows: Range<usize>,
    width: usize,
    flip: bool,
    scratch: &'a mut Vec<u8>,
) -> &'a [T] {
    let is_ready = !flip && plane.shift.0 == 0;
    if is_ready && rows.len() == 1 {
        return plane.row(rows.start);
    }
    if is_ready && plane.shift.1 == 0 && plane.stride == width {
        return &plane.data[rows.start * width..rows.end * width];
    }
    let line = samples(scratch, rows.len() * width);
    for (y, out) in rows.zip(line.chunks_exact_mut(width)) {
        if is_ready {
            out.copy_from_slice(plane.row(y));
        } else {
            spread_row(plane.row(y), plane.shift.0, flip, out);
        }
    }
    line
}

impl Drop for FrameWriter<'_, '_> {
    fn drop(&mut self) {
        normalize::finish();
    }
}
