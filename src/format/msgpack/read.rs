//! Parsing a document while stepping over the data of its arrays.
//!
//! The parser descends through the file with a small buffer. At a map's entry `data` it notes the
//! byte range and seeks past it. Once the whole map is known, it becomes an array over that range,
//! or else the bytes are read after all. So opening a document costs little however large it is.

use std::io::{BufReader, Read};

use bytes::Bytes;
use rmp::Marker;

use super::Document;
use super::arrays::recognise;
use super::value::Value;
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::{Blob, BlobReader};
use crate::format::stored::{cut_short, read_exactly};

const BUFFER_LEN: u64 = 8 << 10;
/// The memory that a value takes once its array is read.
const NODE_BYTES: u64 = size_of::<Value>() as u64;

pub(super) fn parse(file: &Blob, limits: &Limits) -> Result<Document> {
    let input = BufReader::with_capacity(file.len().min(BUFFER_LEN) as usize, file.reader());
    let mut parser = DocumentParser { file, input, left: file.len(), nodes: 0, limits };
    let document = parser.next_value(0)?;
    match parser.left {
        0 => Ok(document),
        left => Err(Error::corrupt(format!(
            "{left} surplus bytes follow the msgpack document, unless the format is unknown"
        ))),
    }
}

struct DocumentParser<'a> {
    file: &'a Blob,
    input: BufReader<BlobReader>,
    /// The bytes of the file that have not been parsed.
    left: u64,
    /// The values so far. Each takes far more memory than the one byte that it may be stored in.
    nodes: u64,
    limits: &'a Limits,
}

/// The two families of formats that hold a run of bytes.
#[derive(Clone, Copy)]
enum StringFamily {
    Str,
    Bin,
}

impl StringFamily {
    fn of(marker: Marker) -> Option<Self> {
        match marker {
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => Some(Self::Str),
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => Some(Self::Bin),
            _ => None,
        }
    }

    fn value(self, bytes: Bytes) -> Document {
        match self {
            Self::Str => Value::from_raw(bytes),
            Self::Bin => Value::Bytes(bytes),
        }
    }
}

/// A map's entry `data` that was stepped over.
struct SkippedData {
    /// Its index among the map's entries.
    index: usize,
    family: StringFamily,
    bytes: Blob,
}

