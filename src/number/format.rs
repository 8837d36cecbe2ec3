//! Number to text, as glibc's `%.14g` writes it.

use std::fmt::{self, Write};
use std::ops::Deref;

const PRECISION: i32 = 14;
/// The smallest number with more than `PRECISION` digits.
const TOO_MANY_DIGITS: u64 = 10u64.pow(PRECISION as u32);
const ZEROS: u128 = u128::from_le_bytes([b'0'; 16]);

const POWERS_OF_FIVE: [u64; 28] = {
    let mut powers = [1; 28];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 5;
        index += 1;
    }
    powers
};

/// The text of a number, which is ASCII.
#[derive(Clone, Copy)]
pub struct NumberText {
    /// The text is at most 21 bytes; the rest lets digits be stored 16 at a time.
    bytes: [u8; 39],
    length: u8,
}

impl NumberText {
    #[inline(always)]
    fn signed(negative: bool) -> Self {
        let mut bytes = [0; 39];
        bytes[0] = b'-';
        Self { bytes, length: negative.into() }
    }

    #[inline(always)]
    fn push(&mut self, text: &[u8]) {
        self.bytes[self.length.into()..][..text.len()].copy_from_slice(text);
        self.length += text.len() as u8;
    }

    /// Appends the first `count` of `digits`, which come from [`sixteen_digits`].
    #[inline(always)]
    fn push_digits(&mut self, digits: u128, count: u32) {
        self.push(&(digits | ZEROS).to_le_bytes());
        self.length -= 16 - count as u8;
    }

    /// Appends a number below 10^16.
    #[inline(always)]
    fn push_whole(&mut self, number: u64) {
        if number < 100_000_000 {
            let digits = eight_digits(number as u32);
            let zeros = (digits | 1 << 56).trailing_zeros() / 8;
            self.push_digits((digits >> (zeros * 8)).into(), 8 - zeros);
        } else {
            let digits = sixteen_digits(number);
            let zeros = digits.trailing_zeros() / 8;
            self.push_digits(digits >> (zeros * 8), 16 - zeros);
        }
    }

    /// Appends `count` digits, with a point after the first `whole` unless nothing would follow it.
    #[inline(always)]
    fn push_with_point(&mut self, digits: u128, count: u32, whole: u32) {
        self.push_digits(digits, whole);
        if count > whole {
            self.push(b".");
            self.push_digits(digits >> (whole * 8), count - whole);
        }
    }
}

impl Deref for NumberText {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

/// The digit values of a number below 10^8, first digit in the lowest byte. Each step halves every
/// lane at once, dividing by multiplication.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (twos - tens * 10) << 8
}

#[inline(always)]
fn sixteen_digits(number: u64) -> u128 {
    u128::from(eight_digits((number / 100_000_000) as u32))
        | u128::from(eight_digits((number % 100_000_000) as u32)) << 64
}

/// Writes `number` as `tostring` does.
#[inline]
pub fn format(number: f64) -> NumberText {
    let mut text = NumberText::signed(number.is_sign_negative());
    let magnitude = number.abs();
    let whole = magnitude as i64;
    if whole as f64 == magnitude && whole < TOO_MANY_DIGITS as i64 {
        text.push_whole(whole as u64);
    } else {
        push_general(&mut text, magnitude);
    }
    text
}

fn push_general(text: &mut NumberText, magnitude: f64) {
    if !magnitude.is_finite() {
        return text.push(if magnitude.is_nan() { b"nan" } else { b"inf" });
    }
    let (significand, exponent) = round_nearby(magnitude).unwrap_or_else(|| round_any(magnitude));
    let digits = sixteen_digits(significand * 100);
    let count = 16 - digits.leading_zeros() / 8;
    match exponent {
        0..PRECISION => text.push_with_point(digits, count, exponent as u32 + 1),
        -4..0 => {
            text.push(b"0.");
            text.push_digits(0, exponent.unsigned_abs() - 1);
            text.push_digits(digits, count);
        }
        _ => {
            text.push_with_point(digits, count, 1);
            text.push(if exponent < 0 { b"e-" } else { b"e+" });
            text.push_digits(0, u32::from(exponent.abs() < 10));
            text.push_whole(exponent.unsigned_abs().into());
        }
    }
}

/// `PRECISION` significant digits and the power of ten of the first, for numbers of everyday size.
#[inline]
fn round_nearby(magnitude: f64) -> Option<(u64, i32)> {
    // The binary exponent times log10(2), which is right or one too low.
    let estimate = (((magnitude.to_bits() >> 52) as i32 - 1023) * 78_913) >> 18;
    for exponent in estimate..=estimate + 1 {
        let significand = scale(magnitude, usize::try_from(PRECISION - 1 - exponent).ok()?)?;
        if significand < TOO_MANY_DIGITS {
            return Some((significand, exponent));
        }
    }
    None
}

#[cold]
fn round_any(magnitude: f64) -> (u64, i32) {
    struct Scientific(NumberText);
    impl Write for Scientific {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push(text.as_bytes());
            Ok(())
        }
    }
    let mut scientific = Scientific(NumberText::signed(false));
    // The writer above never fails.
    let _ = write!(scientific, "{magnitude:.*e}", PRECISION as usize - 1);
    let value = |text: &[u8]| {
        text.iter()
            .filter(|byte| byte.is_ascii_digit())
            .fold(0, |sum, byte| sum * 10 + u64::from(byte - b'0'))
    };
    let (significand, exponent) = scientific.0.split_at(PRECISION as usize + 1);
    (value(significand), value(exponent) as i32 * if exponent.contains(&b'-') { -1 } else { 1 })
}

/// `magnitude * 10^places` rounded exactly, or `None` if that takes more than 128-bit arithmetic.
#[inline]
fn scale(magnitude: f64, places: usize) -> Option<u64> {
    let power = *POWERS_OF_FIVE.get(places)?;
    let mantissa = magnitude.to_bits() & ((1 << 52) - 1) | 1 << 52;
    match 1075 - (magnitude.to_bits() >> 52) as i32 - places as i32 {
        ..=0 => None,
        128.. => Some(0),
        shift => shift_rounded(u128::from(mantissa) * u128::from(power), shift as u32).try_into().ok(),
    }
}

/// `value / 2^shift` with ties to even, for a value below 2^127 and a shift from 1 to 127.
#[inline]
pub(super) fn shift_rounded(value: u128, shift: u32) -> u128 {
    (value + (1 << (shift - 1)) - 1 + (value >> shift & 1)) >> shift
}
