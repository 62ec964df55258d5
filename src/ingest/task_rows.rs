//! The rows of a shard's task, when they come from the source's table.
//!
//! A task that is sent or hashed has them as an Arrow stream whose cells are all links. A task that
//! runs where it was planned reads them from the table, so that it holds no copy.

use std::collections::HashMap;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::cells::holds_files;
use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::layout::{FileTable, TableColumn};
use crate::value::{Value, to_array};

/// Links become Arrow this many at a time, since a value takes several times the room.
const LINK_BATCH: usize = 4096;

pub(super) enum GivenRows<'a> {
    Planned { table: &'a FileTable, rows: &'a [usize] },
    Received { stream: Vec<u8>, columns: HashMap<String, ArrayRef>, len: usize },
}

impl GivenRows<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Planned { rows, .. } => rows.len(),
            Self::Received { len, .. } => *len,
        }
    }

    /// A row's value in a column of the dataset. A column that the source lacks is null.
    pub(super) fn value(&self, row: usize, column: &str, feature: &FeatureType) -> Result<Value> {
        let (values, row) = match self {
            Self::Planned { table, rows } if table.features.get(column).is_some() => {
                match &table.columns[table.features.find(column)?.0] {
                    TableColumn::Values(values) => (values, rows[row]),
                    TableColumn::Files(cells) => return Ok(cells.linked(rows[row], &table.files)),
                }
            }
            Self::Received { columns, .. } if let Some(values) = columns.get(column) => {
                (values, row)
            }
            _ => return Ok(Value::Null),
        };
        if holds_files(feature) {
            Value::from_arrow(values, row)
        } else {
            Ok(Value::Arrow(values.slice(row, 1)))
        }
    }

    fn of_stream(stream: Vec<u8>) -> Result<Self> {
        let Some(batch) = StreamReader::try_new(&stream[..], None)?.next().transpose()? else {
            return Err(Error::corrupt("a task has no rows"));
        };
        let mut columns = HashMap::new();
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            columns.insert(field.name().clone(), values.clone());
        }
        Ok(Self::Received { stream, columns, len: batch.num_rows() })
    }
}

impl Serialize for GivenRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Planned { table, rows } => {
                let stream = linked_stream(table, rows).map_err(ser::Error::custom)?;
                serializer.serialize_bytes(&stream)
            }
            Self::Received { stream, .. } => serializer.serialize_bytes(stream),
        }
    }
}

impl<'de> Deserialize<'de> for GivenRows<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of_stream(serde_bytes::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// These rows of a table, with a link in each cell.
fn linked_stream(table: &FileTable, rows: &[usize]) -> Result<Vec<u8>> {
    let indices = UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
    let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
    for (column, (name, feature)) in table.columns.iter().zip(table.features.iter()) {
        let values = match column {
            TableColumn::Values(values) => take(values, &indices, None)?,
            TableColumn::Files(cells) => {
                link_array(rows, |row| cells.linked(row, &table.files), &feature.data_type())?
            }
        };
        columns.push((name, values));
    }
    let batch = RecordBatch::try_from_iter(columns)?;
    arrow_stream(&batch.schema(), Some(&batch))
}

fn link_array(
    rows: &[usize],
    links_of: impl Fn(usize) -> Value,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let mut parts = Vec::new();
    for batch in rows.chunks(LINK_BATCH) {
        let links: Vec<Value> = batch.iter().map(|row| links_of(*row)).collect();
        parts.push(to_array(&Vec::from_iter(&links), data_type)?);
    }
    Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
}

pub(super) fn arrow_stream(schema: &SchemaRef, batch: Option<&RecordBatch>) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    if let Some(batch) = batch {
        writer.write(batch)?;
    }
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feature::{Cell, Video};

    /// The stream is hashed, so even the bits that stand for no row must be those of one array.
    #[test]
    fn links_in_batches_give_the_stream_of_one_array() {
        let stream = |values: ArrayRef| {
            let batch = RecordBatch::try_from_iter([("video", values)]).unwrap();
            arrow_stream(&batch.schema(), Some(&batch)).unwrap()
        };
        let rows = Vec::from_iter(0..2 * LINK_BATCH + 5);
        let null_rules: [fn(usize) -> bool; 5] =
            [|_| false, |_| true, |row| row % 7 == 3, |row| row <= LINK_BATCH, |row| row == 1];
        for (is_null, is_list) in null_rules.into_iter().flat_map(|f| [(f, false), (f, true)]) {
            let video = FeatureType::from(Video::new());
            let data_type = if is_list { FeatureType::list(video) } else { video }.data_type();
            let links_of = |row: usize| {
                let link = Value::Cell(Cell::link(format!("{row}.mp4")));
                match (is_null(row), is_list) {
                    (true, _) => Value::Null,
                    (false, true) => Value::List(vec![link; row % 3]),
                    (false, false) => link,
                }
            };
            let links = Vec::from_iter(rows.iter().copied().map(links_of));
            let whole = to_array(&Vec::from_iter(&links), &data_type).unwrap();
            assert!(stream(link_array(&rows, links_of, &data_type).unwrap()) == stream(whole));
        }
    }
}
