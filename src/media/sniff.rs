//! Telling containers, and files that are often mistaken for them, by their first bytes.

/// Matroska and WebM files begin with it.
pub(super) const EBML_HEADER_ID: &[u8] = &[0x1A, 0x45, 0xDF, 0xA3];
const ASF_HEADER_ID: &[u8] = &[0x30, 0x26, 0xB2, 0x75];

/// Whether the file starts with a box of the MP4 and QuickTime family.
pub(crate) fn is_mp4(head: &[u8]) -> bool {
    matches!(
        head.get(4..8),
        Some(b"ftyp" | b"moov" | b"mdat" | b"free" | b"skip" | b"wide" | b"pnot")
    )
}

/// Whether the first two packets begin with the sync byte of a transport stream.
fn is_mpeg_ts(head: &[u8]) -> bool {
    const PACKET_BYTES: usize = 188;
    const SYNC_BYTE: Option<&u8> = Some(&0x47);
    // Blu-ray and camcorder files put four bytes of time before each packet.
    [0, 4].into_iter().any(|prefix| {
        head.get(prefix) == SYNC_BYTE && head.get(prefix + PACKET_BYTES + prefix) == SYNC_BYTE
    })
}

/// Whether these first bytes belong to a video container. A GIF counts as an image.
pub(crate) fn looks_like_video(head: &[u8]) -> bool {
    if is_mp4(head) {
        // Still images and music use the same boxes, under brands of their own.
        let major_brand = head.get(8..12);
        return !matches!(
            major_brand,
            Some(b"avif" | b"heic" | b"heix" | b"mif1" | b"M4A " | b"M4B ")
        );
    }
    let signatures: [&[u8]; 7] = [
        EBML_HEADER_ID,
        ASF_HEADER_ID,
        b"FLV\x01",
        b"DKIF",
        b"YUV4MPEG2",
        b"\0\0\x01",
        b"\0\0\0\x01",
    ];
    signatures.iter().any(|signature| head.starts_with(signature))
        || (head.starts_with(b"RIFF") && head.get(8..11) == Some(b"AVI"))
        // The G of a GIF is the sync byte.
        || (is_mpeg_ts(head) && !head.starts_with(b"GIF8"))
}
