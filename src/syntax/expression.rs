//! The grammar of expressions.

use nom::Parser;
use nom::sequence::{delimited, preceded, terminated};

use super::arena::Id;
use super::cursor::{Cursor, Parsed, Tokens, closing, name, token};
use super::function::plain_body;
use super::literal;
use super::symbols::Symbol;
use super::token::{Span, TokenKind};
use super::tree::{
    Arithmetic, Comparison, Expression, ExpressionKind, Expressions, Logical, UnaryOperator, Varargs,
};
use crate::memory::{List, OutOfMemory};

type ParsedExpression<'p, 's> = Parsed<'p, 's, Id<Expression>>;

const UNARY_POWER: u8 = 8;

#[derive(Clone, Copy)]
enum Infix {
    Arithmetic(Arithmetic),
    Comparison(Comparison),
    Logical(Logical),
    Concat,
}

/// A binary operator, and how tightly it binds to its left and to its right.
#[inline(always)]
fn infix(kind: TokenKind) -> Option<(Infix, u8, u8)> {
    Some(match kind {
        TokenKind::Or => (Infix::Logical(Logical::Or), 1, 1),
        TokenKind::And => (Infix::Logical(Logical::And), 2, 2),
        TokenKind::Equal => (Infix::Comparison(Comparison::Equal), 3, 3),
        TokenKind::NotEqual => (Infix::Comparison(Comparison::NotEqual), 3, 3),
        TokenKind::Less => (Infix::Comparison(Comparison::Less), 3, 3),
        TokenKind::AtMost => (Infix::Comparison(Comparison::AtMost), 3, 3),
        TokenKind::Greater => (Infix::Comparison(Comparison::Greater), 3, 3),
        TokenKind::AtLeast => (Infix::Comparison(Comparison::AtLeast), 3, 3),
        TokenKind::Concat => (Infix::Concat, 5, 4),
        TokenKind::Plus => (Infix::Arithmetic(Arithmetic::Add), 6, 6),
        TokenKind::Minus => (Infix::Arithmetic(Arithmetic::Subtract), 6, 6),
        TokenKind::Star => (Infix::Arithmetic(Arithmetic::Multiply), 7, 7),
        TokenKind::Slash => (Infix::Arithmetic(Arithmetic::Divide), 7, 7),
        TokenKind::Percent => (Infix::Arithmetic(Arithmetic::Modulo), 7, 7),
        TokenKind::Caret => (Infix::Arithmetic(Arithmetic::Power), 10, 9),
        _ => return None,
    })
}

#[inline(always)]
pub fn expression<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    operation(input, 0)
}

/// `list ::= expression {, expression}`. Gives the first and the last.
#[inline(always)]
pub fn list<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, (Id<Expression>, Id<Expression>)> {
    let (mut input, first) = expression(input)?;
    let mut last = first;
    while input.accept(TokenKind::Comma) {
        input.settle(last);
        let previous = last;
        (input, last) = expression(input)?;
        input.tree.expressions[previous].next = Some(last);
    }
    Ok((input, (first, last)))
}

/// `operation ::= operand {operator operation}`, for operators that bind more tightly than `power`.
fn operation<'p, 's>(input: Tokens<'p, 's>, power: u8) -> ParsedExpression<'p, 's> {
    input.descend()?;
    let start = input.token.span.start;
    let (mut input, mut left) = operand(input)?;
    while let Some((operator, left_power, right_power)) = infix(input.token.kind)
        && left_power > power
    {
        input.advance();
        input.settle(left);
        let right;
        (input, right) = operation(input, right_power)?;
        let kind = match operator {
            Infix::Arithmetic(operator) => ExpressionKind::Arithmetic(operator, left, right),
            Infix::Comparison(operator) => ExpressionKind::Comparison(operator, left, right),
            Infix::Logical(operator) => ExpressionKind::Logical(operator, left, right),
            Infix::Concat => ExpressionKind::Concat(left, right),
        };
        left = input.node(kind, start)?;
    }
    input.level -= 1;
    Ok((input, left))
}

