//! Parsing a document while stepping over the data of its arrays.

use std::io::{BufReader, Read};

use bytes::Bytes;
use rmp::Marker;

use super::arrays::recognise;
use super::value::Value;
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::{Blob, BlobReader};
use crate::format::stored::{StoredArray, cut_short, read_exactly};

const BUFFER: u64 = 8 << 10;

type Node = Value<StoredArray>;

pub(super) fn parse(file: &Blob, limits: &Limits) -> Result<Node> {
    let input = BufReader::with_capacity(file.len().min(BUFFER) as usize, file.reader());
    let mut parser = Parser { file, input, left: file.len(), nodes: 0, limits };
    let document = parser.next(0)?;
    match parser.left {
        0 => Ok(document),
        left => Err(Error::corrupt(format!(
            "{left} surplus bytes follow the msgpack document, unless the format is unknown"
        ))),
    }
}

struct Parser<'a> {
    file: &'a Blob,
    input: BufReader<BlobReader>,
    left: u64,
    nodes: u64,
    limits: &'a Limits,
}

impl Parser<'_> {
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

    fn signed(&mut self, width: usize) -> Result<Node> {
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

    fn next(&mut self, depth: u64) -> Result<Node> {
        let marker = self.marker()?;
        self.value(marker, depth)
    }

    fn value(&mut self, marker: Marker, depth: u64) -> Result<Node> {
        use Marker as M;
        self.limits.check(Limit::NestingDepth, depth, "the document's nesting depth")?;
        self.nodes += 1;
        let memory = self.nodes * size_of::<Node>() as u64;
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
                Value::List((0..len).map(|_| self.next(depth + 1)).collect::<Result<_>>()?)
            }
            M::FixMap(_) | M::Map16 | M::Map32 => self.map(len, depth + 1)?,
            M::Reserved => return Err(Error::corrupt("the byte 0xc1 is not valid msgpack")),
            _ => match string_maker(marker) {
                Some(make) => make(self.bytes(len)?),
                None => Value::Extension(self.number(1)? as i8, self.bytes(len)?),
            },
        })
    }

    /// The entry `data` is read only once the map has turned out not to be an array.
    fn map(&mut self, len: u64, depth: u64) -> Result<Node> {
        let (mut entries, mut unread) = (Vec::new(), None);
        for _ in 0..len {
            let (key, marker) = (self.next(depth)?, self.marker()?);
            let is_data = unread.is_none() && key.as_raw() == Some(b"data");
            let value = match string_maker(marker).filter(|_| is_data) {
                Some(make) => {
                    unread = Some((entries.len(), make, self.step_over(marker)?));
                    Value::Nil
                }
                None => self.value(marker, depth)?,
            };
            entries.push((key, value));
        }
        if let Some((index, make, data)) = unread {
            if let Some(array) = recognise(&entries, &data, self.limits)? {
                return Ok(array);
            }
            entries[index].1 = make(data.read_all()?);
        }
        Ok(Value::Map(entries))
    }

    fn step_over(&mut self, marker: Marker) -> Result<Blob> {
        let len = self.len(marker)?;
        let start = self.file.len() - self.left;
        self.consume(len)?;
        // Small data is already in the buffer, and would cost a read of its own later.
        let at_hand = self.input.buffer().get(..len as usize).map(<[u8]>::to_vec);
        self.input.seek_relative(len as i64)?;
        at_hand.map_or_else(|| self.file.slice(start..start + len), |bytes| Ok(bytes.into()))
    }
}

fn string_maker(marker: Marker) -> Option<fn(Bytes) -> Node> {
    match marker {
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => Some(Value::from_raw),
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => Some(Value::Bytes),
        _ => None,
    }
}
