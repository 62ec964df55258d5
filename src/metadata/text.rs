//! Encodings, line ends and accents, as people's text files have them.

use std::borrow::Cow;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::base::{Error, Result};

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

/// How each line of a text ends.
pub(super) fn line_ends(text: &str) -> impl Iterator<Item = &'static str> {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'\r', b'\n', bytes).filter_map(move |offset| match bytes[offset..] {
        [b'\r', b'\n', ..] => Some("\r\n"),
        [b'\r', ..] => Some("\r"),
        _ if bytes[..offset].ends_with(b"\r") => None,
        _ => Some("\n"),
    })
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
    // Python spells some names otherwise, as in `utf-16-le`, `latin_1` and `cp932`.
    let squeezed = label.to_lowercase().replace("-sig", "").replace(['-', '_'], "");
    let standard = match squeezed.as_str() {
        "cp932" => "shift_jis".to_owned(),
        "cp936" => "gbk".to_owned(),
        "cp949" => "euc-kr".to_owned(),
        "cp950" => "big5".to_owned(),
        "macroman" => "macintosh".to_owned(),
        other => other.replace("utf", "utf-"),
    };
    let spellings = [label, &label.replace('_', "-"), &squeezed, &standard];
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
