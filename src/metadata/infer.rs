//! The type of a column of text. A column becomes numbers only if nothing is lost by it.
//!
//! Arrow's CSV inference would make 7 of `007`, and knows no decimal comma.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray};
use regex::Regex;

use super::numbers::{self, Decimal, Marks, Number};
use super::options::ColumnType;
use crate::base::{Error, Result};

/// What stands for a missing value among numbers. Among words, `NA` is a word.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "-"];

pub(super) struct TextColumn<'a> {
    pub(super) name: &'a str,
    pub(super) values: &'a LargeStringArray,
    pub(super) marks: Marks,
    /// Says where a row was read, such as `line 4`.
    pub(super) place: &'a dyn Fn(usize) -> String,
}

impl TextColumn<'_> {
    /// The values as the type that the user named, or an error at the first that does not fit.
    pub(super) fn convert(&self, wanted: ColumnType) -> Result<ArrayRef> {
        let marks = if matches!(self.marks, Marks::Commas | Marks::Semicolons) {
            [Decimal::Comma, Decimal::Point]
        } else {
            [Decimal::Point, Decimal::Comma]
        };
        let numbers = || self.numbers(marks[0]).or_else(|row| self.numbers(marks[1]).or(Err(row)));
        let converted = match wanted {
            ColumnType::Bool => self.booleans(),
            ColumnType::Int => numbers().and_then(|numbers| wholes(&numbers)),
            ColumnType::Float => numbers().and_then(|numbers| reals(&numbers)),
            _ => Ok(Arc::new(self.values.clone()) as _),
        };
        converted.map_err(|row| {
            Error::invalid(format!("{}, which is not {wanted}", self.show(row)))
                .in_column(self.name)
        })
    }

    /// The narrowest type that keeps every value. `note` hears of each doubtful case.
    pub(super) fn infer(&self, note: &mut dyn FnMut(String)) -> ArrayRef {
        let text = Arc::new(self.values.clone());
        let mut note = |doubt: String| note(format!("column {:?}: {doubt}", self.name));
        if self.filled().all(|(_, value)| is_missing(value))
            || self.filled().any(|(_, value)| numbers::is_id(value))
        {
            return text;
        }
        let typed = self.booleans().ok().or_else(|| self.infer_numbers(&mut note));
        match (&typed, self.filled().find(|(_, value)| is_missing(value))) {
            (Some(_), Some((row, _))) => note(format!("{}, read as null", self.show(row))),
            (None, _) => self.text_doubt().into_iter().for_each(note),
            _ => {}
        }
        typed.unwrap_or(text)
    }

    fn infer_numbers(&self, note: &mut dyn FnMut(String)) -> Option<ArrayRef> {
        let name = self.name;
        // Words such as `nan`, and hashes such as `12e45`, do not make a column numeric.
        let is_plain =
            |value: &str| !value.contains(char::is_alphabetic) || value.contains(['.', '-', '+']);
        self.filled().find(|(_, value)| is_plain(value) && !is_missing(value))?;
        let numbers = self.settle_marks(note)?;
        let mut filled = numbers.iter().flatten();
        if filled.clone().all(|number| matches!(number, Number::Whole(_))) {
            return wholes(&numbers).ok();
        }
        if filled.all(|number| number.whole().is_some()) {
            note(whole_floats(name));
        }
        reals(&numbers).ok()
    }

    /// The numbers, if their points and commas can be told apart.
    fn settle_marks(&self, note: &mut dyn FnMut(String)) -> Option<Vec<Option<Number>>> {
        let point = self.numbers(Decimal::Point).ok();
        let marked = |mark| self.filled().find(|(_, value)| value.contains(mark));
        let Some((row, value)) = marked(',').or_else(|| marked('.')) else { return point };
        let (has_comma, shown) = (value.contains(','), self.show(row));
        match (point, self.numbers(Decimal::Comma).ok(), self.marks) {
            (point, None, _) => point,
            (point, _, Marks::Unknown | Marks::Points) if !has_comma => point,
            (_, comma, Marks::Commas) => {
                note(format!("{shown}; the file is read with the comma as its decimal mark"));
                comma
            }
            (_, comma, Marks::Semicolons) if has_comma => {
                note(format!("{shown}; its comma is read as the decimal mark"));
                comma
            }
            (Some(point), _, Marks::Points | Marks::Semicolons) => {
                note(format!("{shown}; the file is read with the point as its decimal mark"));
                Some(point)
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
        static DATE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d{4}/\d\d?/\d\d?|\d\d? [A-Z][a-z]{2} \d{4})\b";
            Regex::new(pattern).expect("the pattern is valid")
        });
        if self.filled().all(|(_, value)| DATE.is_match(value)) {
            let first = self.show(self.filled().next()?.0);
            return Some(format!(
                "{first}; dates stay text as written, and sort only as YYYY-MM-DD"
            ));
        }
        let is_number = |value: &str| {
            [Decimal::Point, Decimal::Comma]
                .iter()
                .any(|mark| numbers::parse(value, *mark).is_some())
        };
        let count = self.filled().filter(|(_, value)| is_number(value)).count();
        let odd = self.filled().find(|(_, value)| !is_number(value) && !is_missing(value));
        if let Some((row, _)) = odd.filter(|_| 2 * count >= self.filled().count()) {
            return Some(format!("{} among numbers, so the column stays text", self.show(row)));
        }
        let (row, _) = self.filled().find(|(_, value)| value.contains('\u{a0}'))?;
        Some(format!("{} has a no-break space, which is kept", (self.place)(row)))
    }

    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.values.iter().enumerate().filter_map(|(row, value)| Some((row, value?)))
    }

    fn show(&self, row: usize) -> String {
        format!("{} has {:.60?}", (self.place)(row), self.values.value(row))
    }

    /// Each value as `parse` reads it, or the first row that it cannot.
    fn each<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<Option<T>>, usize> {
        let values = self.values.iter().map(|value| value.filter(|value| !is_missing(value)));
        each(values, parse)
    }

    fn numbers(&self, decimal: Decimal) -> Result<Vec<Option<Number>>, usize> {
        self.each(|value| numbers::parse(value, decimal))
    }

    fn booleans(&self) -> Result<ArrayRef, usize> {
        let values = self.each(|value| value.to_ascii_lowercase().parse::<bool>().ok())?;
        Ok(Arc::new(BooleanArray::from(values)))
    }
}

pub(super) fn whole_floats(name: &str) -> String {
    format!(
        "whole numbers written like 12.0 are stored as floats; --column {name}=int changes that"
    )
}

fn is_missing(value: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(value))
}

fn each<T, U>(
    values: impl Iterator<Item = Option<T>>,
    convert: impl Fn(T) -> Option<U>,
) -> Result<Vec<Option<U>>, usize> {
    let convert = |(row, value): (_, Option<T>)| value.map(|v| convert(v).ok_or(row)).transpose();
    values.enumerate().map(convert).collect()
}

fn wholes(numbers: &[Option<Number>]) -> Result<ArrayRef, usize> {
    Ok(Arc::new(Int64Array::from(each(numbers.iter().copied(), Number::whole)?)))
}

fn reals(numbers: &[Option<Number>]) -> Result<ArrayRef, usize> {
    Ok(Arc::new(Float64Array::from(each(numbers.iter().copied(), Number::real)?)))
}
