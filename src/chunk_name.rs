//! How a chunk's name appears in messages and in `short_src`.

use std::ops::Deref;

use crate::c_text::before_zero;

/// The width of a name in a syntax error, counting C's terminator.
pub const SYNTAX_WIDTH: usize = 80;

/// The width of a name everywhere else: `LUA_IDSIZE`.
pub const RUNTIME_WIDTH: usize = 60;

/// A chunk name that is shorter than the width it was made for.
pub struct ShortName {
    bytes: [u8; SYNTAX_WIDTH],
    length: usize,
}

impl Deref for ShortName {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// Shows the start of `=text`, the end of `@path`, and the first line of anything else.
/// `width` is [`SYNTAX_WIDTH`] or [`RUNTIME_WIDTH`].
pub fn shorten(name: &[u8], width: usize) -> ShortName {
    let (path_room, source_room) = (width - 8, width - 17);
    let parts: [&[u8]; 3] = match before_zero(name) {
        [b'=', text @ ..] => [b"", &text[..text.len().min(width - 1)], b""],
        [b'@', path @ ..] if path.len() > path_room => [b"...", &path[path.len() - path_room..], b""],
        [b'@', path @ ..] => [b"", path, b""],
        source => {
            let shown = source.iter().take(source_room).take_while(|byte| !b"\n\r".contains(byte)).count();
            [b"[string \"", &source[..shown], if shown < source.len() { b"...\"]" } else { b"\"]" }]
        }
    };
    let mut short = ShortName { bytes: [0; SYNTAX_WIDTH], length: 0 };
    for part in parts {
        short.bytes[short.length..][..part.len()].copy_from_slice(part);
        short.length += part.len();
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(name: &str) -> String {
        String::from_utf8_lossy(&shorten(name.as_bytes(), RUNTIME_WIDTH)).into_owned()
    }

    #[test]
    fn each_kind_of_name_is_cut_in_its_own_way() {
        let run = |length| "x".repeat(length);
        assert_eq!(short("=stdin\0hidden"), "stdin");
        assert_eq!(short(&format!("={}", run(70))), run(59));
        assert_eq!(short(&format!("@{}", run(52))), run(52));
        assert_eq!(short(&format!("@a{}", run(52))), format!("...{}", run(52)));
        assert_eq!(short(""), "[string \"\"]");
        assert_eq!(short("a = 1\nb = 2"), "[string \"a = 1...\"]");
        assert_eq!(short(&run(43)), format!("[string \"{}\"]", run(43)));
        assert_eq!(short(&run(44)), format!("[string \"{}...\"]", run(43)));
    }
}
