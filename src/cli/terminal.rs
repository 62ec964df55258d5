//! Printing.
//!
//! `println!` panics on a closed pipe, so commands print through these functions, which end them
//! quietly. A dataset's text may hold escape sequences. Tables and JSON are made safe here, and any
//! other line that shows such text must pass it through [`printable`].

use std::fmt::Display;
use std::io::{self, Write};

pub(super) use super::signals::cancel_on_ctrl_c;
pub(super) use crate::base::printable;

use super::{Failure, Outcome};
use crate::base::Error;

/// The spaces between two columns of a table.
const COLUMN_GAP: usize = 2;

/// Writes a line of results to stdout.
pub(super) fn print(line: impl Display) -> Outcome {
    writeln!(io::stdout(), "{line}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Error::from(error).in_file("standard output").into(),
    })
}

/// Writes a line for people to stderr.
pub(super) fn message(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A count with its noun, such as `1 row` or `2 rows`.
pub(super) fn count<N: Display>(count: N, what: &str) -> String {
    let count = count.to_string();
    format!("{count} {what}{}", if count == "1" { "" } else { "s" })
}

/// Prints JSON in which no character can steer a terminal.
pub(super) fn print_json(json: impl Display) -> Outcome {
    let mut text = String::new();
    for c in json.to_string().chars() {
        let is_safe = c == '\n' || c.is_ascii_graphic() || printable(c).chars().eq([c]);
        if is_safe {
            text.push(c);
        } else {
            text += &format!("\\u{:04x}", u32::from(c));
        }
    }
    print(text)
}

/// Prints rows of text in aligned columns.
pub(super) fn print_table(rows: &[Vec<String>]) -> Outcome {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(printable).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        for (text, width) in row.iter().zip(&mut widths) {
            *width = text.chars().count().max(*width);
        }
    }
    for row in &rows {
        let mut line = String::new();
        for (text, width) in row.iter().zip(&widths) {
            line += text;
            line += &" ".repeat(width - text.chars().count() + COLUMN_GAP);
        }
        print(line.trim_end())?;
    }
    Ok(())
}
