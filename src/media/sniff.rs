//! Telling videos, and files that are often mistaken for them, by their first bytes.

const TS_PACKET: usize = 188;
const ASF: &[u8] = &[0x30, 0x26, 0xB2, 0x75];
pub(super) const MATROSKA: &[u8] = &[0x1A, 0x45, 0xDF, 0xA3];

/// Whether the file starts with a box of the MP4 and QuickTime family.
pub(super) fn is_mp4(head: &[u8]) -> bool {
    let first_boxes: [&[u8]; 7] = [b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide", b"pnot"];
    head.get(4..8).is_some_and(|kind| first_boxes.contains(&kind))
}

fn is_mpeg_ts(head: &[u8]) -> bool {
    // Blu-ray and camcorder files put four bytes of time before each packet.
    [0, 4]
        .into_iter()
        .any(|lead| (0..2).all(|n| head.get(lead + n * (TS_PACKET + lead)) == Some(&0x47)))
}

/// Whether these first bytes belong to a video container. A GIF counts as an image.
pub(crate) fn looks_like_video(head: &[u8]) -> bool {
    let not_video: [&[u8]; 6] = [b"avif", b"heic", b"heix", b"mif1", b"M4A ", b"M4B "];
    let magics: [&[u8]; 7] =
        [MATROSKA, ASF, b"FLV\x01", b"DKIF", b"YUV4MPEG2", b"\0\0\x01", b"\0\0\0\x01"];
    if is_mp4(head) {
        return !head.get(8..12).is_some_and(|brand| not_video.contains(&brand));
    }
    magics.iter().any(|magic| head.starts_with(magic))
        || (head.starts_with(b"RIFF") && head.get(8..11) == Some(b"AVI"))
        || (is_mpeg_ts(head) && !head.starts_with(b"GIF8"))
}
