//! What an MP3 encoder writes in place of the first frame's sound: a VBRI tag, or a Xing tag.
//!
//! Either counts the frames. LAME and FFmpeg extend a Xing tag with their priming and their padding,
//! the length of the stream, and a checksum.

use crc::{CRC_16_ARC, Crc};

use crate::audio::codec::frames::mp3_side_info_end;

/// A tag ends within this many bytes of its frame's start.
pub(super) const TAG_BYTES: usize = 192;
const VBRI_OFFSET: usize = 36;

#[derive(Default)]
pub(super) struct EncoderTag {
    /// How many follow, or 0 if it does not say.
    pub(super) frames: u64,
    /// The samples that it added at the start and at the end.
    pub(super) trim: Option<(u64, u64)>,
}

impl EncoderTag {
    pub(super) fn read(frame: &[u8]) -> Option<Self> {
        if let Some(vbri) = frame.get(VBRI_OFFSET..).filter(|rest| rest.starts_with(b"VBRI")) {
            return Some(Self { frames: word(vbri, 14)?, trim: None });
        }
        Self::read_xing(frame.get(mp3_side_info_end(frame.first_chunk()?)..)?)
    }

    /// A Xing tag anywhere in what is left of a frame.
    pub(super) fn find(remains: &[u8]) -> Option<Self> {
        (0..remains.len()).find_map(|at| Self::read_xing(&remains[at..]).filter(Self::has_trim))
    }

    fn has_trim(&self) -> bool {
        self.trim.is_some()
    }

    fn read_xing(xing: &[u8]) -> Option<Self> {
        if !matches!(xing.get(..4)?, b"Xing" | b"Info") {
            return None;
        }
        // Each flag adds a field: the frames, the bytes, a table of contents and a quality.
        let flags = word(xing, 4)?;
        let frames = if flags & 1 != 0 { word(xing, 8)? } else { 0 };
        let fields =
            [4, 4, 100, 4].into_iter().enumerate().filter(|(bit, _)| flags >> bit & 1 != 0);
        let lame =
            xing.get(8 + fields.map(|(_, bytes)| bytes).sum::<usize>()..).unwrap_or_default();
        let trim = match lame.get(..4) {
            Some(b"LAME" | b"Lavf" | b"Lavc") => {
                word(lame, 20).map(|both| (both >> 12 & 0xFFF, both & 0xFFF))
            }
            _ => None,
        };
        Some(Self { frames, trim })
    }
}

/// Whether LAME's extension fails its checksum, in the first frame of a stream of `stream_bytes`.
///
/// It is known by that length alone, since any other field may be the damaged one. So a file that was
/// edited, perhaps without a new checksum, is not held to it.
pub(super) fn fails_checksum(frame: &[u8], stream_bytes: u64) -> bool {
    /// From the start of a Xing tag that has all its fields.
    const LENGTH_OFFSET: usize = 148;
    const CHECKSUM_OFFSET: usize = 154;
    /// LAME sums what comes before the checksum, and FFmpeg always this many bytes.
    const FFMPEG_BYTES: usize = 190;
    static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_ARC);
    let Some(xing) = frame.first_chunk().map(mp3_side_info_end) else { return false };
    let Some((summed, &[high, low, ..])) = frame.split_at_checked(xing + CHECKSUM_OFFSET) else {
        return false;
    };
    let mut padded = summed.to_vec();
    padded.resize(FFMPEG_BYTES, 0);
    word(frame, xing + LENGTH_OFFSET) == Some(stream_bytes)
        && ![0, CRC.checksum(summed), CRC.checksum(&padded)]
            .contains(&u16::from_be_bytes([high, low]))
}

fn word(data: &[u8], at: usize) -> Option<u64> {
    Some(u32::from_be_bytes(*data.get(at..)?.first_chunk()?).into())
}
