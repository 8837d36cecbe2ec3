//! Documents as JSON. Only the command and Rust ask for it, so it may use `Vec`.

use std::fmt::{self, Display, Formatter, Write};

use super::{Datum, Item};

impl Item<'_> {
    /// This item as one line of JSON. Text that is not UTF-8 becomes `{"bytes":[...]}`, and a
    /// number that is not finite becomes a string.
    pub fn json(self) -> impl Display {
        fmt::from_fn(move |out| {
            let close = |out: &mut Formatter, group: Item| {
                out.write_char(if group.datum() == Datum::List { ']' } else { '}' })
            };
            let (mut open, mut is_first) = (Vec::<Item>::new(), true);
            for item in self.descendants() {
                while let Some(group) = open.pop_if(|group| !group.contains(item)) {
                    close(out, group)?;
                    is_first = false;
                }
                out.write_str(if is_first { "" } else { "," })?;
                if open.last().is_some_and(|group| group.datum() == Datum::Record) {
                    write!(out, "\"{}\":", item.key())?;
                }
                start(out, item.datum())?;
                is_first = matches!(item.datum(), Datum::Record | Datum::List);
                open.extend(is_first.then_some(item));
            }
            open.into_iter().rev().try_for_each(|group| close(out, group))
        })
    }
}

fn start(out: &mut Formatter, datum: Datum) -> fmt::Result {
    match datum {
        Datum::Absent => out.write_str("null"),
        Datum::Boolean(value) => value.fmt(out),
        Datum::Number(value) if !value.is_finite() => write!(out, "\"{value}\""),
        Datum::Number(value) if value.fract() == 0.0 && value.abs() < 1e16 => value.fmt(out),
        Datum::Number(value) => write!(out, "{value:?}"),
        Datum::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => string(out, text),
            Err(_) => write!(out, "{{\"bytes\":{bytes:?}}}"),
        },
        Datum::Record => out.write_char('{'),
        Datum::List => out.write_char('['),
    }
}

fn string(out: &mut Formatter, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().fmt(out),
            _ if character.is_control() => write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.write_char(character),
        }?;
    }
    out.write_char('"')
}
