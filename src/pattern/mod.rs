//! Lua patterns: text -> [`Program`] -> [`Matcher`]. Knows no runtime value.
//!
//! A pattern has no alternatives and no repeated groups, so its program is a straight line. Which
//! captures are open at each step is therefore known when compiling, and so is any error: it becomes
//! the last step, and is raised only by a match that gets that far, as in Lua 5.1.

mod glance;
mod listing;
mod literal;
mod matcher;
mod memo;
mod optimize;
mod parse;
mod program;
mod scanner;
mod search;
mod set;
#[cfg(test)]
mod tests;

pub use glance::Glance;
pub use literal::{find_literal, is_literal};
pub use program::{Caret, Program};
pub use search::{Capture, FUEL, Match, Matcher};

use crate::memory::OutOfMemory;

/// The most captures that a pattern may have.
pub const MAX_CAPTURES: usize = 32;

/// Called every few thousand steps of a long match. It may use patterns itself.
pub type Poll<'a> = &'a mut dyn FnMut() -> Result<(), Interrupted>;

/// The poll callback wants the match abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;

/// What is wrong with a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    EndsWithEscape,
    MissingBracket,
    MissingBalanceArguments,
    MissingFrontierSet,
    TooManyCaptures,
    NoOpenCapture,
    InvalidCaptureIndex,
    UnfinishedCapture,
}

impl Malformed {
    pub fn message(self) -> &'static str {
        match self {
            Self::EndsWithEscape => "malformed pattern (ends with '%')",
            Self::MissingBracket => "malformed pattern (missing ']')",
            Self::MissingBalanceArguments => "unbalanced pattern",
            Self::MissingFrontierSet => "missing '[' after '%f' in pattern",
            Self::TooManyCaptures => "too many captures",
            Self::NoOpenCapture => "invalid pattern capture",
            Self::InvalidCaptureIndex => "invalid capture index",
            Self::UnfinishedCapture => "unfinished capture",
        }
    }
}

/// Why a search gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchError {
    Malformed(Malformed),
    OutOfMemory,
    Interrupted,
}

impl From<OutOfMemory> for MatchError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}
