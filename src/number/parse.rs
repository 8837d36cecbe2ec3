//! Text to number, accepting what glibc's `strtod` accepts in the C locale.

const QUIET_NAN: f64 = f64::from_bits(0x7FF8_0000_0000_0000);

/// Up to this many decimal digits, and the matching power of ten, are exact in an `f64`.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The number that `text` spells. White space may surround it, and a NUL ends it. A NaN has no payload.
#[inline]
pub fn parse(text: &[u8]) -> Option<f64> {
    short_decimal(text).or_else(|| any_form(text))
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// A few digits and at most one point. Both operands of the division are exact, so it rounds correctly.
#[inline]
fn short_decimal(text: &[u8]) -> Option<f64> {
    let (negative, text) = split_sign(text);
    if text.len() > EXACT_DIGITS || text.is_empty() {
        return None;
    }
    let mut digits = 0i64;
    let mut point = None;
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() && text.len() > 1 => point = Some(index),
            _ => return None,
        }
    }
    let magnitude = match point {
        None => digits as f64,
        Some(index) => digits as f64 / POWERS_OF_TEN[text.len() - index - 1],
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn any_form(text: &[u8]) -> Option<f64> {
    let is_visible = |byte: &u8| !matches!(byte, b' ' | b'\t'..=b'\r');
    let text = &text[text.iter().position(is_visible)?..];
    let (negative, text) = split_sign(text);
    // Most text that is no number is turned away here, without being read to its end.
    if !matches!(text.first()?, b'0'..=b'9' | b'.' | b'i' | b'I' | b'n' | b'N') {
        return None;
    }
    let text = crate::c_text::before_zero(text);
    let magnitude = match &text[..=text.iter().rposition(is_visible)?] {
        [b'0', b'x' | b'X', rest @ ..] => hexadecimal(rest)?,
        [b'n' | b'N', b'a' | b'A', b'n' | b'N', payload @ ..] => not_a_number(payload)?,
        decimal => str::from_utf8(decimal).ok()?.parse().ok()?,
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn not_a_number(payload: &[u8]) -> Option<f64> {
    match payload {
        [] => true,
        [b'(', name @ .., b')'] => name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_'),
        _ => false,
    }
    .then_some(QUIET_NAN)
}

/// What follows `0x`: digits with an optional point, then an optional binary exponent.
fn hexadecimal(text: &[u8]) -> Option<f64> {
    let (digits, mut exponent) = match text.iter().position(|byte| matches!(byte, b'p' | b'P')) {
        Some(index) => (&text[..index], binary_exponent(&text[index + 1..])?),
        None => (text, 0),
    };
    if matches!(digits, b"" | b".") {
        return None;
    }
    let mut mantissa = 0u64;
    let mut after_point = false;
    for &byte in digits {
        if byte == b'.' && !after_point {
            after_point = true;
            continue;
        }
        let digit = u64::from(char::from(byte).to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // A digit that does not fit can only break a tie, for which the lowest bit is enough.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        exponent -= if after_point { 4 } else { 0 };
    }
    Some(compose(mantissa, exponent))
}

fn binary_exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() {
        return None;
    }
    let magnitude = digits.iter().try_fold(0i64, |sum, &byte| {
        Some((sum * 10 + i64::from(char::from(byte).to_digit(10)?)).min(1 << 56))
    })?;
    Some(if negative { -magnitude } else { magnitude })
}

/// `mantissa * 2^exponent`, rounded once even when the result is subnormal.
fn compose(mantissa: u64, exponent: i64) -> f64 {
    let highest_bit = exponent + 63 - i64::from(mantissa.leading_zeros());
    if mantissa == 0 || highest_bit < -1075 {
        return 0.0;
    }
    if highest_bit > 1023 {
        return f64::INFINITY;
    }
    let lowest_bit = (highest_bit - 52).max(-1074);
    let kept = super::format::shift_rounded(u128::from(mantissa) << 60, (lowest_bit - exponent + 60) as u32);
    // The implicit bit of a normal number adds the last one to its exponent field.
    f64::from_bits((((lowest_bit + 1074) as u64) << 52) + kept as u64)
}
