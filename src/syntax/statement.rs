//! The grammar of blocks and statements.

use nom::Parser;
use nom::sequence::{delimited, preceded, terminated};

use super::arena::Id;
use super::cursor::{Cursor, LEVELS_LIMIT, Parsed, Tokens, after, closing, name, token};
use super::error::Failure;
use super::expression::{expression, list, suffixed, variable};
use super::function::{self, declaration};
use super::label;
use super::token::TokenKind;
use super::tree::{
    Block, Expression, ExpressionKind, ForLoop, LOOP_CONTROL_LOCALS, Statement, StatementKind, Variables,
};
use crate::memory::OutOfMemory;

type ParsedStatement<'p, 's> = Parsed<'p, 's, Id<Statement>>;

#[inline(always)]
fn ends_block(kind: TokenKind) -> bool {
    use TokenKind::*;
    matches!(kind, End | Else | ElseIf | Until | EndOfInput)
}

/// A block, and the end of its locals' scope.
#[inline(always)]
pub fn block<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Block> {
    let locals = input.scopes.local_count();
    let (input, block) = statements(input)?;
    input.leave_scope(locals);
    Ok((input, block))
}

/// `statements ::= {statement [;]}`, where `return` and `break` can only come last.
fn statements<'p, 's>(mut input: Tokens<'p, 's>) -> Parsed<'p, 's, Block> {
    input.descend()?;
    let (locals, mark) = (input.scopes.local_count(), input.jumps.mark());
    let (mut first, mut last) = (None, None);
    let mut trailing_labels = 0;
    while !ends_block(input.token.kind) {
        let opener = input.token.kind;
        let current;
        (input, current) = statement(input)?;
        match last.replace(current) {
            Some(previous) => input.tree.statements[previous].next = last,
            None => first = last,
        }
        input.accept(TokenKind::Semicolon);
        trailing_labels = if opener == TokenKind::DoubleColon { trailing_labels + 1 } else { 0 };
        if matches!(opener, TokenKind::Return | TokenKind::Break) {
            break;
        }
    }
    if input.jumps.mark() != mark {
        // The condition after `until` still sees the block's locals.
        input.match_jumps(
            mark,
            locals,
            if input.token.kind == TokenKind::Until { 0 } else { trailing_labels },
        )?;
    }
    input.level -= 1;
    let last_line = input.last_line;
    Ok((input, Block { first, last_line }))
}

/// The rules that this picks from stay out of line, so that nesting costs only the stack of one.
#[inline(always)]
fn statement<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    match input.token.kind {
        TokenKind::If => conditional(input),
        TokenKind::While => while_loop(input),
        TokenKind::Do => do_block(input),
        TokenKind::For => for_loop(input),
        TokenKind::Repeat => repeat_loop(input),
        TokenKind::Function => function_statement(input),
        TokenKind::Local => local(input),
        TokenKind::Return => return_statement(input),
        TokenKind::Break => break_statement(input),
        _ => simple_statement(input),
    }
}

impl Cursor<'_> {
    /// Consumes a statement's keyword, and gives its offset and line.
    #[inline(always)]
    fn keyword(&mut self) -> (u32, u32) {
        let place = (self.token.span.start, self.line());
        self.advance();
        place
    }

    #[inline(always)]
    fn statement(
        &mut self,
        kind: StatementKind,
        start: u32,
        line: u32,
    ) -> Result<Id<Statement>, OutOfMemory> {
        let span = self.span_from(start);
        self.tree.statements.add(Statement { kind, span, line, next: None })
    }

    fn assign_to(&mut self, target: Id<Expression>) -> Result<(), Failure> {
        match self.tree[target].kind {
            ExpressionKind::Local(variable) | ExpressionKind::Upvalue(variable, _) => {
                self.tree.variables[variable].assigned = true;
            }
            ExpressionKind::Global(_) | ExpressionKind::Field { .. } | ExpressionKind::Index { .. } => {}
            _ => return Err(self.fail_near("syntax error")),
        }
        Ok(())
    }
}

/// Adds a statement that runs on the line of its last token.
#[inline(always)]
fn finish<'p, 's>(input: Tokens<'p, 's>, kind: StatementKind, start: u32) -> ParsedStatement<'p, 's> {
    let statement = input.statement(kind, start, input.last_line)?;
    Ok((input, statement))
}

