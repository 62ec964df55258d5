//! The names that `datasets` gives Arrow's types.
//!
//! A type without parameters is looked up in one table, in both directions, where the first name of
//! a type is the one that is written. The others are spelled `kind[arguments]` or
//! `kind(arguments)`.

use arrow::datatypes::{DataType, TimeUnit};

const PLAIN_TYPES: [(&str, DataType); 28] = [
    ("null", DataType::Null),
    ("bool", DataType::Boolean),
    ("int8", DataType::Int8),
    ("int16", DataType::Int16),
    ("int32", DataType::Int32),
    ("int64", DataType::Int64),
    ("uint8", DataType::UInt8),
    ("uint16", DataType::UInt16),
    ("uint32", DataType::UInt32),
    ("uint64", DataType::UInt64),
    ("float16", DataType::Float16),
    ("float32", DataType::Float32),
    ("float64", DataType::Float64),
    ("date32", DataType::Date32),
    ("date64", DataType::Date64),
    ("binary", DataType::Binary),
    ("large_binary", DataType::LargeBinary),
    ("binary_view", DataType::BinaryView),
    ("string", DataType::Utf8),
    ("large_string", DataType::LargeUtf8),
    ("string_view", DataType::Utf8View),
    // Spellings that are read but not written.
    ("float", DataType::Float32),
    ("double", DataType::Float64),
    ("bool_", DataType::Boolean),
    ("utf8", DataType::Utf8),
    ("large_utf8", DataType::LargeUtf8),
    ("date32[day]", DataType::Date32),
    ("date64[ms]", DataType::Date64),
];

/// The name of a type, or `None` for one that `datasets` lacks, such as a map.
pub(super) fn name(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::Time32(unit) => format!("time32[{}]", unit_name(unit)),
        DataType::Time64(unit) => format!("time64[{}]", unit_name(unit)),
        DataType::Duration(unit) => format!("duration[{}]", unit_name(unit)),
        DataType::Timestamp(unit, None) => format!("timestamp[{}]", unit_name(unit)),
        DataType::Timestamp(unit, Some(zone)) => {
            format!("timestamp[{}, tz={zone}]", unit_name(unit))
        }
        DataType::Decimal128(digits, scale) => format!("decimal128({digits}, {scale})"),
        DataType::Decimal256(digits, scale) => format!("decimal256({digits}, {scale})"),
        DataType::FixedSizeBinary(width) => format!("fixed_size_binary[{width}]"),
        plain => {
            let (name, _) = PLAIN_TYPES.iter().find(|(_, known)| known == plain)?;
            (*name).to_owned()
        }
    })
}

/// The name of a unit of time, which is NumPy's too.
pub(super) fn unit_name(unit: &TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    }
}

/// The type with this name, or `None` if `datasets` has no such name.
pub(super) fn parse(name: &str) -> Option<DataType> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    if let Some((_, plain)) = PLAIN_TYPES.iter().find(|(known, _)| *known == name) {
        return Some(plain.clone());
    }
    let (kind, arguments) = name.strip_suffix([']', ')'])?.split_once(['[', '('])?;
    let arguments: Vec<&str> = arguments.split(',').map(str::trim).collect();
    let units = [Second, Millisecond, Microsecond, Nanosecond];
    let unit = units.into_iter().find(|unit| unit_name(unit) == arguments[0]);
    Some(match (kind, unit, &arguments[1..]) {
        ("time32", Some(unit @ (Second | Millisecond)), []) => DataType::Time32(unit),
        ("time64", Some(unit @ (Microsecond | Nanosecond)), []) => DataType::Time64(unit),
        ("duration", Some(unit), []) => DataType::Duration(unit),
        ("timestamp", Some(unit), []) => DataType::Timestamp(unit, None),
        ("timestamp", Some(unit), [zone]) => {
            DataType::Timestamp(unit, Some(zone.strip_prefix("tz=")?.into()))
        }
        ("decimal128", _, [scale]) => {
            DataType::Decimal128(arguments[0].parse().ok()?, scale.parse().ok()?)
        }
        ("decimal256", _, [scale]) => {
            DataType::Decimal256(arguments[0].parse().ok()?, scale.parse().ok()?)
        }
        ("fixed_size_binary", _, []) => match arguments[0].parse() {
            Ok(width @ 0..) => DataType::FixedSizeBinary(width),
            _ => return None,
        },
        _ => return None,
    })
}

/// Any type in pyarrow's words, for messages.
pub(super) fn describe(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) => format!("list<{}>", describe(item.data_type())),
        DataType::LargeList(item) => format!("large_list<{}>", describe(item.data_type())),
        DataType::FixedSizeList(item, len) => {
            format!("fixed_size_list<{}>[{len}]", describe(item.data_type()))
        }
        DataType::Dictionary(_, values) => format!("dictionary<{}>", describe(values)),
        DataType::Struct(fields) => {
            let parts = fields
                .iter()
                .map(|field| format!("{}: {}", field.name(), describe(field.data_type())));
            format!("struct<{}>", parts.collect::<Vec<_>>().join(", "))
        }
        other => name(other).unwrap_or_else(|| other.to_string()),
    }
}
