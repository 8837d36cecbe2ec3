//! The compiled patterns of a state, found by their text.

use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::ptr::NonNull;

use allocator_api2::boxed::Box;

use super::{LuaResult, Vm};
use crate::heap::{Gc, Heap, LuaString};
use crate::memory::{Allocator, OutOfMemory};
use crate::pattern::{Caret, Program};

const SETS: usize = 64;
const WAYS: usize = 4;
/// The program of a text up to this long outlives the string, which scripts often build again.
const REMEMBERED: usize = 64;

struct Counted {
    program: Program,
    owners: Cell<usize>,
    allocator: Allocator,
    length: usize,
    /// The text, if it is short.
    start: [u8; REMEMBERED],
}

/// A share in a program, which stays usable when a callback drives it out of the cache.
pub struct Pattern(NonNull<Counted>);

impl Pattern {
    fn compile(text: &[u8], caret: Caret, allocator: Allocator) -> Result<Self, OutOfMemory> {
        let (program, length) = (Program::compile(text, caret, allocator)?, text.len());
        let start = std::array::from_fn(|index| text.get(index).copied().unwrap_or(0));
        let counted = Counted { program, owners: 1.into(), allocator, length, start };
        Ok(Self(Box::leak(Box::try_new_in(counted, allocator).map_err(|_| OutOfMemory)?).into()))
    }

    #[inline(always)]
    fn counted(&self) -> &Counted {
        // SAFETY: the block lives as long as it has an owner.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn share(&self) -> Self {
        self.counted().owners.update(|owners| owners + 1);
        Self(self.0)
    }

    fn short_text(&self) -> Option<&[u8]> {
        self.counted().start.get(..self.counted().length)
    }

    #[cold]
    fn free(&mut self) {
        let allocator = self.counted().allocator;
        // SAFETY: `compile` leaked this box, and its last owner is being dropped.
        drop(unsafe { Box::from_raw_in(self.0.as_ptr(), allocator) });
    }
}

impl Deref for Pattern {
    type Target = Program;

    #[inline(always)]
    fn deref(&self) -> &Program {
        &self.counted().program
    }
}

impl Drop for Pattern {
    #[inline(always)]
    fn drop(&mut self) {
        self.counted().owners.update(|owners| owners - 1);
        if self.counted().owners.get() == 0 {
            self.free();
        }
    }
}

#[derive(Default)]
struct Entry {
    text: Cell<Option<Gc<LuaString>>>,
    pattern: Cell<Option<Pattern>>,
}

impl Entry {
    #[inline(always)]
    fn pattern(&self) -> Option<Pattern> {
        // SAFETY: nothing writes to the cell while the count is raised.
        unsafe { (*self.pattern.as_ptr()).as_ref().map(Pattern::share) }
    }
}

/// Keeps no string alive, and takes no room until it is used.
#[derive(Default)]
pub(super) struct PatternCache(OnceCell<Box<[[Entry; WAYS]; SETS], Allocator>>);

impl PatternCache {
    /// The two readings of one text fall into different sets, so an entry need not say which it is.
    #[inline(always)]
    fn set(&self, text: Gc<LuaString>, caret: Caret) -> Option<&[Entry; WAYS]> {
        Some(&self.0.get()?[(text.hash() as usize ^ caret as usize) % SETS])
    }

    #[inline(always)]
    fn find(&self, text: Gc<LuaString>, caret: Caret) -> Option<Pattern> {
        self.set(text, caret)?.iter().find(|entry| entry.text.get() == Some(text))?.pattern()
    }

    /// Finds the program of an earlier string with the same bytes.
    fn adopt(&self, text: Gc<LuaString>, caret: Caret) -> Option<Pattern> {
        self.set(text, caret)?.iter().find_map(|entry| {
            let pattern = entry.pattern().filter(|pattern| pattern.short_text() == Some(text.bytes()));
            pattern.inspect(|_| entry.text.set(Some(text)))
        })
    }

    fn add(&self, text: Gc<LuaString>, caret: Caret, allocator: Allocator) -> Result<Pattern, OutOfMemory> {
        if self.0.get().is_none() {
            let sets = Box::try_new_in(std::array::from_fn(|_| Default::default()), allocator);
            self.0.set(sets.map_err(|_| OutOfMemory)?).map_err(|_| OutOfMemory)?;
        }
        let pattern = Pattern::compile(text.bytes(), caret, allocator)?;
        // Entries move back as far as the first gap, or the oldest drops out.
        let mut carried = (Some(text), Some(pattern.share()));
        for entry in self.set(text, caret).into_iter().flatten() {
            carried = (entry.text.replace(carried.0), entry.pattern.replace(carried.1));
            if carried.1.is_none() {
                break;
            }
        }
        Ok(pattern)
    }

    fn entries(&self) -> &[Entry] {
        self.0.get().map_or(&[], |sets| sets.as_flattened())
    }

    pub fn forget_unmarked(&self, heap: &Heap) {
        for entry in self.entries() {
            if entry.text.get().is_some_and(|text| !heap.is_marked(text)) {
                entry.text.set(None);
                entry.pattern.set(entry.pattern.take().filter(|pattern| pattern.short_text().is_some()));
            }
        }
    }

    /// Frees the programs that are not in use.
    pub fn clear(&self) {
        for entry in self.entries() {
            entry.text.set(None);
            entry.pattern.set(None);
        }
    }
}

impl Vm {
    /// The program for `text`, which must be reachable.
    #[inline(always)]
    pub fn pattern(&self, text: Gc<LuaString>, caret: Caret) -> LuaResult<Pattern> {
        self.patterns.find(text, caret).map_or_else(|| self.compile_pattern(text, caret), Ok)
    }

    #[cold]
    fn compile_pattern(&self, text: Gc<LuaString>, caret: Caret) -> LuaResult<Pattern> {
        let compile = || self.allocating(|heap| self.patterns.add(text, caret, heap.allocator));
        self.patterns.adopt(text, caret).map_or_else(compile, Ok)
    }
}