#[inline(always)]
fn values<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Id<Expression>> {
    list.map(|(first, _)| first).parse(input)
}

/// `if expression then block {elseif expression then block} [else block] end`
#[inline(never)]
fn conditional<'p, 's>(mut input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let line = input.line();
    let (mut first, mut last) = (input.tree.statements.next_id(), None);
    loop {
        let is_else = input.token.kind == TokenKind::Else;
        let (start, _) = input.keyword();
        let (kind, clause);
        (input, kind) = if is_else {
            block.map(StatementKind::Do).parse(input)?
        } else {
            let (input, condition) = terminated(expression, token(TokenKind::Then)).parse(input)?;
            let (input, body) = block(input)?;
            (input, StatementKind::If { condition, body, otherwise: None })
        };
        (input, clause) = finish(input, kind, start)?;
        match last.replace(clause).map(|previous| &mut input.tree.statements[previous].kind) {
            Some(StatementKind::If { otherwise, .. }) => *otherwise = last,
            _ => first = clause,
        }
        if is_else || !matches!(input.token.kind, TokenKind::ElseIf | TokenKind::Else) {
            break;
        }
    }
    let (input, ()) = closing(TokenKind::End, TokenKind::If, line).parse(input)?;
    input.tree.statements[first].span.end = input.last_end;
    Ok((input, first))
}

/// Statements that `break` can leave. Their locals stay in scope.
#[inline(always)]
fn loop_body<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Block> {
    input.scopes.function.loops += 1;
    let (input, body) = statements(input)?;
    input.scopes.function.loops -= 1;
    Ok((input, body))
}

/// `while expression do block end`
#[inline(never)]
fn while_loop<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let ((start, line), locals) = (input.keyword(), input.scopes.local_count());
    let body = delimited(token(TokenKind::Do), loop_body, closing(TokenKind::End, TokenKind::While, line));
    let (input, (condition, body)) = (expression, body).parse(input)?;
    input.leave_scope(locals);
    finish(input, StatementKind::While { condition, body }, start)
}

/// `repeat block until expression`
#[inline(never)]
fn repeat_loop<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let ((start, line), locals) = (input.keyword(), input.scopes.local_count());
    let condition = preceded(closing(TokenKind::Until, TokenKind::Repeat, line), expression);
    let (input, (body, condition)) = (loop_body, condition).parse(input)?;
    input.leave_scope(locals);
    finish(input, StatementKind::Repeat { body, condition }, start)
}

/// `do block end`
#[inline(never)]
fn do_block<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let (start, line) = input.keyword();
    let (input, body) = terminated(block, closing(TokenKind::End, TokenKind::Do, line)).parse(input)?;
    finish(input, StatementKind::Do(body), start)
}

/// `{, Name}`
fn more_declarations<'p, 's>(
    mut input: Tokens<'p, 's>,
    group: &mut Variables,
    unnamed: usize,
) -> Parsed<'p, 's, ()> {
    while input.accept(TokenKind::Comma) {
        (input, _) = declaration(input, group, unnamed)?;
    }
    Ok((input, ()))
}

/// `= expression , expression [, expression]`
#[inline(never)]
fn numeric_range<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Id<Expression>> {
    let (input, (first, limit, step)) = (
        preceded(token(TokenKind::Assign), expression),
        preceded(token(TokenKind::Comma), expression),
        after(TokenKind::Comma, expression),
    )
        .parse(input)?;
    input.tree.expressions[first].next = Some(limit);
    input.tree.expressions[limit].next = step;
    Ok((input, first))
}

/// `for Name numeric_range do block end | for Name {, Name} in list do block end`
#[inline(never)]
fn for_loop<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let ((start, for_line), locals) = (input.keyword(), input.scopes.local_count());
    let mut variables = input.no_variables();
    let (input, _) = declaration(input, &mut variables, LOOP_CONTROL_LOCALS)?;
    let is_numeric = input.token.kind == TokenKind::Assign;
    let mut line = for_line;
    let (input, values) = match input.token.kind {
        TokenKind::Assign => numeric_range(input)?,
        TokenKind::Comma | TokenKind::In => {
            let (input, ()) = more_declarations(input, &mut variables, LOOP_CONTROL_LOCALS)?;
            let (input, ()) = token(TokenKind::In).parse(input)?;
            line = input.line();
            values(input)?
        }
        _ => return Err(input.fail_near("'=' or 'in' expected")),
    };
    let (input, ()) = token(TokenKind::Do).parse(input)?;
    let do_line = input.last_line;
    input.activate(LOOP_CONTROL_LOCALS, variables)?;
    let (input, body) =
        terminated(loop_body, closing(TokenKind::End, TokenKind::For, for_line)).parse(input)?;
    input.leave_scope(locals);
    let parts = ForLoop { variables, values, do_line, body };
    let kind = if is_numeric { StatementKind::NumericFor(parts) } else { StatementKind::GenericFor(parts) };
    let statement = input.statement(kind, start, line)?;
    Ok((input, statement))
}

