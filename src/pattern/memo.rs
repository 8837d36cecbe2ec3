//! What a matcher remembers once it has backtracked heavily.
//!
//! A step that is visited twice at one position failed the first time, unless that visit led to a
//! match. Searches only move forward, so of a match's visits only those at its very end can recur, and
//! only those are forgotten. The tables grow with the part of the subject that has been reached.

use super::program::Program;
use crate::memory::{Allocator, List, OutOfMemory};

pub struct Memo {
    /// No search starts before this position.
    base: usize,
    first_step: usize,
    step_count: usize,
    /// A bit for each step, for each position.
    visited: List<u64>,
    balances: List<Balances>,
    allocator: Allocator,
}

/// For one `%b` pair, where the text that opens at each position ends.
struct Balances {
    pair: [u8; 2],
    ends: List<usize>,
}

const UNKNOWN: usize = 0;
const NEVER: usize = usize::MAX;

impl Memo {
    pub fn new(program: &Program, base: usize) -> Self {
        Self {
            base,
            first_step: program.first_independent,
            step_count: program.steps.len() - program.first_independent,
            visited: List::new(program.allocator),
            balances: List::new(program.allocator),
            allocator: program.allocator,
        }
    }

    /// Records a visit, and tells whether it can have a new outcome.
    #[inline]
    pub fn visit(&mut self, step: usize, position: usize) -> Result<bool, OutOfMemory> {
        let Some(row) = step.checked_sub(self.first_step) else { return Ok(true) };
        let bit = self.first_bit(position).saturating_add(row);
        let word = entry(&mut self.visited, bit / 64)?;
        let before = *word;
        *word |= 1 << (bit % 64);
        Ok(*word != before)
    }

    pub fn forget(&mut self, position: usize) {
        for bit in (self.first_bit(position)..self.visited.len() * 64).take(self.step_count) {
            self.visited[bit / 64] &= !(1 << (bit % 64));
        }
    }

    #[inline]
    fn first_bit(&self, position: usize) -> usize {
        (position - self.base).saturating_mul(self.step_count)
    }

    /// The end of the balanced text that opens at `start`, and how many bytes were read to find it.
    /// Nested texts are recorded too, so that no byte is read twice.
    pub fn balance(
        &mut self,
        subject: &[u8],
        start: usize,
        pair @ [open, close]: [u8; 2],
    ) -> Result<(Option<usize>, usize), OutOfMemory> {
        let index = self.balances.iter().position(|known| known.pair == pair).unwrap_or(self.balances.len());
        if index == self.balances.len() {
            self.balances.push(Balances { pair, ends: List::new(self.allocator) })?;
        }
        let ends = &mut self.balances[index].ends;
        let subject = &subject[self.base..];
        let start = start - self.base;
        let mut unclosed = List::new(self.allocator);
        let (mut position, mut read) = (start, 0);
        while let Some(&byte) = subject.get(position) {
            let mut next = position + 1;
            if byte == close
                && let Some(opened) = unclosed.pop()
            {
                ends[opened] = next;
            } else if byte == open {
                match entry(ends, position)? {
                    end @ &mut UNKNOWN => {
                        *end = NEVER;
                        unclosed.push(position)?;
                    }
                    end => next = *end,
                }
            }
            if unclosed.is_empty() {
                break;
            }
            (position, read) = (next, read + 1);
        }
        Ok((ends.get(start).filter(|&&end| end != NEVER).map(|end| self.base + end), read))
    }
}

/// An element of a table that is zero wherever it has not been written.
#[inline]
fn entry<T: Copy + Default>(table: &mut List<T>, index: usize) -> Result<&mut T, OutOfMemory> {
    if index >= table.len() {
        table.resize(index + 64, T::default())?;
    }
    Ok(&mut table[index])
}
