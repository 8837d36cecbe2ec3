//! The set of all strings: chains that are split and merged a bucket at a time (linear hashing),
//! so that no insertion ever rehashes the whole set.

use std::cell::Cell;
use std::ptr;

use super::{Gc, LuaString};
use crate::memory::{Allocator, OutOfMemory};

type Bucket = Cell<Option<Gc<LuaString>>>;

const SMALLEST: usize = 512;
/// Buckets for each string. Short chains matter more than the bytes: each link is a cache miss.
const SPREAD: usize = 2;
/// The first strings get twice as many, while the buckets still fit a near cache.
const SPREAD_WIDER: usize = 8192;

pub(super) struct Interner {
    buckets: Cell<*mut Bucket>,
    /// One less than the power of two that is allocated.
    mask: Cell<usize>,
    /// Buckets in use: from half of those allocated to all. The rest share with their lower twin.
    used: Cell<usize>,
    count: Cell<usize>,
}

impl Interner {
    pub fn new(allocator: Allocator) -> Result<Self, OutOfMemory> {
        // SAFETY: a fresh allocation. Zero is an empty bucket.
        let buckets = unsafe {
            let buckets =
                allocator.resize(ptr::null_mut(), 0, SMALLEST * size_of::<Bucket>()).cast::<Bucket>();
            ptr::NonNull::new(buckets).ok_or(OutOfMemory)?.write_bytes(0, SMALLEST);
            buckets
        };
        Ok(Self {
            buckets: buckets.into(),
            mask: (SMALLEST - 1).into(),
            used: SMALLEST.into(),
            count: 0.into(),
        })
    }

    #[inline(always)]
    fn at(&self, index: usize) -> &Bucket {
        // SAFETY: all callers pass an index below `used`.
        unsafe { &*self.buckets.get().add(index) }
    }

    #[inline(always)]
    pub fn bucket(&self, hash: u32) -> &Bucket {
        let index = hash as usize & self.mask.get();
        self.at(std::hint::select_unpredictable(index < self.used.get(), index, index & self.mask.get() >> 1))
    }

    #[inline(always)]
    fn wanted(&self) -> usize {
        let count = self.count.get();
        (count + count.saturating_sub(SMALLEST / 2).min(SPREAD_WIDER)) * SPREAD
    }

    #[inline(always)]
    fn link(&self, string: Gc<LuaString>) {
        string.next.set(self.bucket(string.hash()).replace(Some(string)));
    }

    fn relink(&self, mut chain: Option<Gc<LuaString>>) {
        while let Some(string) = chain {
            chain = string.next.get();
            self.link(string);
        }
    }

    #[inline(always)]
    pub fn insert(&self, string: Gc<LuaString>, allocator: Allocator) {
        self.link(string);
        self.count.set(self.count.get() + 1);
        if self.wanted() > self.used.get() {
            self.split(allocator);
        }
    }

    #[inline]
    pub fn remove(&self, string: Gc<LuaString>) {
        let mut link = self.bucket(string.hash());
        while let Some(other) = link.get().filter(|&other| other != string) {
            // SAFETY: strings in a chain have not been freed.
            link = unsafe { &(*other.as_ptr()).next };
        }
        link.set(string.next.get());
        self.count.set(self.count.get() - 1);
    }

    /// If memory is refused the chains only get longer.
    #[cold]
    fn split(&self, allocator: Allocator) {
        for _ in 0..64 {
            let index = self.used.get();
            if index > self.mask.get() && !self.reallocate(2 * index, allocator) {
                return;
            }
            // SAFETY: the index is within the allocation.
            unsafe { self.buckets.get().add(index).write(Cell::new(None)) };
            self.used.set(index + 1);
            self.relink(self.at(index & self.mask.get() >> 1).take());
        }
    }

    /// Merges up to `limit` buckets if there are far too many. Returns how many it merged.
    pub fn shrink(&self, limit: usize, allocator: Allocator) -> usize {
        for merged in 0..limit {
            let used = self.used.get();
            if used <= SMALLEST.max(self.wanted() * 4)
                || (2 * used == self.mask.get() + 1 && !self.reallocate(used, allocator))
            {
                return merged;
            }
            let chain = self.at(used - 1).take();
            self.used.set(used - 1);
            self.relink(chain);
        }
        limit
    }

    /// Returns whether there is now room for `count` buckets. Zero frees them all.
    pub fn reallocate(&self, count: usize, allocator: Allocator) -> bool {
        let (old_size, size) = ((self.mask.get() + 1) * size_of::<Bucket>(), count * size_of::<Bucket>());
        // SAFETY: the buckets are a live block of `old_size` bytes.
        let moved = unsafe { allocator.resize(self.buckets.get().cast(), old_size, size) };
        if !moved.is_null() {
            self.buckets.set(moved.cast());
            self.mask.set(count - 1);
        }
        !moved.is_null()
    }
}
