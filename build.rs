//! Chooses how the interpreter dispatches, and compiles the C parts.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(threaded)");
    // Only at these levels does the compiler turn the handlers' calls into jumps.
    if matches!(env::var("OPT_LEVEL").as_deref(), Ok("2" | "3")) {
        println!("cargo::rustc-cfg=threaded");
    }
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        println!("cargo::rerun-if-changed=src/vm/guard.c");
        cc::Build::new().file("src/vm/guard.c").compile("perilune_guard");
    }
}
