//! The command line: each command parses its arguments, calls the library and prints.
//!
//! A command is one file, with its `Args` for clap and a `run` function. The doc comments on the
//! arguments are the help text. Arguments that several commands share are in [`options`]. All
//! output goes through [`terminal`], results to stdout and remarks to stderr, and [`progress`]
//! draws the bars. A command that fails returns a [`Failure`], which [`run`] turns into a message
//! and an exit status: 1 for an error, 2 for a mistake in the arguments, and 130 after Ctrl-C or
//! SIGTERM, which [`signals`] handles.

mod add_columns;
#[cfg(feature = "video")]
mod bench;
mod build;
#[cfg(feature = "remote")]
mod cache;
mod cast;
mod convert;
mod export;
#[cfg(feature = "video")]
mod frames;
mod head;
mod info;
mod options;
#[cfg(feature = "video")]
mod preview;
mod progress;
#[cfg(feature = "remote")]
mod push;
#[cfg(feature = "video")]
mod recipe;
mod signals;
mod sound_info;
#[cfg(feature = "video")]
mod step_frames;
mod step_info;
mod table_options;
mod terminal;
mod verify;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

#[cfg(feature = "remote")]
pub use self::push::push_with_bar;
use crate::base::{Error, ErrorKind, Limits, catch_bug, print_logs};

/// Videos, sound, arrays and model parameters as columns of Parquet datasets.
#[derive(Debug, Parser)]
#[command(name = "reelset", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Say why a video is scanned, why a request is repeated, and which files are taken for what
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Make a dataset from videos or sound, and their metadata
    Build(build::Args),
    /// Describe a dataset, or a file of video, sound or arrays
    Info(info::Args),
    /// Print the first rows of a dataset
    Head(head::Args),
    /// Write frames of a video as an array, a contact sheet or a clip
    #[cfg(feature = "video")]
    Frames(frames::Args),
    /// Copy a dataset, giving columns a feature type
    Cast(cast::Args),
    /// Add a table's columns to a dataset, without rewriting its videos
    AddColumns(add_columns::Args),
    /// Convert arrays and parameters between file formats
    Convert(convert::Args),
    /// Write a dataset's cells back as files, with their metadata
    Export(export::Args),
    /// Decode every cell and list the bad rows
    Verify(verify::Args),
    /// Publish a dataset on the Hugging Face Hub
    #[cfg(feature = "remote")]
    Push(push::Args),
    /// Draw a dataset as a contact sheet or a web page
    #[cfg(feature = "video")]
    Preview(preview::Args),
    /// Measure how many clips a second a dataset gives
    #[cfg(feature = "video")]
    Bench(bench::Args),
    /// Show or clear the cache of remote data
    #[cfg(feature = "remote")]
    Cache(cache::Args),
    /// Print a completion script for a shell
    #[command(override_usage = "reelset completions <SHELL>")]
    #[command(after_help = "Example:\n  reelset completions bash > reelset.bash")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Why a command did not finish.
#[derive(Debug)]
enum Failure {
    Error(Error),
    /// The arguments contradict each other in a way that the parser cannot see.
    Usage(String),
    /// Whoever read the output has stopped.
    ClosedPipe,
}

impl Failure {
    /// An error of the library for which the arguments are to blame.
    fn usage(error: Error) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Outcome<T = ()> = Result<T, Failure>;

/// Runs a command line and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(help_or_mistake) => {
            let _ = help_or_mistake.print();
            return help_or_mistake.exit_code() as u8;
        }
    };
    signals::watch();
    let outcome = match catch_bug(|| Ok(dispatch(cli))) {
        Ok(outcome) => outcome,
        Err(bug) => Err(Failure::Error(bug)),
    };
    match outcome {
        Ok(()) | Err(Failure::ClosedPipe) => 0,
        Err(Failure::Error(error)) => {
            terminal::message(format_args!("error: {}", terminal::printable(&error)));
            if error.kind() == ErrorKind::Cancelled { signals::INTERRUPTED } else { 1 }
        }
        Err(Failure::Usage(why)) => {
            terminal::message(format_args!("error: {}", terminal::printable(why)));
            2
        }
    }
}

fn dispatch(cli: Cli) -> Outcome {
    Limits::check_variables().map_err(Failure::usage)?;
    print_logs(cli.verbose).map_err(Failure::usage)?;
    match cli.command {
        Command::Build(args) => build::run(args),
        Command::Info(args) => info::run(args),
        Command::Head(args) => head::run(args),
        #[cfg(feature = "video")]
        Command::Frames(args) => frames::run(args),
        Command::Cast(args) => cast::run(args),
        Command::AddColumns(args) => add_columns::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Export(args) => export::run(args),
        Command::Verify(args) => verify::run(args),
        #[cfg(feature = "remote")]
        Command::Push(args) => push::run(args),
        #[cfg(feature = "video")]
        Command::Preview(args) => preview::run(args),
        #[cfg(feature = "video")]
        Command::Bench(args) => bench::run(args),
        #[cfg(feature = "remote")]
        Command::Cache(args) => cache::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reelset", &mut script);
            terminal::print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}
