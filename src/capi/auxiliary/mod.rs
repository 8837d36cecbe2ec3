//! `lauxlib.h`.

mod buffer;
mod checks;
mod loading;
mod modules;
mod references;
