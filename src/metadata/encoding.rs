//! The encoding of a text file that has no byte order mark, and for which the user named none.
//!
//! `chardetng` detects it. The first release also read two kinds of file that the library gets
//! wrong, and they must still read: UTF-16, which it does not know, and Western text with a few
//! accents, where it takes `naïve` for Latvian and `£5` for Polish.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::base::{Result, check_thread};
use crate::blob::Blob;

const CHUNK_BYTES: u64 = 256 << 10;
/// The detector is slow, so it is believed once it has called this many chunks UTF-8.
const UTF_8_CHUNKS: usize = 4;
/// With no more different bytes beyond ASCII than this, the detector is told to expect Western text.
const FEW_ACCENTS: u32 = 4;
/// The detector takes what to expect as a top-level domain.
const WESTERN: &[u8] = b"fr";

/// `head` is the start of `file`.
pub(super) fn detect(file: &Blob, head: &[u8]) -> Result<&'static Encoding> {
    if let Some(encoding) = unmarked_utf_16(head) {
        return Ok(encoding);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut accents = 0_u128;
    let mut weighed_chunks = 0;
    for start in (0..file.len()).step_by(CHUNK_BYTES as usize) {
        check_thread()?;
        let end = file.len().min(start + CHUNK_BYTES);
        let chunk = file.read(start..end)?;
        // It passes quickly over the ASCII with which a file starts.
        if !detector.feed(&chunk, end == file.len()) {
            continue;
        }
        for byte in chunk.iter().filter(|byte| !byte.is_ascii()) {
            accents |= 1 << (byte & 0x7f);
        }
        weighed_chunks += 1;
        if weighed_chunks == UTF_8_CHUNKS && detector.guess(None, Utf8Detection::Allow) == UTF_8 {
            break;
        }
    }
    let expected = (accents.count_ones() <= FEW_ACCENTS).then_some(WESTERN);
    Ok(detector.guess(expected, Utf8Detection::Allow))
}

/// In UTF-16, every other byte of Latin text is zero.
fn unmarked_utf_16(head: &[u8]) -> Option<&'static Encoding> {
    let head = &head[..head.len().min(64)];
    for (start, encoding) in [(1, UTF_16LE), (0, UTF_16BE)] {
        let zeros = head.iter().skip(start).step_by(2).filter(|byte| **byte == 0);
        if zeros.count() > head.len() / 4 {
            return Some(encoding);
        }
    }
    None
}
