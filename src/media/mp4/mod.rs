//! The boxes of MP4 and QuickTime files: as much as finding each packet takes.
//!
//! `movie` finds the `moov` box in a file, and `boxes` walks the boxes inside it. `tables` expands a
//! track's sample tables to a packet table, with the times that `edit_list` shifts and hides.
//! FFmpeg's own index would not do: it has no composition times, so it cannot put packets in display
//! order without reading them. `faststart` is for writing, and moves `moov` to the front.
//! `edits` does so too, and gives each track of a cut its edit list. `clean_aperture` reads and
//! writes a track's crop. `fragments` finds the part of a fragmented file that holds a time.
//!
//! Section numbers are those of ISO/IEC 14496-12, which calls a packet a sample.

mod boxes;
mod clean_aperture;
mod edit_list;
mod edits;
mod faststart;
mod fragments;
mod movie;
mod sound;
mod tables;
#[cfg(test)]
mod tests;

pub(crate) use edits::{TrackEdit, common_timescale, with_edits};
pub(crate) use faststart::move_index_first;
pub(crate) use fragments::{FragmentIndex, Fragments};
pub(crate) use movie::Movie;
pub(crate) use sound::{SoundBlock, SoundEdit, SoundTables};
pub(crate) use tables::SampleTables;
