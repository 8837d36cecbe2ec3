//! A syntax error with its source line and a caret.

use std::io::IsTerminal;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::inspect::Source;
use crate::printable::plain;

/// For standard error. `offset` is that of the token at fault.
pub fn render(source: &Source, message: &[u8], offset: Option<usize>) -> String {
    let title = Level::ERROR.primary_title(plain(message).to_string());
    let mut group = Group::with_title(title);
    if let Some(offset) = offset {
        // The end of the input is shown after the last thing in it.
        let offset = if offset == source.bytes.len() { source.bytes.trim_ascii_end().len() } else { offset };
        let (line, _) = source.position(offset);
        let range = source.line(line);
        let before = String::from_utf8_lossy(&source.bytes[range.start..offset]);
        let rest = String::from_utf8_lossy(source.bytes[offset..range.end].trim_ascii_end());
        let before = before.trim_start_matches('\u{FEFF}');
        let caret = before.len()..before.len() + rest.chars().next().map_or(0, char::len_utf8);
        let snippet = Snippet::source(format!("{before}{rest}")).line_start(line as usize);
        let path = plain(source.name()).to_string();
        group = group.element(snippet.path(path).annotation(AnnotationKind::Primary.span(caret)));
    }
    let has_colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if has_colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}
