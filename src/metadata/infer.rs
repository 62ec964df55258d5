//! The type of a column of text. A column becomes numbers only if nothing is lost by it.
//!
//! Booleans are tried first, then integers and floats, under each decimal mark. A column that holds
//! an id such as `007` stays text. Every choice that the author might not have meant gets a note
//! that names a line. Arrow's CSV inference would make 7 of `007`, and knows no decimal comma.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray};
use hashbrown::HashTable;
use regex::Regex;

use super::json;
use super::numbers::{self, DecimalHint, DecimalMark, Number};
use super::options::ColumnType;
use super::seconds;
use super::table::MetadataTable;
use crate::base::{Error, Result};

/// What stands for a missing value among numbers. Among words, `NA` is a word.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "-"];

/// The index of the first row that does not fit a type.
struct BadRow(usize);

pub(super) struct TextColumn<'a> {
    pub(super) name: &'a str,
    pub(super) values: &'a LargeStringArray,
    pub(super) hint: DecimalHint,
    /// The tables whose rows, one after another, are those of `values`.
    pub(super) tables: &'a [MetadataTable],
}

impl TextColumn<'_> {
    /// The values as the type that the user named, or an error at the first that does not fit.
    pub(super) fn convert(&self, wanted: ColumnType, notes: &mut Vec<String>) -> Result<ArrayRef> {
        if wanted == ColumnType::Seconds
            && let Some(row) = self.first_row(seconds::lacks_hours_and_fraction)
        {
            let shown = self.show(row);
            notes.push(format!("column {:?}: {shown}, read as minutes and seconds", self.name));
        }
        self.try_convert(wanted).map_err(|BadRow(row)| {
            let why = format!("{}, which is not {wanted}", self.show(row));
            Error::invalid(why).in_column(self.name)
        })
    }

    fn try_convert(&self, wanted: ColumnType) -> Result<ArrayRef, BadRow> {
        match wanted {
            ColumnType::Bool => self.booleans(),
            ColumnType::Int => integers(&self.numbers_under_either_mark()?),
            ColumnType::Float => floats(&self.numbers_under_either_mark()?),
            ColumnType::Seconds => {
                let times = convert_each(self.present(), |time| seconds::parse(time, self.hint))?;
                Ok(Arc::new(Float64Array::from(times)))
            }
            ColumnType::Json => {
                let texts = convert_each(self.values.iter(), json::from_plain_text)?;
                Ok(Arc::new(LargeStringArray::from(texts)))
            }
            _ => Ok(Arc::new(self.values.clone())),
        }
    }

    /// The file's likelier mark is tried first, and is the one under which a bad row is reported.
    fn numbers_under_either_mark(&self) -> Result<Vec<Option<Number>>, BadRow> {
        let (likely, other) = match self.hint {
            DecimalHint::Commas | DecimalHint::Semicolons => {
                (DecimalMark::Comma, DecimalMark::Point)
            }
            DecimalHint::Points | DecimalHint::Unknown => (DecimalMark::Point, DecimalMark::Comma),
        };
        match self.numbers(likely) {
            Ok(numbers) => Ok(numbers),
            Err(row) => self.numbers(other).map_err(|_| row),
        }
    }

    /// The narrowest type that keeps every value. `note` hears of each doubtful case.
    pub(super) fn infer(&self, note: &mut dyn FnMut(String)) -> ArrayRef {
        let text = Arc::new(self.values.clone());
        if self.filled().all(|(_, value)| is_missing(value))
            || self.filled().any(|(_, value)| numbers::is_id(value))
        {
            return text;
        }
        let mut note = |doubt: String| note(format!("column {:?}: {doubt}", self.name));
        let typed = match self.booleans() {
            Ok(booleans) => Some(booleans),
            Err(_) => self.infer_numbers(&mut note),
        };
        let Some(typed) = typed else {
            if let Some(doubt) = self.text_doubt() {
                note(doubt);
            }
            return text;
        };
        if let Some(row) = self.first_row(is_missing) {
            note(format!("{}, read as null", self.show(row)));
        }
        typed
    }

    fn infer_numbers(&self, note: &mut dyn FnMut(String)) -> Option<ArrayRef> {
        // Words such as `nan`, and hashes such as `12e45`, do not make a column numeric.
        let is_plain =
            |value: &str| !value.contains(char::is_alphabetic) || value.contains(['.', '-', '+']);
        if !self.filled().any(|(_, value)| is_plain(value) && !is_missing(value)) {
            return None;
        }
        let numbers = self.numbers_under_inferred_mark(note)?;
        let are_integers = numbers.iter().flatten().all(|one| matches!(one, Number::Integer(_)));
        let typed = match if are_integers { integers(&numbers) } else { floats(&numbers) } {
            Ok(typed) => typed,
            Err(BadRow(row)) => {
                note(format!("{}, which a float would round, so it stays text", self.show(row)));
                return None;
            }
        };
        if !are_integers && numbers.iter().flatten().all(|number| number.as_integer().is_some()) {
            note(whole_floats_note(self.name));
        }
        if let Some(loss) = self.lost_spelling(&numbers) {
            note(format!("{loss}; --column {}=text keeps the values as written", self.name));
        }
        Some(typed)
    }

    /// The first spelling that may have a meaning which its number lacks, as that of a version or a
    /// telephone number has.
    fn lost_spelling(&self, numbers: &[Option<Number>]) -> Option<String> {
        let key_of = |row: usize| match numbers[row]? {
            number if let Some(whole) = number.as_integer() => Some((whole, 0)),
            Number::Float(float) if float.is_finite() => Some((0, float.to_bits())),
            _ => None,
        };
        // Each number's first row. Every row may have a number of its own, so no key is stored.
        let mut first_rows = HashTable::<usize>::new();
        let hasher = RandomState::new();
        let hash_of = |row: &usize| hasher.hash_one(key_of(*row));
        for (row, value) in self.filled() {
            if matches!(numbers[row], Some(Number::Integer(_))) && value.starts_with('+') {
                return Some(format!("{}, which loses its plus as a number", self.show(row)));
            }
            let Some(key) = key_of(row) else { continue };
            if let [b'0', b'0'..=b'9', ..] = value.trim_start_matches(['-', '+']).as_bytes() {
                return Some(format!("{}, which loses its first 0 as a number", self.show(row)));
            }
            let is_same = |other: &usize| key_of(*other) == Some(key);
            let first = *first_rows.entry(hash_of(&row), is_same, hash_of).or_insert(row).get();
            if self.values.value(first) != value {
                let (first, second) = (self.show(first), self.show(row));
                return Some(format!("{first} and {second}, which become the same number"));
            }
        }
        None
    }

    /// The numbers, if their points and commas can be told apart.
    fn numbers_under_inferred_mark(
        &self,
        note: &mut dyn FnMut(String),
    ) -> Option<Vec<Option<Number>>> {
        let with_point = self.numbers(DecimalMark::Point).ok();
        let comma_row = self.first_row(|value| value.contains(','));
        let Some(row) = comma_row.or_else(|| self.first_row(|value| value.contains('.'))) else {
            return with_point;
        };
        let Ok(with_comma) = self.numbers(DecimalMark::Comma) else { return with_point };

        // The comma fits, but may not be what was meant, so the rest of the file decides.
        let has_comma = comma_row.is_some();
        let shown = self.show(row);
        match self.hint {
            DecimalHint::Unknown | DecimalHint::Points if !has_comma => with_point,
            DecimalHint::Commas => {
                note(format!("{shown}; the file is read with the comma as its decimal mark"));
                Some(with_comma)
            }
            DecimalHint::Semicolons if has_comma => {
                note(format!("{shown}; its comma is read as the decimal mark"));
                Some(with_comma)
            }
            DecimalHint::Points | DecimalHint::Semicolons if with_point.is_some() => {
                note(format!("{shown}; the file is read with the point as its decimal mark"));
                with_point
            }
            _ => {
                note(format!(
                    "{shown}, whose comma may mark decimals, thousands or a list; it stays text \
                     unless you add --column {}=float",
                    self.name
                ));
                None
            }
        }
    }

    /// Why a column that stays text may not be what its author meant.
    fn text_doubt(&self) -> Option<String> {
        if self.filled().all(|(_, value)| is_date(value)) {
            let first = self.show(self.filled().next()?.0);
            return Some(format!(
                "{first}; dates stay text as written, and sort only as YYYY-MM-DD"
            ));
        }
        if self.filled().all(|(_, value)| seconds::is_clock(value)) {
            return Some(clock_note(self.name, &self.show(self.filled().next()?.0)));
        }
        let numbers = self.filled().filter(|(_, value)| is_number(value)).count();
        if 2 * numbers >= self.filled().count()
            && let Some(row) = self.first_row(|value| !is_number(value) && !is_missing(value))
        {
            return Some(format!("{} among numbers, so the column stays text", self.show(row)));
        }
        let row = self.first_row(|value| value.contains('\u{a0}'))?;
        Some(format!("{} has a no-break space, which is kept", self.row_location(row)))
    }

    /// Each row that is not null, with its value.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.values.iter().enumerate().filter_map(|(row, value)| Some((row, value?)))
    }

    fn first_row(&self, is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
        self.filled().find(|(_, value)| is_wanted(value)).map(|(row, _)| row)
    }

    /// Where a row was read, such as `line 4 of metadata.csv`.
    fn row_location(&self, mut row: usize) -> String {
        for table in self.tables {
            if row < table.len() {
                return table.row_location(row);
            }
            row -= table.len();
        }
        String::new()
    }

    fn show(&self, row: usize) -> String {
        format!("{} has {:.60?}", self.row_location(row), self.values.value(row))
    }

    /// The values, in which a word for a missing value is null too.
    fn present(&self) -> impl Iterator<Item = Option<&str>> {
        self.values.iter().map(|value| value.filter(|value| !is_missing(value)))
    }

    fn numbers(&self, mark: DecimalMark) -> Result<Vec<Option<Number>>, BadRow> {
        convert_each(self.present(), |value| numbers::parse(value, mark))
    }

    fn booleans(&self) -> Result<ArrayRef, BadRow> {
        let parse = |value: &str| value.to_ascii_lowercase().parse::<bool>().ok();
        Ok(Arc::new(BooleanArray::from(convert_each(self.present(), parse)?)))
    }
}

