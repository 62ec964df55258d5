//! A text file, decoded piece by piece, so that a table of millions of rows is never held whole.
//!
//! A byte order mark names the encoding, or else the user does, or else `encoding` detects it. A
//! piece is some whole lines. A parser that finds a value cut in two has the piece extended.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::encoding::detect;
use super::text::{by_label, line_ends, unfenced, with_line_feeds};
use crate::base::{Error, Result, check_thread};
use crate::blob::Blob;

/// How much is read at a time, and so about the size of a piece.
const CHUNK_BYTES: u64 = 256 << 10;
/// A table's first piece has at least this many lines that are not blank, or else all.
pub(super) const OPENING_LINES: usize = 100;

/// Decoded text with `\n` for every line end.
pub(crate) struct Text {
    pub(crate) content: String,
    /// The name of its encoding, if that was detected and is not UTF-8.
    pub(crate) detected: Option<&'static str>,
}

/// The whole of a small file. `encoding` is as for [`TextFile::open`].
pub(crate) fn decode(bytes: &[u8], encoding: Option<&str>) -> Result<Text> {
    let file = TextFile::open(&bytes.to_vec().into(), encoding)?;
    let mut pieces = file.first_piece()?;
    pieces.extend_to_end()?;
    Ok(Text { content: pieces.text, detected: file.detected })
}

pub(super) struct TextFile {
    /// What follows the byte order mark.
    body: Blob,
    encoding: &'static Encoding,
    /// The name of the encoding, if that was detected and is not UTF-8.
    pub(super) detected: Option<&'static str>,
}

impl TextFile {
    /// `label` is the user's word for files that carry no byte order mark.
    pub(super) fn open(file: &Blob, label: Option<&str>) -> Result<Self> {
        // It is read more than once, and should be fetched only once.
        let file = if file.is_remote() { file.read_all()?.into() } else { file.clone() };
        let head = file.head(512)?;
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(Error::unsupported("this is a workbook or an archive; save it as CSV"));
        }
        if let Some(pointer) = Error::if_lfs_pointer(&head) {
            return Err(pointer);
        }
        let mut detected = None;
        let (encoding, start) = match (Encoding::for_bom(&head), label) {
            (Some(marked), _) => marked,
            (None, Some(label)) => (by_label(label)?, 0),
            (None, None) => (*detected.insert(detect(&file, &head)?), 0),
        };
        Ok(Self {
            body: file.slice(start as u64..file.len())?,
            encoding,
            detected: detected.filter(|encoding| *encoding != UTF_8).map(Encoding::name),
        })
    }

    /// The opening of a table, without a code fence around it.
    pub(super) fn table_pieces(&self) -> Result<TextPieces> {
        let mut pieces = self.first_piece()?;
        let filled_lines = |text: &str| text.lines().filter(|line| !line.trim().is_empty()).count();
        while filled_lines(&pieces.text) < OPENING_LINES && pieces.extend()? {}
        if pieces.text.trim_start_matches('\n').starts_with("```") {
            pieces.extend_to_end()?;
            pieces.text = unfenced(pieces.text);
        }
        Ok(pieces)
    }

    /// A table as one piece, without its `line_ends`.
    pub(super) fn whole_table(&self) -> Result<TextPieces> {
        let mut pieces = self.table_pieces()?;
        pieces.extend_to_end()?;
        pieces.line_ends = Vec::new();
        Ok(pieces)
    }

    /// The text as it is stored, cut anywhere between characters.
    pub(super) fn chunks(&self) -> impl Iterator<Item = Result<String>> {
        DecodedChunks::new(&self.body, self.encoding)
    }

    fn first_piece(&self) -> Result<TextPieces> {
        let mut pieces = TextPieces {
            text: String::new(),
            first_line: 1,
            line_ends: Vec::new(),
            chunks: DecodedChunks::new(&self.body, self.encoding),
            unended: String::new(),
        };
        pieces.extend()?;
        let first_line = pieces.text.lines().next().unwrap_or_default();
        if first_line.trim_end_matches('\0').contains('\0') {
            return Err(Error::unsupported(
                "the text has zero bytes, as UTF-32 has; save it as UTF-8, or if it is UTF-16 add \
                 --encoding utf-16le or --encoding utf-16be",
            ));
        }
        Ok(pieces)
    }
}

/// One piece of a file, and the way to the next.
pub(super) struct TextPieces {
    /// It has `\n` for every line end.
    pub(super) text: String,
    /// The number of its first line in the file.
    pub(super) first_line: u64,
    /// How each of its lines ended in the file.
    pub(super) line_ends: Vec<&'static str>,
    chunks: DecodedChunks,
    /// The start of the line after it.
    unended: String,
}

impl TextPieces {
    /// Goes on to the next piece, if there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.first_line += self.line_ends.len() as u64;
        self.line_ends.clear();
        self.text.clear();
        self.extend()
    }

    /// Adds lines to this piece, if there are more. It at least doubles, so that a parser may start
    /// over each time.
    pub(super) fn extend(&mut self) -> Result<bool> {
        let old_len = self.text.len();
        while self.text.len() <= 2 * old_len {
            let Some(chunk) = self.chunks.next().transpose()? else {
                self.take_lines("");
                break;
            };
            // A carriage return at the very end may be the first half of a line end.
            let end = chunk.strip_suffix('\r').unwrap_or(&chunk).rfind(['\n', '\r']);
            let (lines, rest) = chunk.split_at(end.map_or(0, |end| end + 1));
            if !lines.is_empty() {
                self.take_lines(lines);
            }
            self.unended.push_str(rest);
        }
        Ok(self.text.len() > old_len)
    }

    fn extend_to_end(&mut self) -> Result<()> {
        while self.extend()? {}
        Ok(())
    }

    fn take_lines(&mut self, ending: &str) {
        let lines = std::mem::take(&mut self.unended) + ending;
        self.line_ends.extend(line_ends(&lines));
        self.text.push_str(&with_line_feeds(&lines));
    }
}

/// A file's text, cut anywhere between characters.
struct DecodedChunks {
    file: Blob,
    offset: u64,
    decoder: Decoder,
}

impl DecodedChunks {
    fn new(file: &Blob, encoding: &'static Encoding) -> Self {
        Self { file: file.clone(), offset: 0, decoder: encoding.new_decoder_without_bom_handling() }
    }

    fn is_done(&self) -> bool {
        self.offset == self.file.len()
    }

    fn decode_next(&mut self) -> Result<String> {
        check_thread()?;
        let range = self.offset..self.file.len().min(self.offset + CHUNK_BYTES);
        self.offset = range.end;
        let (bytes, is_last) = (self.file.read(range)?, self.is_done());
        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        match self.decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last) {
            (DecoderResult::InputEmpty, _) => Ok(text),
            _ => {
                let encoding = self.decoder.encoding().name();
                Err(Error::corrupt(format!(
                    "the text is not valid {encoding}; mend it, or name its encoding with --encoding"
                )))
            }
        }
    }
}

impl Iterator for DecodedChunks {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_done() { None } else { Some(self.decode_next()) }
    }
}