/// `function Name {. Name} [: Name] body`
#[inline(never)]
fn function_statement<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let (start, line) = input.keyword();
    let target_start = input.token.span.start;
    let (mut input, mut target) = variable(input)?;
    let mut is_method = false;
    while !is_method && matches!(input.token.kind, TokenKind::Dot | TokenKind::Colon) {
        is_method = input.token.kind == TokenKind::Colon;
        input.advance();
        let field;
        (input, field) = name(input)?;
        target = input.node(ExpressionKind::Field { object: target, name: field }, target_start)?;
    }
    input.assign_to(target)?;
    let (input, function) = function::body(input, start, line, is_method)?;
    let statement = input.statement(StatementKind::Function { target, function }, start, line)?;
    Ok((input, statement))
}

/// `local function Name body | local Name {, Name} [= list]`
#[inline(never)]
fn local<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let (start, _) = input.keyword();
    let is_function = input.accept(TokenKind::Function);
    let mut variables = input.no_variables();
    let (input, variable) = declaration(input, &mut variables, 0)?;
    if is_function {
        input.activate(0, variables)?;
        let (input, function) = function::plain_body(input)?;
        return finish(input, StatementKind::LocalFunction { variable, function }, start);
    }
    let (input, ()) = more_declarations(input, &mut variables, 0)?;
    let (input, values) = after(TokenKind::Assign, values).parse(input)?;
    input.activate(0, variables)?;
    finish(input, StatementKind::Local { variables, values }, start)
}

/// `return [list]`
#[inline(never)]
fn return_statement<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let (start, _) = input.keyword();
    let is_bare = ends_block(input.token.kind) || input.token.kind == TokenKind::Semicolon;
    let (input, values) = if is_bare { (input, None) } else { values.map(Some).parse(input)? };
    finish(input, StatementKind::Return(values), start)
}

#[inline(never)]
fn break_statement<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let (start, _) = input.keyword();
    if input.scopes.function.loops == 0 {
        return Err(input.fail_near("no loop to break"));
    }
    finish(input, StatementKind::Break, start)
}

/// `label | goto Name | call | suffixed {, suffixed} = list`
#[inline(never)]
fn simple_statement<'p, 's>(input: Tokens<'p, 's>) -> ParsedStatement<'p, 's> {
    let start = input.token.span.start;
    let (input, kind) = if input.token.kind == TokenKind::DoubleColon {
        label::label(input)?
    } else if input.lexer.text(input.token.span) == b"goto" && input.peek() == TokenKind::Name {
        label::jump(input)?
    } else {
        let (input, first) = suffixed(input)?;
        match input.tree[first].kind {
            ExpressionKind::Call { .. } => (input, StatementKind::Call(first)),
            _ => assignment(input, first)?,
        }
    };
    finish(input, kind, start)
}

#[inline(always)]
fn assignment<'p, 's>(mut input: Tokens<'p, 's>, targets: Id<Expression>) -> Parsed<'p, 's, StatementKind> {
    input.assign_to(targets)?;
    let (mut last, mut count) = (targets, 1);
    while input.accept(TokenKind::Comma) {
        let previous = last;
        (input, last) = suffixed(input)?;
        input.tree.expressions[previous].next = Some(last);
        // In 5.1 each further target costs a syntax level.
        let limit = (LEVELS_LIMIT - input.level) as usize;
        if count > limit {
            return Err(input.fail_limit(input.scopes.function.line, limit, "variables in assignment"));
        }
        input.assign_to(last)?;
        count += 1;
    }
    preceded(token(TokenKind::Assign), values)
        .map(|values| StatementKind::Assign { targets, values })
        .parse(input)
}
