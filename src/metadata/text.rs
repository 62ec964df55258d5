//! Text files in whatever encoding and line ends they were saved with.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::base::{Error, Result};

/// Decoded text with `\n` for every line end.
pub(crate) struct Text {
    pub(crate) content: String,
    /// Says so if the encoding was a guess.
    pub(crate) doubt: Option<String>,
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
    if bytes.starts_with(b"\xff\xfe\0\0") || bytes.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::unsupported("the text is UTF-32; save it as UTF-8"));
    }
    let (encoding, bytes, doubt) = match (Encoding::for_bom(bytes), encoding) {
        (Some((marked, length)), _) => (marked, &bytes[length..], None),
        (None, Some(label)) => (by_label(label)?, bytes, None),
        (None, None) => guess(bytes).map(|(guessed, doubt)| (guessed, bytes, doubt))?,
    };
    let content = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let content = content
        .ok_or_else(|| Error::corrupt(format!("the text is not valid {}", encoding.name())))?;
    let line_ends = line_ends(&content);
    Ok(Text { content: with_line_feeds(&content).into_owned(), doubt, line_ends })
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

pub(crate) fn by_label(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::invalid(format!("{label:?} is not an encoding, such as windows-1251 or shift_jis"))
    })
}

fn guess(bytes: &[u8]) -> Result<(&'static Encoding, Option<String>)> {
    let head = &bytes[..bytes.len().min(64)];
    let zeros = |start| head.iter().skip(start).step_by(2).filter(|byte| **byte == 0).count();
    for (start, encoding) in [(1, UTF_16LE), (0, UTF_16BE)] {
        if zeros(start) > head.len() / 4 {
            return Ok((encoding, None));
        }
    }
    let Err(fault) = std::str::from_utf8(bytes) else { return Ok((UTF_8, None)) };
    let line = 1 + bytes[..fault.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
    // Western text has an accent here and there. Other scripts fill whole words with high bytes.
    if bytes.windows(3).any(|run| run.iter().all(|byte| !byte.is_ascii())) {
        return Err(Error::invalid(format!(
            "line {line} is not UTF-8; save the file as UTF-8, or name its encoding with --encoding"
        )));
    }
    let doubt = format!("line {line} is not UTF-8; read as windows-1252, which --encoding changes");
    Ok((WINDOWS_1252, Some(doubt)))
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
