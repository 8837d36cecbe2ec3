//! LuaJIT's `bit` library: operations on 32 bits, with signed results.

use crate::number;
use crate::vm::{Builtin, LuaResult, Stack, builtin};

/// The most digits that `tohex` writes.
const WIDTH_LIMIT: usize = 254;

const FUNCTIONS: &[(&str, &Builtin)] = &[
    ("arshift", builtin!(|stack| shift(stack, i32::wrapping_shr), ShiftArithmetic)),
    ("band", builtin!(|stack| combine(stack, |left, right| left & right), BitAnd)),
    ("bnot", builtin!(|stack: Stack| stack.give(!bits(stack, 1)?), BitNot)),
    ("bor", builtin!(|stack| combine(stack, |left, right| left | right), BitOr)),
    ("bswap", builtin!(|stack: Stack| stack.give(bits(stack, 1)?.swap_bytes()))),
    ("bxor", builtin!(|stack| combine(stack, |left, right| left ^ right), BitXor)),
    ("lshift", builtin!(|stack| shift(stack, i32::wrapping_shl), ShiftLeft)),
    ("rol", builtin!(|stack| shift(stack, i32::rotate_left), RotateLeft)),
    ("ror", builtin!(|stack| shift(stack, i32::rotate_right), RotateRight)),
    ("rshift", builtin!(|stack| shift(stack, |bits, by| (bits as u32).wrapping_shr(by) as i32), ShiftRight)),
    ("tobit", builtin!(|stack: Stack| stack.give(bits(stack, 1)?), ToBit)),
    ("tohex", builtin!(to_hexadecimal)),
];

pub fn open(stack: Stack) -> LuaResult<usize> {
    super::open_module(stack, "bit", FUNCTIONS, 0).map(|_| 1)
}

#[inline(always)]
fn bits(stack: Stack, position: usize) -> LuaResult<i32> {
    stack.check_number(position).map(number::to_bits)
}

#[inline(always)]
fn shift(stack: Stack, operation: impl Fn(i32, u32) -> i32) -> LuaResult<usize> {
    stack.give(operation(bits(stack, 1)?, bits(stack, 2)? as u32))
}

#[inline(always)]
fn combine(stack: Stack, operation: impl Fn(i32, i32) -> i32) -> LuaResult<usize> {
    let mut result = bits(stack, 1)?;
    for position in 2..stack.count() + 1 {
        result = operation(result, bits(stack, position)?);
    }
    stack.give(result)
}

/// A negative width asks for capitals.
fn to_hexadecimal(stack: Stack) -> LuaResult<usize> {
    let mut rest = bits(stack, 1)? as u32;
    let width = if stack.count() < 2 { 8 } else { bits(stack, 2)? };
    let digits = if width < 0 { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let text = &mut [0; WIDTH_LIMIT][..WIDTH_LIMIT.min(width.unsigned_abs() as usize)];
    for digit in text.iter_mut().rev() {
        *digit = digits[rest as usize % 16];
        rest /= 16;
    }
    stack.give(stack.vm.intern(text)?)
}
