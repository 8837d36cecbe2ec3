//! Executable memory. A page is never writable and executable at once.
//!
//! The mapping is private, so it works after `fork`. Only the OS thread that runs the state runs
//! its code, and none of that is running while a page is being written.

use std::ops::Range;
use std::ptr::{self, NonNull};

/// The most machine code that one state holds.
const CAPACITY: usize = 32 << 20;
const ALIGNMENT: usize = 32;
const PAGE: usize = 4096;

/// A unit's machine code, as offsets in its [`CodeMemory`].
pub struct Code(Range<usize>);

pub struct CodeMemory {
    start: NonNull<u8>,
    /// In order, and never adjacent.
    free: Vec<Range<usize>>,
}

/// The system refuses executable memory.
pub struct Refused;

impl CodeMemory {
    pub fn reserve() -> Result<Self, Refused> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping at an address of the system's choice.
        let start = unsafe { libc::mmap(ptr::null_mut(), CAPACITY, libc::PROT_NONE, flags, -1, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or(Refused)?;
        Ok(Self { start, free: std::iter::once(0..CAPACITY).collect() })
    }

    /// `None` if there is no room. After a refusal, earlier code may no longer be executable.
    pub fn place(&mut self, bytes: &[u8]) -> Result<Option<Code>, Refused> {
        let size = bytes.len().next_multiple_of(ALIGNMENT);
        let Some(index) = self.free.iter().position(|run| run.len() >= size) else { return Ok(None) };
        let offset = self.free[index].start;
        self.free[index].start += size;
        self.free.retain(|run| !run.is_empty());
        let pages = offset / PAGE * PAGE..(offset + size).next_multiple_of(PAGE);
        // SAFETY: the pages are within the mapping, and the bytes written belong to no other code.
        unsafe {
            let protect = |access| match libc::mprotect(
                self.start.add(pages.start).as_ptr().cast(),
                pages.len(),
                access,
            ) {
                0 => Ok(()),
                _ => Err(Refused),
            };
            protect(libc::PROT_READ | libc::PROT_WRITE)?;
            self.start.add(offset).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            protect(libc::PROT_READ | libc::PROT_EXEC)?;
        }
        Ok(Some(Code(offset..offset + size)))
    }

    pub fn address(&self, code: &Code) -> usize {
        self.start.as_ptr() as usize + code.0.start
    }

    pub fn release(&mut self, Code(mut run): Code) {
        let index = self.free.partition_point(|other| other.end < run.start);
        while self.free.get(index).is_some_and(|other| other.start <= run.end) {
            let other = self.free.remove(index);
            run = run.start.min(other.start)..run.end.max(other.end);
        }
        self.free.insert(index, run);
    }
}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        // SAFETY: the state is closing, so none of the code runs again.
        unsafe { libc::munmap(self.start.as_ptr().cast(), CAPACITY) };
    }
}
