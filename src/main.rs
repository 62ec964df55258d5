//! The `reelset` binary.

fn main() -> std::process::ExitCode {
    reelset::internal::run_command(std::env::args_os()).into()
}
