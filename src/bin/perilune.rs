//! The `perilune` command.

fn main() -> std::process::ExitCode {
    perilune::cli::main()
}
