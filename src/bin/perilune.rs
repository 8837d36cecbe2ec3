//! The `perilune` command. It starts as a C program does, so `SIGPIPE` keeps its meaning for
//! scripts and for the commands that they run.

#![no_main]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    perilune::cli::main()
}
