//! Text as the C library reads and writes it.

use std::fmt;

/// What C sees of `bytes`.
pub fn before_zero(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// An address, shown as by `%p`.
#[derive(Clone, Copy)]
pub struct Address(pub usize);

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == 0 { out.write_str("(nil)") } else { write!(out, "{:#x}", self.0) }
    }
}
