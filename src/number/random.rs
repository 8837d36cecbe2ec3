//! The sequence of glibc's `rand`, so that a seeded script gives what it gives on 5.1.
//!
//! Each word is the sum of those 3 and 31 places before it.

use std::cell::Cell;

const SHORT_LAG: usize = 3;
const LONG_LAG: usize = 31;
/// The last words are kept in a ring of this size.
const RING: usize = 32;
const LARGEST: u32 = i32::MAX as u32;

/// The default is the sequence of seed 1.
#[derive(Default)]
pub struct Random {
    words: [Cell<u32>; RING],
    /// The index of the next word, or zero before the first seeding.
    next: Cell<usize>,
}

impl Random {
    #[cold]
    pub fn seed(&self, seed: i32) {
        let mut word = if seed == 0 { 1 } else { i64::from(seed) };
        for slot in &self.words[..LONG_LAG] {
            slot.set(word as u32);
            word = (word * 16_807).rem_euclid(LARGEST.into());
        }
        for index in 0..SHORT_LAG {
            self.words[(LONG_LAG + index) % RING].set(self.words[index].get());
        }
        self.next.set(LONG_LAG + SHORT_LAG);
        for _ in 0..10 * LONG_LAG {
            self.step();
        }
    }

    #[inline(always)]
    fn step(&self) -> u32 {
        let index = self.next.replace(self.next.get() + 1);
        let before = |lag: usize| self.words[(index - lag) % RING].get();
        let word = before(SHORT_LAG).wrapping_add(before(LONG_LAG));
        self.words[index % RING].set(word);
        word
    }

    /// A number from 0 up to, but not including, 1.
    #[inline]
    pub fn fraction(&self) -> f64 {
        if self.next.get() == 0 {
            self.seed(1);
        }
        match self.step() >> 1 {
            LARGEST => 0.0,
            drawn => f64::from(drawn) / f64::from(LARGEST),
        }
    }

    /// The integer from `low` to `high` that a fraction stands for.
    #[inline]
    pub fn scale(fraction: f64, low: i32, high: i32) -> i64 {
        super::truncate(fraction * (f64::from(high) - f64::from(low) + 1.0)) + i64::from(low)
    }
}