impl DocumentParser<'_> {
    /// Counts `len` bytes as parsed, if the file has them.
    fn consume(&mut self, len: u64) -> Result<()> {
        let left = self.left.checked_sub(len);
        self.left = left.ok_or_else(|| cut_short("a msgpack value", len, self.left))?;
        Ok(())
    }

    /// A big-endian number of `width` bytes.
    fn number(&mut self, width: usize) -> Result<u64> {
        self.consume(width as u64)?;
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[8 - width..])?;
        Ok(u64::from_be_bytes(bytes))
    }

    /// A two's complement number of `width` bytes.
    fn signed(&mut self, width: usize) -> Result<Document> {
        let unused = 64 - 8 * width;
        Ok(Value::Int((self.number(width)? << unused).cast_signed() >> unused))
    }

    fn bytes(&mut self, len: u64) -> Result<Bytes> {
        self.limits.check(Limit::InflatedBytes, len.min(self.left), "a string's size")?;
        read_exactly(&mut self.input, len, &mut self.left, "a msgpack value").map(Bytes::from)
    }

    fn marker(&mut self) -> Result<Marker> {
        Ok(Marker::from_u8(self.number(1)? as u8))
    }

    /// The length or count that follows a marker, for those that have one.
    fn len(&mut self, marker: Marker) -> Result<u64> {
        use Marker as M;
        match marker {
            M::FixStr(len) | M::FixArray(len) | M::FixMap(len) => Ok(len.into()),
            M::Str8 | M::Bin8 | M::Ext8 => self.number(1),
            M::Str16 | M::Bin16 | M::Ext16 | M::Array16 | M::Map16 => self.number(2),
            M::Str32 | M::Bin32 | M::Ext32 | M::Array32 | M::Map32 => self.number(4),
            M::FixExt1 => Ok(1),
            M::FixExt2 => Ok(2),
            M::FixExt4 => Ok(4),
            M::FixExt8 => Ok(8),
            M::FixExt16 => Ok(16),
            _ => Ok(0),
        }
    }

    fn next_value(&mut self, depth: u64) -> Result<Document> {
        let marker = self.marker()?;
        self.value(marker, depth)
    }

    /// The rest of a value whose marker has been read.
    fn value(&mut self, marker: Marker, depth: u64) -> Result<Document> {
        use Marker as M;
        self.limits.check(Limit::NestingDepth, depth, "the document's nesting depth")?;
        self.nodes += 1;
        let memory = self.nodes * NODE_BYTES;
        self.limits.check(Limit::InflatedBytes, memory, "the document's size in memory")?;
        let len = self.len(marker)?;
        Ok(match marker {
            M::Null => Value::Nil,
            M::True | M::False => Value::Bool(marker == M::True),
            M::FixPos(value) => Value::Int(value.into()),
            M::FixNeg(value) => Value::Int(value.into()),
            M::U8 => Value::from_unsigned(self.number(1)?),
            M::U16 => Value::from_unsigned(self.number(2)?),
            M::U32 => Value::from_unsigned(self.number(4)?),
            M::U64 => Value::from_unsigned(self.number(8)?),
            M::I8 => self.signed(1)?,
            M::I16 => self.signed(2)?,
            M::I32 => self.signed(4)?,
            M::I64 => self.signed(8)?,
            M::F32 => Value::F32(f32::from_bits(self.number(4)? as u32)),
            M::F64 => Value::F64(f64::from_bits(self.number(8)?)),
            M::FixArray(_) | M::Array16 | M::Array32 => {
                Value::List((0..len).map(|_| self.next_value(depth + 1)).collect::<Result<_>>()?)
            }
            M::FixMap(_) | M::Map16 | M::Map32 => self.map(len, depth + 1)?,
            M::Reserved => return Err(Error::corrupt("the byte 0xc1 is not valid msgpack")),
            _ => match StringFamily::of(marker) {
                Some(family) => family.value(self.bytes(len)?),
                // Only the ext family is left: a type, and then the data.
                None => Value::Extension(self.number(1)? as i8, self.bytes(len)?),
            },
        })
    }

    /// The entry `data` is read only once the map has turned out not to be an array.
    fn map(&mut self, len: u64, depth: u64) -> Result<Document> {
        let mut entries = Vec::new();
        let mut skipped = None;
        for _ in 0..len {
            let key = self.next_value(depth)?;
            let marker = self.marker()?;
            if skipped.is_none()
                && key.as_raw() == Some(b"data")
                && let Some(family) = StringFamily::of(marker)
            {
                let bytes = self.step_over(marker)?;
                skipped = Some(SkippedData { index: entries.len(), family, bytes });
                entries.push((key, Value::Nil));
            } else {
                entries.push((key, self.value(marker, depth)?));
            }
        }
        if let Some(data) = skipped {
            if let Some(array) = recognise(&entries, &data.bytes, self.limits)? {
                return Ok(array);
            }
            entries[data.index].1 = data.family.value(data.bytes.read_all()?);
        }
        Ok(Value::Map(entries))
    }

    /// Moves past the string that `marker` starts, and returns its bytes unread.
    fn step_over(&mut self, marker: Marker) -> Result<Blob> {
        let len = self.len(marker)?;
        let start = self.file.len() - self.left;
        self.consume(len)?;
        // Small data is already in the buffer, and would cost a read of its own later.
        let data = match self.input.buffer().get(..len as usize) {
            Some(buffered) => buffered.to_vec().into(),
            None => self.file.slice(start..start + len)?,
        };
        self.input.seek_relative(len as i64)?;
        Ok(data)
    }
}
