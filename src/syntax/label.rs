//! `goto` and labels. A label is visible in its whole block, so jumps are matched at a block's end.

use nom::Parser;
use nom::sequence::delimited;

use super::arena::Id;
use super::cursor::{Cursor, Parsed, Tokens, name, token};
use super::error::Failure;
use super::symbols::Symbol;
use super::token::TokenKind;
use super::tree::{Label, Statement, StatementKind};
use crate::memory::{Allocator, List};

/// A `goto` that has not found its label yet.
#[derive(Clone, Copy)]
struct OpenJump {
    statement: Id<Statement>,
    name: Id<Symbol>,
    /// How many of the locals in scope at the `goto` are in scope in the block now searched.
    locals: u8,
}

pub struct Jumps {
    open: List<OpenJump>,
    /// The labels of the open blocks.
    labels: List<Id<Label>>,
}

/// How many jumps and labels were open at some point.
#[derive(Clone, Copy, PartialEq)]
pub struct JumpMark {
    open: u32,
    labels: u32,
}

impl Jumps {
    pub fn new(allocator: Allocator) -> Self {
        Self { open: List::new(allocator), labels: List::new(allocator) }
    }

    #[inline]
    pub fn mark(&self) -> JumpMark {
        JumpMark { open: self.open.len() as u32, labels: self.labels.len() as u32 }
    }
}

/// `goto Name`. Its statement must be the next one added.
#[inline(never)]
pub fn jump<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, StatementKind> {
    input.advance();
    let (input, name) = name(input)?;
    let (statement, locals) = (input.tree.statements.next_id(), input.scopes.local_count());
    input.jumps.open.push(OpenJump { statement, name, locals })?;
    Ok((input, StatementKind::Goto(None)))
}

/// `:: Name ::`
#[inline(never)]
pub fn label<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, StatementKind> {
    let (offset, line) = (input.token.span.start, input.line());
    let (input, name) =
        delimited(token(TokenKind::DoubleColon), name, token(TokenKind::DoubleColon)).parse(input)?;
    if input.label_in_block(name).is_some() {
        let message = input.join(&[b"duplicate label '", input.tree.symbols.text(name), b"'"])?;
        return Err(input.fail_at(offset, line, message));
    }
    let (locals, shadowed) = (input.scopes.local_count(), input.tree.symbols.entries[name].label);
    let label = input.tree.labels.add(Label { name, locals, level: input.level, shadowed })?;
    input.tree.symbols.entries[name].label = Some(label);
    input.jumps.labels.push(label)?;
    Ok((input, StatementKind::Label(label)))
}

impl Cursor<'_> {
    fn label_in_block(&self, name: Id<Symbol>) -> Option<Id<Label>> {
        self.tree.symbols.entries[name].label.filter(|&label| self.tree[label].level == self.level)
    }

    fn join(&self, parts: &[&[u8]]) -> Result<List<u8>, Failure> {
        let mut message = List::new(self.allocator);
        parts.iter().try_for_each(|part| message.extend_from_slice(part))?;
        Ok(message)
    }

    fn fail_jump(&mut self, jump: OpenJump, message: List<u8>) -> Failure {
        let statement = &self.tree[jump.statement];
        self.fail_at(statement.span.start, statement.line, message)
    }

    /// Ends a block that began at `mark` with `outer_locals` in scope. Its last `trailing` labels
    /// have no statement after them, so the block's own locals are dead there.
    #[cold]
    pub(super) fn match_jumps(
        &mut self,
        mark: JumpMark,
        outer_locals: u8,
        trailing: u32,
    ) -> Result<(), Failure> {
        for &label in self.jumps.labels.iter().rev().take(trailing as usize) {
            self.tree.labels[label].locals = outer_locals;
        }
        let mut kept = mark.open as usize;
        for index in mark.open as usize..self.jumps.open.len() {
            let jump = self.jumps.open[index];
            let Some(label) = self.label_in_block(jump.name) else {
                self.jumps.open[kept] = OpenJump { locals: outer_locals, ..jump };
                kept += 1;
                continue;
            };
            if jump.locals < self.tree[label].locals {
                let (label, local) = (self.tree.symbols.text(jump.name), self.local_name(jump.locals));
                let message =
                    self.join(&[b"<goto ", label, b"> jumps into the scope of local '", local, b"'"])?;
                return Err(self.fail_jump(jump, message));
            }
            self.tree.statements[jump.statement].kind = StatementKind::Goto(Some(label));
        }
        self.jumps.open.truncate(kept);
        for &label in &self.jumps.labels[mark.labels as usize..] {
            let label = &self.tree.labels[label];
            self.tree.symbols.entries[label.name].label = label.shadowed;
        }
        self.jumps.labels.truncate(mark.labels as usize);
        Ok(())
    }

    /// Ends a function that began at `mark`.
    pub(super) fn refuse_open_jumps(&mut self, mark: JumpMark) -> Result<(), Failure> {
        let Some(&jump) = self.jumps.open.get(mark.open as usize) else { return Ok(()) };
        let message = self.join(&[b"undefined label '", self.tree.symbols.text(jump.name), b"'"])?;
        Err(self.fail_jump(jump, message))
    }
}
