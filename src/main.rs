//! The `reelset` binary.

fn main() -> std::process::ExitCode {
    reelset::cli::run(std::env::args_os()).into()
}
