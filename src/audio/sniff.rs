//! Telling a file of sound by its name or by its first bytes.

/// The extensions of files that hold only sound.
pub(crate) const AUDIO_EXTENSIONS: &[&str] = &[
    "aac", "ac3", "aif", "aifc", "aiff", "caf", "eac3", "flac", "m4a", "m4b", "mka", "mp2", "mp3",
    "oga", "ogg", "opus", "rf64", "wav", "weba",
];

/// Whether these first bytes belong to a file that holds only sound.
///
/// Matroska, and an MP4 without a brand for sound, begin as a video does and do not count.
pub(crate) fn looks_like_audio(head: &[u8]) -> bool {
    match head {
        [b'I', b'D', b'3', 2..=4, 0, ..] => true,
        // The frames of ADTS, AC-3 and MPEG layers II and III. Layer I may be a mark of UTF-16.
        [0xFF, 0xF0 | 0xF1 | 0xF8 | 0xF9, rate, ..] => rate >> 2 & 15 < 13,
        [0x0B, 0x77, _, _, _, version, ..] => version >> 3 <= 16,
        [0xFF, kind @ 0xE0..=0xFF, rates, ..] if matches!(kind >> 1 & 3, 1 | 2) => {
            kind >> 3 & 3 != 1 && (1..15).contains(&(rates >> 4)) && rates >> 2 & 3 != 3
        }
        _ if head.starts_with(b"OggS") => {
            let first_packet = head.get(28..).unwrap_or_default();
            let codecs: [&[u8]; 3] = [b"OpusHead", b"\x01vorbis", b"\x7FFLAC"];
            codecs.iter().any(|signature| first_packet.starts_with(signature))
        }
        _ => {
            let (start, middle, form) = (head.get(..4), head.get(4..8), head.get(8..12));
            matches!(
                (start, middle, form),
                (Some(b"fLaC" | b"caff"), ..)
                    | (Some(b"RIFF" | b"RIFX" | b"RF64" | b"BW64"), _, Some(b"WAVE"))
                    | (Some(b"FORM"), _, Some(b"AIFF" | b"AIFC"))
                    | (_, Some(b"ftyp"), Some(b"M4A " | b"M4B "))
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::looks_like_audio;

    #[test]
    fn sound_is_told_from_pictures_and_text() {
        let sounds: [&[u8]; 5] =
            [b"RIFF\0\0\0\0WAVE", b"fLaC", b"ID3\x04\0", b"\xFF\xFB\x90\0", b"\0\0\0\x1CftypM4A "];
        assert!(sounds.into_iter().all(looks_like_audio));
        let others: [&[u8]; 6] = [
            b"RIFF\0\0\0\0WEBP",
            b"\xFF\xD8\xFF",
            b"\xFF\xFEa\0",
            b"ID3,a",
            b"\0\0\0 ftypisom",
            b"",
        ];
        assert!(!others.into_iter().any(looks_like_audio));
    }
}
