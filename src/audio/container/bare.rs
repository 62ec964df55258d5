//! MP3, ADTS and AC-3 files, which are frames one after another.
//!
//! Only a pass over their headers tells where each frame lies, since the rate may vary and any table
//! of contents is coarse. Tags may stand between frames, and anything before the first and after the
//! last. Other bytes between frames mean that some were lost, and that what follows has no known time.

use std::ops::Range;

use super::cursor::Cursor;
use super::mp3_tag::{EncoderTag, TAG_BYTES, fails_checksum};
use super::tags;
use crate::audio::codec::frames::{Frame, Framing, HEADER_BYTES};
use crate::audio::codec::{Codec, CodecSetup};
use crate::audio::packets::{InFile, Packets, Starts, fetch_bytes};
use crate::audio::timeline::Timeline;
use crate::audio::track::{AudioTrack, Source};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::storage::Context;

/// Frames are taken for a stream once this many follow one another.
const CHAIN_FRAMES: usize = 3;
/// No frame is longer.
const MAX_FRAME_BYTES: usize = 8 << 10;
/// An MP3 decoder's own delay, which an encoder's tag leaves out.
const DECODER_DELAY: u64 = 529;
/// How many frames pass between two looks at the limit and at the flag that stops the work.
const CHECK_FRAMES: usize = 512;

/// Whether `data` begins with a few frames of one form, or is all such frames.
pub(super) fn begins_stream(framing: Framing, data: &[u8]) -> bool {
    let Some(first) = framing.frame(data).filter(|first| first.samples > 0) else { return false };
    let mut rest = data;
    for _ in 0..CHAIN_FRAMES {
        let frame = framing.frame(rest).filter(|it| it.form == first.form || it.samples == 0);
        match frame.and_then(|frame| rest.get(frame.bytes..)) {
            Some([]) => return true,
            Some(after) => rest = after,
            None => return false,
        }
    }
    true
}

/// The offset and the header of the first frame of a stream that begins within some offsets.
fn find_stream(
    cursor: &mut Cursor,
    framing: Framing,
    offsets: Range<u64>,
    context: &Context,
) -> Result<Option<(u64, Frame)>> {
    for start in offsets.step_by(MAX_FRAME_BYTES) {
        context.cancel().check()?;
        let data = cursor.at(start, (CHAIN_FRAMES + 2) * MAX_FRAME_BYTES)?;
        for at in 0..data.len().min(MAX_FRAME_BYTES) {
            if begins_stream(framing, &data[at..]) {
                return Ok(framing.frame(&data[at..]).map(|first| (start + at as u64, first)));
            }
        }
    }
    Ok(None)
}

/// The frames begin at `start` or after it.
pub(in crate::audio) fn open(
    file: &Blob,
    start: u64,
    framing: Framing,
    context: &Context,
) -> Result<AudioTrack> {
    let no_frame = || Error::corrupt("the file has no whole frame of sound that states its length");
    let end = tags::end_of_sound(file, start)?;
    let mut cursor = Cursor::new(file, end, fetch_bytes(file));
    let found = find_stream(&mut cursor, framing, start..end, context)?;
    let (mut offset, mut first) = found.ok_or_else(no_frame)?;
    // The search passes over frames that damage follows closely, and those must not go missing.
    let before = cursor.at(start, (offset - start).min(MAX_FRAME_BYTES as u64) as usize)?;
    let zeros = before.iter().take_while(|byte| **byte == 0).count();
    let mut tag = None;
    let frame = framing.frame(&before[zeros..]);
    if let Some(frame) = frame.filter(|it| it.form == first.form && it.samples > 0) {
        (offset, first) = (start + zeros as u64, frame);
    } else if first.codec == "mp3" {
        tag = EncoderTag::find(before);
    }
    if first.codec == "mp3" {
        let frame = cursor.at(offset, TAG_BYTES)?;
        if fails_checksum(frame, end - offset) {
            return Err(Error::corrupt("the encoder's tag is damaged: it fails its checksum"));
        }
        if let Some(own) = EncoderTag::read(frame) {
            tag = Some(own);
            offset += first.bytes as u64;
        }
    }
    let tag = tag.unwrap_or_default();

    let (codec, container) = match framing {
        Framing::Mpeg => (Codec::Mpeg, "mp3"),
        Framing::Adts => (Codec::Aac, "aac"),
        Framing::Ac3 => (Codec::Ac3, first.codec),
    };
    let scan = Scan::run(&mut cursor, framing, first, offset..end, context)?;
    let (Some(offset), Some(size)) = (scan.offsets.first(), scan.sizes.first()) else {
        return Err(no_frame());
    };
    let setup = CodecSetup::new(codec, None, &file.read(*offset..offset + u64::from(*size))?)?;
    let format = setup.format;
    let unit = if codec == Codec::Aac { setup.aac_samples() } else { 1 };
    let starts = scan.starts.scaled(unit);
    let frames = starts.packets() as u64;
    if scan.changes_form {
        return Err(format.changes_at(starts.end()));
    }
    if let Some(packet) = scan.first_after_junk
        && frames != tag.frames
    {
        return Err(Error::corrupt(format.damaged_at(starts.of(packet))));
    }
    // Some encoders count the frame of their tag too.
    if frames + u64::from(!scan.has_remains) < tag.frames {
        return Err(Error::corrupt(format!(
            "the file is truncated or damaged: it has {frames} frames of sound, but its header \
             promises {}",
            tag.frames
        )));
    }

    let mut kept = 0..starts.end();
    if let Some((delay, padding)) = tag.trim {
        kept.start = delay + DECODER_DELAY;
        // With more frames than that, files were joined, and the padding is not at the end.
        if frames == tag.frames {
            kept.end = kept.end.saturating_sub(padding.saturating_sub(DECODER_DELAY));
        }
    }
    let packets = Packets { setup, starts, source: InFile::new(scan.offsets, scan.sizes) };
    let source = Source::single(file, container, first.codec);
    Ok(AudioTrack::new(source, format, Timeline::plain(kept), packets))
}