pub(super) fn whole_floats_note(name: &str) -> String {
    format!(
        "whole numbers written like 12.0 are stored as floats; --column {name}=int changes that"
    )
}

pub(super) fn clock_note(name: &str, example: &str) -> String {
    format!("{example}; times stay text, unless you add --column {name}=seconds")
}

fn is_missing(value: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(value))
}

fn is_number(value: &str) -> bool {
    numbers::parse(value, DecimalMark::Point).is_some()
        || numbers::parse(value, DecimalMark::Comma).is_some()
}

/// Whether a value starts with a date in another form than `YYYY-MM-DD`.
fn is_date(value: &str) -> bool {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d{4}/\d\d?/\d\d?|\d\d? [A-Z][a-z]{2} \d{4})\b";
        Regex::new(pattern).expect("the pattern is valid")
    });
    DATE.is_match(value)
}

/// Converts each value that is not null, and stops at the first for which `convert` gives `None`.
fn convert_each<T, U>(
    values: impl Iterator<Item = Option<T>>,
    convert: impl Fn(T) -> Option<U>,
) -> Result<Vec<Option<U>>, BadRow> {
    let mut converted = Vec::new();
    for (row, value) in values.enumerate() {
        converted.push(match value {
            Some(value) => Some(convert(value).ok_or(BadRow(row))?),
            None => None,
        });
    }
    Ok(converted)
}

fn integers(numbers: &[Option<Number>]) -> Result<ArrayRef, BadRow> {
    Ok(Arc::new(Int64Array::from(convert_each(numbers.iter().copied(), Number::as_integer)?)))
}

fn floats(numbers: &[Option<Number>]) -> Result<ArrayRef, BadRow> {
    Ok(Arc::new(Float64Array::from(convert_each(numbers.iter().copied(), Number::as_float)?)))
}
