//! Answers the searches that end within a few bytes, as a scanner's do, without making a matcher.

use super::literal::has_prefix;
use super::program::{Action, Program, SetIndex, Start};
use super::scanner::BLOCK;

/// The most steps that a glance runs.
const STEPS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    Absent,
    /// A match of a pattern that has no captures.
    Found {
        start: usize,
        end: usize,
    },
    /// It takes a matcher to tell.
    Unknown,
}

impl Program {
    /// `start` is at most the subject's length.
    #[inline(always)]
    pub fn glance(&self, subject: &[u8], start: usize) -> Glance {
        match self.start {
            Start::OnlySet { skip, run } if self.captures.is_empty() => {
                self.glance_at_set(subject, start, skip, run)
            }
            Start::Anchored => self.glance_at_steps(subject, start),
            _ => None,
        }
        .unwrap_or(Glance::Unknown)
    }

    #[inline(always)]
    fn short_run_end(&self, set: SetIndex, subject: &[u8], position: usize) -> Option<usize> {
        let count = self.scanner(set).count_in_block(subject, position);
        (count < BLOCK).then_some(position + count)
    }

    #[inline(always)]
    fn glance_at_set(
        &self,
        subject: &[u8],
        from: usize,
        skip: SetIndex,
        run: Option<SetIndex>,
    ) -> Option<Glance> {
        let start = self.short_run_end(skip, subject, from)?;
        if start == subject.len() {
            return Some(Glance::Absent);
        }
        let end = run.map_or(Some(start + 1), |set| self.short_run_end(set, subject, start + 1))?;
        Some(Glance::Found { start, end })
    }

    #[inline(always)]
    fn glance_at_steps(&self, subject: &[u8], start: usize) -> Option<Glance> {
        let mut position = start;
        // A match with captures has to be made again, so only the likeliest failure is worth a look.
        for step in self.steps.iter().take(if self.captures.is_empty() { STEPS } else { 1 }) {
            let is_next = |set| subject.get(position).is_some_and(|&byte| self.set(set).contains(byte));
            position = match step.action {
                Action::Byte(byte) if subject.get(position) == Some(&byte) => position + 1,
                Action::Literal(text) if text.length as usize > 4 * BLOCK => return None,
                Action::Literal(text) if has_prefix(&subject[position..], self.text(text)) => {
                    position + text.length as usize
                }
                Action::One(set) if is_next(set) => position + 1,
                Action::Maybe(set) => position + usize::from(is_next(set)),
                Action::Run { minimum: 1, set } if !is_next(set) => return Some(Glance::Absent),
                Action::Run { set, .. } if self.captures.is_empty() => {
                    self.short_run_end(set, subject, position)?
                }
                Action::End if position == subject.len() => position,
                Action::Byte(_) | Action::Literal(_) | Action::One(_) | Action::End => {
                    return Some(Glance::Absent);
                }
                Action::Accept if self.captures.is_empty() => {
                    return Some(Glance::Found { start, end: position });
                }
                _ => return None,
            };
        }
        None
    }
}
