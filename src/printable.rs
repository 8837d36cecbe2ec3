//! A user's bytes as text that is safe on a terminal and in XML.

use std::fmt::{self, Display, Formatter, Write};

/// Keeps printable UTF-8, and writes all other bytes as Lua's escapes.
pub fn plain(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| write(out, bytes, ""))
}

/// A Lua string literal for `bytes`.
pub fn quoted(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        out.write_char('"')?;
        write(out, bytes, "\"\\")?;
        out.write_char('"')
    })
}

fn write(out: &mut Formatter, bytes: &[u8], special: &str) -> fmt::Result {
    let escape =
        |out: &mut Formatter, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(out, "\\{byte:03}"));
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\r' | '\t' => character.escape_default().fmt(out),
                '\0'..' ' | '\x7F'..'\u{A0}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {
                    escape(out, character.encode_utf8(&mut [0; 4]).as_bytes())
                }
                _ if special.contains(character) => write!(out, "\\{character}"),
                _ => out.write_char(character),
            }?;
        }
        escape(out, chunk.invalid())?;
    }
    Ok(())
}
