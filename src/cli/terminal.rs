//! Printing that survives a closed pipe, and text that cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use super::{Failure, Outcome};
pub(super) use crate::base::printable;
use crate::base::{Cancel, Error};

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

/// `1 row`, `2 rows`.
pub(super) fn count<N: Display>(count: N, what: &str) -> String {
    let count = count.to_string();
    format!("{count} {what}{}", if count == "1" { "" } else { "s" })
}

/// A flag that Ctrl-C sets, so that a command can tidy up. A second Ctrl-C ends the process.
pub(super) fn cancel_on_ctrl_c() -> Cancel {
    let cancel = Cancel::new();
    let flag = cancel.clone();
    // Without the handler Ctrl-C still stops the command, only less tidily.
    let _ = ctrlc::set_handler(move || {
        if flag.is_cancelled() {
            std::process::exit(130);
        }
        flag.cancel();
    });
    cancel
}

/// Prints JSON in which no character can steer a terminal.
pub(super) fn print_json(json: impl std::fmt::Display) -> Outcome {
    let mut text = String::new();
    for c in json.to_string().chars() {
        match c == '\n' || c.is_ascii_graphic() || printable(c).chars().eq([c]) {
            true => text.push(c),
            false => text.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    print(text)
}

/// Prints rows of text in aligned columns.
pub(super) fn print_table(rows: &[Vec<String>]) -> Outcome {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(printable).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|text| text.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    rows.iter().try_for_each(|row| {
        let padded: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(text, width)| format!("{text}{}", " ".repeat(width - text.chars().count())))
            .collect();
        print(padded.join("  ").trim_end())
    })
}
