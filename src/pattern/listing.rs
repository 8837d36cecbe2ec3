//! A program as text for people.

use std::fmt::{self, Display, Formatter};

use super::program::{Action, CaptureSource, Mark, Program, Start};
use super::set::ByteSet;

impl Display for ByteSet {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if *self == Self::ALL {
            return out.write_str("any");
        }
        let member = |out: &mut Formatter, byte: u8| match byte {
            b'-' | b']' | b'^' => write!(out, "\\{}", char::from(byte)),
            _ => byte.escape_ascii().fmt(out),
        };
        let (opening, listed) = if self.count() > 128 { ("[^", !*self) } else { ("[", *self) };
        out.write_str(opening)?;
        for (first, last) in listed.ranges() {
            member(out, first)?;
            if last > first {
                out.write_str("-")?;
                member(out, last)?;
            }
        }
        out.write_str("]")
    }
}

impl Display for Program {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("search: ")?;
        match self.start {
            Start::Anchored => out.write_str("only at the start"),
            Start::Anywhere => out.write_str("at every position"),
            Start::Prefix(text) => write!(out, "for the prefix \"{}\"", self.text(text).escape_ascii()),
            Start::After { skip, at_end: true } => write!(out, "for {} or the end", !*self.set(skip)),
            Start::After { skip, .. } | Start::OnlySet { skip, .. } => {
                write!(out, "for {}", !*self.set(skip))
            }
        }?;
        for (index, step) in self.steps.iter().enumerate() {
            write!(out, "\n{index:4}  ")?;
            self.list_action(out, step.action)?;
            self.list_captures(out, step.mark)?;
        }
        writeln!(out)
    }
}

impl Program {
    fn list_action(&self, out: &mut Formatter, action: Action) -> fmt::Result {
        match action {
            Action::Byte(byte) => write!(out, "literal   \"{}\"", byte.escape_ascii()),
            Action::Literal(text) => write!(out, "literal   \"{}\"", self.text(text).escape_ascii()),
            Action::One(set) => write!(out, "one       {}", self.set(set)),
            Action::Maybe(set) => write!(out, "optional  {}, never given back", self.set(set)),
            Action::Optional(set) => write!(out, "optional  {}", self.set(set)),
            Action::Run { minimum, set } => {
                write!(out, "repeat    {}, {minimum} or more, never given back", self.set(set))
            }
            Action::Greedy { minimum, set, follow } => {
                write!(out, "repeat    {}, {minimum} or more, back to {}", self.set(set), self.set(follow))
            }
            Action::Lazy { set, skip } => {
                write!(out, "lazy      {}, skipping {}", self.set(set), self.set(skip))
            }
            Action::UntilTrailing(set) => write!(out, "until     trailing {}", self.set(set)),
            Action::Balance { open, close } => write!(out, "balance   \"{}\"", [open, close].escape_ascii()),
            Action::Frontier(set) => write!(out, "frontier  {}", self.set(set)),
            Action::BackReference { start, end } => {
                let before =
                    self.captures.iter().take_while(|&&source| source != CaptureSource::Text { start, end });
                write!(out, "same as   capture {}", before.count() + 1)
            }
            Action::End => out.write_str("end"),
            Action::Accept => out.write_str("accept"),
            Action::Raise(malformed) => write!(out, "error     {}", malformed.message()),
        }
    }

    /// Names the captures that start or end just before the step with `mark`.
    fn list_captures(&self, out: &mut Formatter, mark: Mark) -> fmt::Result {
        for (number, &source) in (1..).zip(self.captures.iter()) {
            let event = match source {
                CaptureSource::Text { start, end } if start == mark && end == mark => "is empty",
                CaptureSource::Text { start, .. } if start == mark => "starts",
                CaptureSource::Unfinished(start) if start == mark => "starts, and is unfinished: an error",
                CaptureSource::Text { end, .. } if end == mark => "has ended",
                CaptureSource::Position(at) if at == mark => "is this position",
                _ => continue,
            };
            write!(out, "  ; capture {number} {event}")?;
        }
        Ok(())
    }
}
