//! A Lua 5.1 runtime for servers that run one Lua thread per request.

mod bytecode;
#[cfg(feature = "capi")]
mod capi;
mod chunk_name;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compiler;
mod hash;
mod heap;
mod inspect;
#[cfg_attr(not(jit), path = "jit/absent.rs")]
mod jit;
mod memory;
mod native_stack;
mod number;
mod pattern;
mod printable;
mod stdlib;
mod syntax;
mod vm;
