//! One attempt to match at one position, by backtracking over a stack of choices.
//!
//! A step has at most one choice pending, so the stack's depth is known from the program. The loop is
//! compiled both plain, and with the memo that bounds it by steps times positions.

use std::mem::MaybeUninit;

use super::literal::has_prefix;
use super::program::{Action, SetIndex};
use super::scanner::BLOCK;
use super::search::{Matcher, STRETCH};
use super::{MatchError, Poll};
use crate::memory::{List, OutOfMemory};

/// Choices that fit on the native stack.
const INLINE_CHOICES: usize = 16;

/// A step that can end somewhere else if the rest fails.
#[derive(Clone, Copy)]
pub struct Choice {
    step: usize,
    /// The earliest place where the step may end.
    earliest: usize,
    /// Where it ends now.
    position: usize,
}

/// Why an attempt was abandoned.
#[derive(Clone, Copy)]
pub enum Stop {
    Error(MatchError),
    /// The search is to start again with a memo.
    Heavy,
}

impl From<OutOfMemory> for Stop {
    fn from(_: OutOfMemory) -> Self {
        Self::Error(MatchError::OutOfMemory)
    }
}

/// Where a step or a whole attempt ends, if it matches.
type Outcome = Result<Option<usize>, Stop>;

impl Matcher<'_> {
    #[inline(always)]
    pub(super) fn attempt(&mut self, start: usize, poll: Poll) -> Outcome {
        if self.memo.is_none() && self.program.choices <= INLINE_CHOICES {
            self.attempt_on_stack(start, poll)
        } else {
            self.attempt_on_heap(start, poll)
        }
    }

    #[inline(never)]
    fn attempt_on_stack(&mut self, start: usize, poll: Poll) -> Outcome {
        self.run::<false>(start, &mut [const { MaybeUninit::uninit() }; INLINE_CHOICES], poll)
    }

    #[cold]
    fn attempt_on_heap(&mut self, start: usize, poll: Poll) -> Outcome {
        let mut stack = std::mem::replace(&mut self.spilled, List::new(self.program.allocator));
        stack.resize(self.program.choices, MaybeUninit::uninit())?;
        let end = match self.memo {
            Some(_) => self.run::<true>(start, &mut stack, poll)?,
            None => self.run::<false>(start, &mut stack, poll)?,
        };
        self.spilled = stack;
        if let (Some(memo), Some(end)) = (&mut self.memo, end) {
            memo.forget(end);
        }
        Ok(end)
    }

    #[inline(always)]
    fn run<const MEMO: bool>(
        &mut self,
        start: usize,
        stack: &mut [MaybeUninit<Choice>],
        poll: Poll,
    ) -> Outcome {
        let (program, subject) = (self.program, self.subject);
        let steps = &program.steps[..];
        let (mut index, mut position, mut depth) = (0, start, 0);
        loop {
            // SAFETY: the last step returns, so `index` never passes it.
            let step = unsafe { steps.get_unchecked(index) };
            self.write_mark(step.mark, position);
            let mut choose = |earliest, position| {
                stack[depth].write(Choice { step: index, earliest, position });
                depth += 1;
                position
            };
            let end = match step.action {
                Action::Byte(byte) => (subject.get(position) == Some(&byte)).then_some(position + 1),
                Action::Literal(text) => has_prefix(&subject[position..], program.text(text))
                    .then_some(position + text.length as usize),
                Action::One(set) => self.is_member(set, position).then_some(position + 1),
                Action::Maybe(set) => Some(position + usize::from(self.is_member(set, position))),
                Action::Optional(_) if !self.visit::<MEMO>(index, position)? => None,
                Action::Optional(set) if self.is_member(set, position) => {
                    Some(choose(position, position + 1))
                }
                Action::Optional(_) => Some(position),
                Action::Run { minimum, set } => self
                    .repeat::<MEMO>(index, set, minimum, position, poll)?
                    .filter(|&end| !(MEMO && self.is_member(set, end))),
                Action::Greedy { minimum, set, .. } => self
                    .repeat::<MEMO>(index, set, minimum, position, poll)?
                    .map(|end| choose(position + usize::from(minimum), end)),
                Action::Lazy { skip, .. } => {
                    self.repeat::<MEMO>(index, skip, 0, position, poll)?.map(|end| choose(position, end))
                }
                Action::UntilTrailing(set) => {
                    let last = self.find_backward(position, subject.len(), set, false, poll)?;
                    Some(last.map_or(position, |last| last + 1))
                }
                Action::Balance { open, .. } if subject.get(position) != Some(&open) => None,
                Action::Balance { open, close } => self.balance([open, close], position, poll)?,
                Action::Frontier(set) => {
                    let holds = |at: usize| program.set(set).contains(subject.get(at).copied().unwrap_or(0));
                    (holds(position) && !holds(position.wrapping_sub(1))).then_some(position)
                }
                Action::BackReference { start, end } => {
                    // SAFETY: the marks belong to steps that have run.
                    let text = unsafe { &subject[self.read_mark(start)..self.read_mark(end)] };
                    self.spend(text.len() / BLOCK, position, poll)?;
                    has_prefix(&subject[position..], text).then_some(position + text.len())
                }
                Action::End => (position == subject.len()).then_some(position),
                Action::Accept => return Ok(Some(position)),
                Action::Raise(malformed) => return Err(Stop::Error(MatchError::Malformed(malformed))),
            };
            if let Some(end) = end {
                (index, position) = (index + 1, end);
                continue;
            }
            loop {
                let Some(top) = stack[..depth].last_mut() else { return Ok(None) };
                // SAFETY: `choose` wrote every entry below `depth`.
                let choice = unsafe { top.assume_init_mut() };
                if let Some(end) = self.reconsider::<MEMO>(*choice, poll)? {
                    choice.position = end;
                    (index, position) = (choice.step + 1, end);
                    break;
                }
                depth -= 1;
            }
        }
    }

    /// The next place where the step of `choice` can end.
    #[inline(always)]
    fn reconsider<const MEMO: bool>(&mut self, choice: Choice, poll: Poll) -> Outcome {
        let Choice { step, earliest, position } = choice;
        self.spend(self.program.pass_cost, position, poll)?;
        match self.program.steps[step].action {
            Action::Greedy { follow, .. } => self.find_backward(earliest, position, follow, true, poll),
            Action::Lazy { set, skip } if self.is_member(set, position) => {
                self.repeat::<MEMO>(step, skip, 0, position + 1, poll)
            }
            Action::Optional(_) if position > earliest => Ok(Some(earliest)),
            _ => Ok(None),
        }
    }

    #[inline(always)]
    fn is_member(&self, set: SetIndex, position: usize) -> bool {
        self.subject.get(position).is_some_and(|&byte| self.program.set(set).contains(byte))
    }

    #[inline(always)]
    fn visit<const MEMO: bool>(&mut self, step: usize, position: usize) -> Result<bool, OutOfMemory> {
        match &mut self.memo {
            Some(memo) if MEMO => memo.visit(step, position),
            _ => Ok(true),
        }
    }

    /// Takes `minimum` or more members, as many as there are. With a memo it stops short of a position
    /// where this step has been before, since nothing from there on matched.
    #[inline(always)]
    fn repeat<const MEMO: bool>(
        &mut self,
        step: usize,
        set: SetIndex,
        minimum: u8,
        start: usize,
        poll: Poll,
    ) -> Outcome {
        let mut position = start + usize::from(minimum);
        if !MEMO {
            return Ok(Some(self.run_end(set, start, poll)?).filter(|&end| end >= position));
        }
        if (minimum > 0 && !self.is_member(set, start)) || !self.visit::<MEMO>(step, position)? {
            return Ok(None);
        }
        while self.is_member(set, position) && self.visit::<MEMO>(step, position + 1)? {
            position += 1;
            self.spend(1, position, poll)?;
        }
        Ok(Some(position))
    }

    /// The last position in `start..end` whose byte is a member, or is not one.
    #[inline]
    fn find_backward(
        &mut self,
        start: usize,
        mut end: usize,
        set: SetIndex,
        member: bool,
        poll: Poll,
    ) -> Outcome {
        let set = self.program.set(set);
        for stretch in self.subject[start..end].rchunks(STRETCH) {
            let found = stretch.iter().rposition(|&byte| set.contains(byte) == member);
            self.spend((stretch.len() - found.unwrap_or(0)) / 4, end, poll)?;
            end -= stretch.len();
            if let Some(offset) = found {
                return Ok(Some(end + offset));
            }
        }
        Ok(None)
    }

    /// The end of the balanced text that opens at `start`.
    #[inline(never)]
    fn balance(&mut self, pair @ [open, close]: [u8; 2], start: usize, poll: Poll) -> Outcome {
        if let Some(memo) = &mut self.memo {
            let (end, read) = memo.balance(self.subject, start, pair)?;
            self.spend(read, start, poll)?;
            return Ok(end);
        }
        let (mut position, mut depth) = (start + 1, 1usize);
        while position < self.subject.len() {
            let stretch = &self.subject[position..self.subject.len().min(position + STRETCH)];
            let found = memchr::memchr2(open, close, stretch);
            let length = found.map_or(stretch.len(), |offset| offset + 1);
            position += length;
            self.spend(1 + length / BLOCK, position, poll)?;
            if let Some(offset) = found {
                depth = if stretch[offset] == close { depth - 1 } else { depth + 1 };
                if depth == 0 {
                    return Ok(Some(position));
                }
            }
        }
        Ok(None)
    }
}