/// `operand ::= literal | ... | constructor | function body | unary operation | suffixed`
#[inline(always)]
fn operand<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    let start = input.token.span.start;
    let kind = match input.token.kind {
        TokenKind::Number => ExpressionKind::Number(input.token.number),
        TokenKind::Nil => ExpressionKind::Nil,
        TokenKind::True => ExpressionKind::Boolean(true),
        TokenKind::False => ExpressionKind::Boolean(false),
        TokenKind::PlainString | TokenKind::EscapedString | TokenKind::LongString => {
            ExpressionKind::String(input.intern_string()?)
        }
        TokenKind::Ellipsis => {
            match input.scopes.function.varargs {
                Varargs::None => return Err(input.fail_near("cannot use '...' outside a vararg function")),
                Varargs::Table(arg) => input.scopes.function.varargs = Varargs::Used(arg),
                Varargs::Main | Varargs::Used(_) => {}
            }
            ExpressionKind::Vararg
        }
        TokenKind::OpenBrace => return constructor(input),
        TokenKind::Function => {
            input.advance();
            let (input, function) = plain_body(input)?;
            return finish(input, ExpressionKind::Function(function), start);
        }
        TokenKind::Minus => return unary(input, UnaryOperator::Negate),
        TokenKind::Not => return unary(input, UnaryOperator::Not),
        TokenKind::Hash => return unary(input, UnaryOperator::Length),
        _ => return suffixed(input),
    };
    input.advance();
    finish(input, kind, start)
}

#[inline(always)]
fn finish<'p, 's>(input: Tokens<'p, 's>, kind: ExpressionKind, start: u32) -> ParsedExpression<'p, 's> {
    let node = input.node(kind, start)?;
    Ok((input, node))
}

#[inline(never)]
fn unary<'p, 's>(input: Tokens<'p, 's>, operator: UnaryOperator) -> ParsedExpression<'p, 's> {
    let start = input.token.span.start;
    input.advance();
    let (input, operand) = operation(input, UNARY_POWER)?;
    finish(input, ExpressionKind::Unary(operator, operand), start)
}

/// A name, as the variable that it means here.
#[inline(always)]
pub fn variable<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    let start = input.token.span.start;
    let (input, name) = name(input)?;
    let kind = input.resolve(name)?;
    finish(input, kind, start)
}

/// `( expression )`
#[inline(never)]
fn parenthesized<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    let (start, opener) = (input.token.span.start, TokenKind::OpenParenthesis);
    let close = closing(TokenKind::CloseParenthesis, opener, input.line());
    let (input, inner) = delimited(token(opener), expression, close).parse(input)?;
    input.settle(inner);
    finish(input, ExpressionKind::Parenthesized(inner), start)
}

/// `[ expression ]`
#[inline(always)]
fn subscript<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    delimited(token(TokenKind::OpenBracket), expression, token(TokenKind::CloseBracket)).parse(input)
}

/// `suffixed ::= (Name | parenthesized) {member | subscript | arguments}`
#[inline(always)]
pub fn suffixed<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    use TokenKind::*;
    let start = input.token.span.start;
    let (mut input, mut object) = match input.token.kind {
        Name => variable(input)?,
        OpenParenthesis => parenthesized(input)?,
        _ => return Err(input.fail_near("unexpected symbol")),
    };
    loop {
        (input, object) = match input.token.kind {
            Dot | Colon => member(input, object, start)?,
            OpenBracket => {
                let (input, key) = subscript(input)?;
                finish(input, ExpressionKind::Index { object, key }, start)?
            }
            OpenParenthesis | OpenBrace | PlainString | EscapedString | LongString => {
                call(input, object, start)?
            }
            _ => return Ok((input, object)),
        };
    }
}

/// `member ::= . Name | : Name arguments`
#[inline(never)]
fn member<'p, 's>(input: Tokens<'p, 's>, object: Id<Expression>, start: u32) -> ParsedExpression<'p, 's> {
    let separator = input.token.kind;
    let (input, name) = preceded(token(separator), name).parse(input)?;
    if separator == TokenKind::Dot {
        return finish(input, ExpressionKind::Field { object, name }, start);
    }
    input.settle(object);
    let method = input.node(ExpressionKind::Method { object, name }, start)?;
    call(input, method, start)
}

