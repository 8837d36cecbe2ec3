//! The `math` library.

use std::f64::consts::PI;
use std::ffi::c_int;

use crate::heap::Value;
use crate::number;
use crate::vm::{Builtin, LuaResult, Stack, builtin};

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

unsafe extern "C" {
    safe fn frexp(number: f64, exponent: &mut c_int) -> f64;
    safe fn ldexp(number: f64, exponent: c_int) -> f64;
    safe fn modf(number: f64, whole: &mut f64) -> f64;
}

const FUNCTIONS: &[(&str, &Builtin)] = &[
    ("abs", builtin!(|stack| unary(stack, f64::abs), Abs)),
    ("acos", builtin!(|stack| unary(stack, f64::acos))),
    ("asin", builtin!(|stack| unary(stack, f64::asin))),
    ("atan", builtin!(|stack| unary(stack, f64::atan))),
    ("atan2", builtin!(|stack| binary(stack, f64::atan2))),
    ("ceil", builtin!(|stack| unary(stack, |number| -number::floor(-number)), Ceil)),
    ("cos", builtin!(|stack| unary(stack, f64::cos))),
    ("cosh", builtin!(|stack| unary(stack, f64::cosh))),
    ("deg", builtin!(|stack| unary(stack, |radians| radians / RADIANS_PER_DEGREE))),
    ("exp", builtin!(|stack| unary(stack, f64::exp))),
    ("floor", builtin!(|stack| unary(stack, number::floor), Floor)),
    ("fmod", builtin!(|stack| binary(stack, remainder))),
    ("frexp", builtin!(split_exponent)),
    ("ldexp", builtin!(apply_exponent)),
    ("log", builtin!(|stack| unary(stack, f64::ln))),
    ("log10", builtin!(|stack| unary(stack, f64::log10))),
    ("max", builtin!(|stack| extreme(stack, |number, best| number > best), Max)),
    ("min", builtin!(|stack| extreme(stack, |number, best| number < best), Min)),
    ("modf", builtin!(split_fraction)),
    ("pow", builtin!(|stack| binary(stack, f64::powf))),
    ("rad", builtin!(|stack| unary(stack, |degrees| degrees * RADIANS_PER_DEGREE))),
    ("random", builtin!(random)),
    ("randomseed", builtin!(random_seed)),
    ("sin", builtin!(|stack| unary(stack, f64::sin))),
    ("sinh", builtin!(|stack| unary(stack, f64::sinh))),
    ("sqrt", builtin!(|stack| unary(stack, f64::sqrt), Sqrt)),
    ("tan", builtin!(|stack| unary(stack, f64::tan))),
    ("tanh", builtin!(|stack| unary(stack, f64::tanh))),
];

pub fn open(stack: Stack) -> LuaResult<usize> {
    let (vm, module) = (stack.vm, super::open_module(stack, "math", FUNCTIONS, 3)?);
    vm.set_named(module, "pi", Value::number(PI))?;
    vm.set_named(module, "huge", Value::number(f64::INFINITY))?;
    vm.set_named(module, "mod", vm.get_named(module, "fmod")?).map(|()| 1)
}

#[inline(always)]
fn unary(stack: Stack, function: impl Fn(f64) -> f64) -> LuaResult<usize> {
    stack.give(Value::foreign_number(function(stack.check_number(1)?)))
}

/// Of two bad arguments, 5.1 reports the second.
#[inline(always)]
fn binary(stack: Stack, function: impl Fn(f64, f64) -> f64) -> LuaResult<usize> {
    let second = stack.check_number(2)?;
    unary(stack, |first| function(first, second))
}

/// C's `fmod`, which is slow for the whole numbers that it is mostly given.
fn remainder(dividend: f64, divisor: f64) -> f64 {
    let (left, right) = (number::truncate(dividend), number::truncate(divisor));
    match left.checked_rem(right) {
        Some(rest) if left as f64 == dividend && right as f64 == divisor => (rest as f64).copysign(dividend),
        _ => dividend % divisor,
    }
}

fn apply_exponent(stack: Stack) -> LuaResult<usize> {
    let exponent = stack.check_int(2)?;
    unary(stack, |number| ldexp(number, exponent))
}

fn split_exponent(stack: Stack) -> LuaResult<usize> {
    let mut exponent = 0;
    stack.push(Value::foreign_number(frexp(stack.check_number(1)?, &mut exponent)))?;
    stack.push(exponent).map(|()| 2)
}

fn split_fraction(stack: Stack) -> LuaResult<usize> {
    let mut whole = 0.0;
    let fraction = modf(stack.check_number(1)?, &mut whole);
    stack.push(Value::foreign_number(whole))?;
    stack.push(Value::foreign_number(fraction)).map(|()| 2)
}

#[inline(always)]
fn extreme(stack: Stack, beats: impl Fn(f64, f64) -> bool) -> LuaResult<usize> {
    let mut best = stack.check_number(1)?;
    for position in 2..stack.count() + 1 {
        let number = stack.check_number(position)?;
        best = if beats(number, best) { number } else { best };
    }
    stack.give(Value::foreign_number(best))
}

fn random(stack: Stack) -> LuaResult<usize> {
    let fraction = stack.vm.random.fraction();
    let (low, high) = match stack.count() {
        0 => return stack.give(Value::number(fraction)),
        1 => (1, stack.check_int(1)?),
        2 => (stack.check_int(1)?, stack.check_int(2)?),
        _ => return Err(stack.error(&[&"wrong number of arguments"])),
    };
    if low > high {
        return Err(stack.bad_argument(stack.count(), &[&"interval is empty"]));
    }
    let choices = f64::from(high) - f64::from(low) + 1.0;
    stack.give(Value::number((number::truncate(fraction * choices) + i64::from(low)) as f64))
}

fn random_seed(stack: Stack) -> LuaResult<usize> {
    stack.vm.random.seed(stack.check_int(1)?);
    Ok(0)
}