/// What a pass over the frames has found.
struct Scan {
    offsets: Vec<u64>,
    sizes: Vec<u32>,
    starts: Starts,
    first_after_junk: Option<usize>,
    /// The pass stopped at frames of another rate or other channels.
    changes_form: bool,
    /// What follows the last frame may be a part of another.
    has_remains: bool,
}

impl Scan {
    fn run(
        cursor: &mut Cursor,
        framing: Framing,
        first: Frame,
        Range { start: mut offset, end }: Range<u64>,
        context: &Context,
    ) -> Result<Self> {
        let mut scan = Self {
            offsets: Vec::new(),
            sizes: Vec::new(),
            starts: Starts::new(),
            first_after_junk: None,
            changes_form: false,
            has_remains: false,
        };
        while offset < end {
            let frame = framing.frame(cursor.at(offset, HEADER_BYTES)?);
            if let Some(frame) = frame.filter(|it| it.form == first.form || it.samples == 0) {
                if offset + frame.bytes as u64 > end {
                    scan.end_at(cursor, framing, first, offset, context)?;
                    break;
                }
                scan.push(offset, frame);
                offset += frame.bytes as u64;
                if scan.sizes.len().is_multiple_of(CHECK_FRAMES) {
                    scan.starts.check(context.limits())?;
                    context.cancel().check()?;
                }
            } else if let Some(length) = tags::length(cursor.at(offset, tags::HEADER_BYTES)?) {
                offset += length;
            } else {
                let found = find_stream(cursor, framing, offset..end, context)?;
                let Some((next, frame)) = found else {
                    scan.end_at(cursor, framing, first, offset, context)?;
                    break;
                };
                if frame.form != first.form {
                    scan.changes_form = true;
                    break;
                }
                scan.first_after_junk.get_or_insert(scan.sizes.len());
                offset = next;
            }
        }
        scan.starts.check(context.limits())?;
        Ok(scan)
    }

    /// Looks at the end of a stream, where no whole frame begins at `offset`. If frames begin within
    /// the last one or its remains, a length is wrong.
    fn end_at(
        &mut self,
        cursor: &mut Cursor,
        framing: Framing,
        first: Frame,
        offset: u64,
        context: &Context,
    ) -> Result<()> {
        self.has_remains = cursor.at(offset, HEADER_BYTES)?.iter().any(|byte| *byte != 0);
        let last = self.offsets.last().copied().unwrap_or(offset);
        let within = find_stream(cursor, framing, last + 1..offset + 1, context)?;
        if within.is_some_and(|(_, frame)| frame.form == first.form) {
            self.first_after_junk.get_or_insert(self.sizes.len());
        }
        Ok(())
    }

    fn push(&mut self, offset: u64, frame: Frame) {
        if frame.samples > 0 {
            self.offsets.push(offset);
            self.sizes.push(frame.bytes as u32);
            self.starts.push(frame.samples);
        } else if let (Some(start), Some(size)) = (self.offsets.last(), self.sizes.last_mut()) {
            *size = u32::try_from(offset + frame.bytes as u64 - start).unwrap_or(*size);
        }
    }
}