/// `arguments ::= argument_list | constructor | String`
#[inline(always)]
fn call<'p, 's>(input: Tokens<'p, 's>, callee: Id<Expression>, start: u32) -> ParsedExpression<'p, 's> {
    let open_line = input.line();
    let (input, arguments) = match input.token.kind {
        TokenKind::OpenParenthesis => argument_list(input)?,
        TokenKind::OpenBrace => constructor.map(Some).parse(input)?,
        _ => string_argument(input)?,
    };
    finish(input, ExpressionKind::Call { callee, arguments, open_line }, start)
}

/// `argument_list ::= ( [list] )`
#[inline(never)]
fn argument_list<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Expressions> {
    use TokenKind::{CloseParenthesis, OpenParenthesis};
    let line = input.line();
    if line != input.last_line {
        return Err(input.fail_near("ambiguous syntax (function call x new statement)"));
    }
    input.advance();
    if input.accept(CloseParenthesis) {
        return Ok((input, None));
    }
    let (input, (first, last)) =
        terminated(list, closing(CloseParenthesis, OpenParenthesis, line)).parse(input)?;
    input.settle(last);
    Ok((input, Some(first)))
}

#[inline(never)]
fn string_argument<'p, 's>(input: Tokens<'p, 's>) -> Parsed<'p, 's, Expressions> {
    use TokenKind::{EscapedString, LongString, PlainString};
    if !matches!(input.token.kind, PlainString | EscapedString | LongString) {
        return Err(input.fail_near("function arguments expected"));
    }
    let (start, string) = (input.token.span.start, input.intern_string()?);
    input.advance();
    let string = input.node(ExpressionKind::String(string), start)?;
    Ok((input, Some(string)))
}

/// `constructor ::= { [field {separator field} [separator]] }`
#[inline(never)]
fn constructor<'p, 's>(mut input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    use TokenKind::*;
    let (start, line, line_before) = (input.token.span.start, input.line(), input.last_line);
    input.advance();
    let (mut fields, mut last): (Expressions, Expressions) = (None, None);
    let (mut items, mut pairs) = (0, 0);
    while input.token.kind != CloseBrace {
        if let Some(previous) = last {
            input.settle(previous);
        }
        let field;
        if input.token.kind == OpenBracket || input.token.kind == Name && input.peek() == Assign {
            (input, field) = pair(input)?;
            pairs += 1;
        } else {
            (input, field) = expression(input)?;
            items += 1;
        }
        match last.replace(field) {
            Some(previous) => input.tree.expressions[previous].next = Some(field),
            None => fields = Some(field),
        }
        if !input.accept(Comma) && !input.accept(Semicolon) {
            break;
        }
    }
    let (input, ()) = closing(CloseBrace, OpenBrace, line).parse(input)?;
    if let Some(last) = last {
        input.settle(last);
    }
    let table = input.node(ExpressionKind::Table { fields, items, pairs }, start)?;
    input.tree.expressions[table].line = line_before;
    Ok((input, table))
}

/// `pair ::= (Name | subscript) = expression`
#[inline(always)]
fn pair<'p, 's>(input: Tokens<'p, 's>) -> ParsedExpression<'p, 's> {
    let start = input.token.span.start;
    let (input, key) = if input.token.kind == TokenKind::Name {
        let (input, name) = name(input)?;
        finish(input, ExpressionKind::String(name), start)?
    } else {
        subscript(input)?
    };
    let (input, value) = preceded(token(TokenKind::Assign), expression).parse(input)?;
    finish(input, ExpressionKind::Pair { key, value }, start)
}

impl Cursor<'_> {
    /// The symbol for the value of the current token, a string.
    #[inline(never)]
    fn intern_string(&mut self) -> Result<Id<Symbol>, OutOfMemory> {
        let Span { start, end } = self.token.span;
        let between_quotes = self.lexer.text(Span { start: start + 1, end: end - 1 });
        let mut decoded = List::new(self.allocator);
        match self.token.kind {
            TokenKind::PlainString => return self.tree.symbols.intern(between_quotes),
            TokenKind::EscapedString => {
                decoded.reserve(between_quotes.len())?;
                literal::decode_quoted(between_quotes, &mut decoded)?;
            }
            _ => literal::decode_long(self.lexer.text(self.token.span), &mut decoded)?,
        }
        self.tree.symbols.intern(&decoded)
    }
}
