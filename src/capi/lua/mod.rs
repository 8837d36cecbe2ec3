//! `lua.h`.

pub mod calls;
mod debug;
pub mod push;
pub mod read;
pub mod stack;
pub mod states;
pub mod tables;
