//! `reelset cast`

use super::Outcome;

#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: Args) -> Outcome {
    Err(crate::Error::unsupported("this command is not written yet").into())
}
