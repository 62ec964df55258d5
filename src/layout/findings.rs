//! What the user should hear about a source, and how a message lists many names.

use std::borrow::Borrow;

use crate::base::Error;

/// How many names of a list a message shows.
pub(super) const NAMES_SHOWN: usize = 3;

/// What reading a source brought to light.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Guesses that were made, and files that were passed over.
    pub(crate) notes: Vec<String>,
    /// One for each row or archive that was left out.
    pub(crate) faults: Vec<Error>,
}

impl Findings {
    /// Adds the note `what`, followed by some of the names, unless there are none.
    pub(crate) fn note_files(&mut self, what: &str, names: &[impl Borrow<str>]) {
        if !names.is_empty() {
            self.notes.push(format!("{what} {}", some_of(names)));
        }
    }
}

/// Lists names as `a, b, c and 4 more`.
pub(crate) fn some_of(names: &[impl Borrow<str>]) -> String {
    let (first, rest) = names.split_at(names.len().min(NAMES_SHOWN));
    and_more(first, rest.len())
}

/// Lists the `first` names, and says how many `more` there are.
pub(super) fn and_more(first: &[impl Borrow<str>], more: usize) -> String {
    let first = first.join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
