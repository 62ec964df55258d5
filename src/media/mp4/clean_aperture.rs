//! Reading and writing the `clap` box (12.1.4), which lies in a video track's sample entry.
//!
//! It has four fractions: the width and the height that are shown, and how far their centre lies
//! from the picture's.

use super::boxes::{ENTRIES_OFFSET, Mp4Box};
use super::edits::boxed;
use super::movie::Movie;
use crate::media::aperture::{Aperture, TrackCrop};
use crate::media::size::Size;

// In the body of a `VisualSampleEntry` (12.1.3), the offsets of `width` and of the first box.
const WIDTH_OFFSET: usize = 24;
const BOXES_OFFSET: usize = 78;

impl Movie {
    /// The id of each track that is cropped, and its crop.
    pub(in crate::media) fn crops(&self) -> Vec<(u32, TrackCrop)> {
        self.tracks().filter_map(|track| crop_of(&track)).collect()
    }
}

fn crop_of(track: &Mp4Box) -> Option<(u32, TrackCrop)> {
    let entry = entries(&track.sample_table()?.child(b"stsd")?)?.next()?;
    let aperture = read(&entry)?;
    // `tkhd` ends with the display size, in 16.16 bits. Writers that know no aperture give the stored
    // size there, and a `pasp` box states the shape of a pixel outright.
    let tkhd = track.child(b"tkhd")?;
    let end = tkhd.body.len().checked_sub(8)?;
    let display = [tkhd.u32_at(end)?, tkhd.u32_at(end + 4)?];
    let tells_shape = display != [aperture.stored.width << 16, aperture.stored.height << 16]
        && boxes_after(&entry, BOXES_OFFSET)?.all(|child| &child.box_type != b"pasp");
    Some((tkhd.field_after_dates()?, TrackCrop::new(aperture, tells_shape.then_some(display))))
}

/// The boxes that follow the first `offset` bytes of a box's body.
fn boxes_after<'a>(
    parent: &Mp4Box<'a>,
    offset: usize,
) -> Option<impl Iterator<Item = Mp4Box<'a>> + use<'a>> {
    let mut rest = parent.clone();
    rest.body.start += offset;
    (offset <= parent.body.len()).then(|| rest.children())
}

fn entries<'a>(stsd: &Mp4Box<'a>) -> Option<impl Iterator<Item = Mp4Box<'a>> + use<'a>> {
    boxes_after(stsd, ENTRIES_OFFSET)
}

fn read(entry: &Mp4Box) -> Option<Aperture> {
    let clap = boxes_after(entry, BOXES_OFFSET)?.find(|child| &child.box_type == b"clap")?;
    let sides = entry.u32_at(WIDTH_OFFSET)?;
    let stored = Size { width: sides >> 16, height: sides & 0xFFFF };
    let fraction = |index: usize| {
        let numerator = clap.u32_at(8 * index)?.cast_signed();
        Some(f64::from(numerator) / f64::from(clap.u32_at(8 * index + 4)?))
    };
    // An edge that lies within a pixel is rounded down, as FFmpeg does.
    let span = |stored: u32, shown: f64, offset: f64| {
        let start = (f64::from(stored) - shown) / 2.0 + offset;
        (start >= 0.0).then(|| (start as u32, ((start + shown).floor() - start.floor()) as u32))
    };
    let (left, width) = span(stored.width, fraction(0)?, fraction(2)?)?;
    let (top, height) = span(stored.height, fraction(1)?, fraction(3)?)?;
    Aperture::new(stored, [left, top], Size { width, height })
}

/// The `stsd` box of a track with one entry, with this aperture in place of any other.
pub(super) fn with_aperture(stsd: &Mp4Box, aperture: Aperture) -> Option<Vec<u8>> {
    let entry = entries(stsd)?.next()?;
    let mut body = entry.data().get(..BOXES_OFFSET)?.to_vec();
    for child in boxes_after(&entry, BOXES_OFFSET)?.filter(|child| &child.box_type != b"clap") {
        body.extend(boxed(&child.box_type, child.data()));
    }
    let Aperture { stored, left, top, size } = aperture;
    // In half pixels. Wrapping gives a negative offset its two's complement.
    let across = (2 * left + size.width).wrapping_sub(stored.width);
    let down = (2 * top + size.height).wrapping_sub(stored.height);
    let fields = [size.width, 1, size.height, 1, across, 2, down, 2];
    body.extend(boxed(b"clap", fields.map(u32::to_be_bytes).as_flattened()));
    Some(boxed(b"stsd", &[&stsd.data()[..ENTRIES_OFFSET], &boxed(&entry.box_type, &body)].concat()))
}
