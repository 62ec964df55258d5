//! Text files in whatever encoding and line ends they were saved with.
//!
//! A byte order mark names the encoding, or else the user does, or else `chardetng` detects it.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::base::{Error, Result};

/// Decoded text with `\n` for every line end.
pub(crate) struct Text {
    pub(crate) content: String,
    /// The name of its encoding, if that was detected and is not UTF-8.
    pub(crate) detected: Option<&'static str>,
    /// How each line ended in the file. It is empty if all ended with `\n`.
    pub(super) line_ends: Vec<&'static str>,
}

/// `encoding` is the user's word for files that carry no byte order mark.
pub(crate) fn decode(bytes: &[u8], encoding: Option<&str>) -> Result<Text> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Error::unsupported("this is a workbook or an archive; save it as CSV"));
    }
    if let Some(pointer) = Error::if_lfs_pointer(bytes) {
        return Err(pointer);
    }
    let mut detected = None;
    let (encoding, bytes) = match (Encoding::for_bom(bytes), encoding) {
        (Some((marked, length)), _) => (marked, &bytes[length..]),
        (None, Some(label)) => (by_label(label)?, bytes),
        (None, None) => (*detected.insert(detect(bytes)), bytes),
    };
    let content = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let content = content
        .ok_or_else(|| Error::corrupt(format!("the text is not valid {}", encoding.name())))?;
    if content.lines().next().is_some_and(|line| line.trim_end_matches('\0').contains('\0')) {
        return Err(Error::unsupported(
            "the text has zero bytes, as UTF-32 has, or UTF-16 with no byte order mark; save it as \
             UTF-8, or add --encoding utf-16le or --encoding utf-16be",
        ));
    }
    Ok(Text {
        line_ends: line_ends(&content),
        content: with_line_feeds(&content).into_owned(),
        detected: detected.filter(|encoding| *encoding != UTF_8).map(Encoding::name),
    })
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    // The detector gives this answer too, but only after it has weighed every other encoding.
    if std::str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}

/// The files whose encodings were detected, for one note on each encoding.
#[derive(Default)]
pub(crate) struct DetectedEncodings {
    /// The first file in each encoding, and how many others there are.
    files: IndexMap<&'static str, (String, usize)>,
}

impl DetectedEncodings {
    pub(crate) fn add(&mut self, encoding: &'static str, file: &str) {
        let entry = self.files.entry(encoding).and_modify(|(_, others)| *others += 1);
        entry.or_insert_with(|| (file.to_owned(), 0));
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|(encoding, (first, others))| match others {
            0 => format!("{first}: {}", detection_note(encoding)),
            _ => format!("{first} and {others} more: {}", detection_note(encoding)),
        })
    }
}

pub(super) fn detection_note(encoding: &str) -> String {
    format!(
        "the text is not UTF-8, and was detected as {encoding}; if that garbles it, name its \
         encoding with --encoding"
    )
}

fn line_ends(text: &str) -> Vec<&'static str> {
    let mut ends = Vec::new();
    if !text.contains('\r') {
        return ends;
    }
    for (offset, end) in text.match_indices(['\r', '\n']) {
        if end == "\r" {
            ends.push(if text[offset..].starts_with("\r\n") { "\r\n" } else { "\r" });
        } else if !text[..offset].ends_with('\r') {
            ends.push("\n");
        }
    }
    ends
}

/// The text with `\n` for every line end.
pub(super) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

pub(super) fn by_label(label: &str) -> Result<&'static Encoding> {
    // Python spells some names with more hyphens or other ones, as in `utf-16-le` and `latin_1`.
    let squeezed = label.to_lowercase().replace("-sig", "").replace(['-', '_'], "");
    let spellings = [label, &label.replace('_', "-"), &squeezed, &squeezed.replace("utf", "utf-")];
    let find = |spelling: &&str| Encoding::for_label_no_replacement(spelling.as_bytes());
    spellings.iter().find_map(find).ok_or_else(|| {
        Error::invalid(format!("{label:?} is not an encoding, such as windows-1251 or shift_jis"))
    })
}

/// Accents joined to their letters, so that text from macOS equals text from elsewhere.
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}

/// The text without the code fence that a copy from a chat or a README leaves around it.
pub(super) fn unfenced(text: String) -> String {
    let body = text.trim_start_matches('\n');
    let inner = body.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("```"));
    match inner.and_then(|inner| inner.split_once('\n')) {
        // The fence's line stays as an empty one, so that line numbers hold.
        Some((_language, inner)) => format!("{}\n{inner}", &text[..text.len() - body.len()]),
        None => text,
    }
}
