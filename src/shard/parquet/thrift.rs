//! Thrift's compact protocol, as far as page headers and offset indexes need it.
//!
//! A struct is a list of fields that ends with a zero byte. Each field starts with a byte that holds
//! its type and the difference between its id and the last one. Integers are zigzag varints. Reading
//! needs no schema: it walks every field, and shows the integers and booleans to a visitor. `None`
//! means that the input is damaged or cut short.

/// The types of fields and of list items.
const BOOLEAN_TRUE: u8 = 1;
const BOOLEAN_FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// Ends a struct.
const STOP: u8 = 0;
/// In place of a list's length, it says that the length follows as a varint.
const LONG_LIST: u8 = 15;
/// Page headers nest three deep today.
const MAX_DEPTH: usize = 16;

pub(super) type FieldId = i64;

/// Stands for the items of a list in the path that a visitor sees.
const LIST_ITEM: FieldId = -1;

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Zigzag doubles a number that is not negative, and none that is written here is.
fn put_zigzag(out: &mut Vec<u8>, value: u64) {
    put_varint(out, value << 1);
}

pub(super) fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub(super) fn take_zigzag(input: &mut &[u8]) -> Option<i64> {
    let zigzag = take_varint(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Writes one struct. Its fields must come in rising order, with ids at most 15 apart.
pub(super) struct StructWriter<'a> {
    out: &'a mut Vec<u8>,
    last_id: FieldId,
}

impl<'a> StructWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, last_id: 0 }
    }

    fn start_field(&mut self, id: FieldId, field_type: u8) {
        self.out.push(((id - self.last_id) as u8) << 4 | field_type);
        self.last_id = id;
    }

    fn start_list(&mut self, id: FieldId, item_type: u8, len: usize) {
        self.start_field(id, LIST);
        if len < LONG_LIST.into() {
            self.out.push((len as u8) << 4 | item_type);
        } else {
            self.out.push(LONG_LIST << 4 | item_type);
            put_varint(self.out, len as u64);
        }
    }

    pub(super) fn put_i32(&mut self, id: FieldId, value: u64) {
        self.start_field(id, I32);
        put_zigzag(self.out, value);
    }

    pub(super) fn put_i64(&mut self, id: FieldId, value: u64) {
        self.start_field(id, I64);
        put_zigzag(self.out, value);
    }

    pub(super) fn put_i64_list(&mut self, id: FieldId, values: &[i64]) {
        self.start_list(id, I64, values.len());
        for value in values {
            put_zigzag(self.out, *value as u64);
        }
    }

    /// Starts a field that is a struct, which must be finished before this one goes on.
    pub(super) fn start_struct(&mut self, id: FieldId) -> StructWriter<'_> {
        self.start_field(id, STRUCT);
        StructWriter::new(self.out)
    }

    /// Writes a list with a struct for each item, whose fields come from `put_fields`.
    pub(super) fn put_struct_list<T>(
        &mut self,
        id: FieldId,
        items: &[T],
        put_fields: impl Fn(&mut StructWriter, &T),
    ) {
        self.start_list(id, STRUCT, items.len());
        for item in items {
            let mut writer = StructWriter::new(self.out);
            put_fields(&mut writer, item);
            writer.finish();
        }
    }

    pub(super) fn finish(self) {
        self.out.push(STOP);
    }
}

/// Sees each integer and boolean of a struct, with the ids of the fields that lead to it.
type FieldVisitor<'a> = dyn FnMut(&[FieldId], i64) -> Option<()> + 'a;

/// Takes one struct off the front of `input`.
pub(super) fn visit_struct(input: &mut &[u8], visit: &mut FieldVisitor) -> Option<()> {
    take_struct(input, &mut Vec::new(), visit)
}

fn take_struct(input: &mut &[u8], path: &mut Vec<FieldId>, visit: &mut FieldVisitor) -> Option<()> {
    let mut id: FieldId = 0;
    loop {
        let field_header = *input.split_off_first()?;
        if field_header == STOP {
            return Some(());
        }
        id = match field_header >> 4 {
            0 => take_zigzag(input)?,
            id_delta => id.checked_add(id_delta.into())?,
        };
        take_value(input, id, field_header & 0x0f, path, visit)?;
    }
}

fn take_list(input: &mut &[u8], path: &mut Vec<FieldId>, visit: &mut FieldVisitor) -> Option<()> {
    let list_header = *input.split_off_first()?;
    let len = match list_header >> 4 {
        LONG_LIST => take_varint(input)?,
        len => len.into(),
    };
    let item_type = match list_header & 0x0f {
        // A boolean field is all in its type, but in a list it takes a byte.
        BOOLEAN_TRUE | BOOLEAN_FALSE => BYTE,
        other => other,
    };
    for _ in 0..len {
        take_value(input, LIST_ITEM, item_type, path, visit)?;
    }
    Some(())
}

fn take_value(
    input: &mut &[u8],
    id: FieldId,
    value_type: u8,
    path: &mut Vec<FieldId>,
    visit: &mut FieldVisitor,
) -> Option<()> {
    if path.len() >= MAX_DEPTH {
        return None;
    }
    path.push(id);
    match value_type {
        BOOLEAN_TRUE => visit(path, 1)?,
        BOOLEAN_FALSE => visit(path, 0)?,
        I16 | I32 | I64 => visit(path, take_zigzag(input)?)?,
        BYTE => *input = input.get(1..)?,
        DOUBLE => *input = input.get(8..)?,
        BINARY => {
            let len = take_varint(input)?;
            *input = input.get(len as usize..)?;
        }
        LIST | SET => take_list(input, path, visit)?,
        STRUCT => take_struct(input, path, visit)?,
        _ => return None,
    }
    path.pop();
    Some(())
}
