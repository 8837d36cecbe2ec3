//! When to collect, which kind of collection, and how much work each step does.

use std::cell::Cell;

use super::Phase;
use crate::heap::{Gc, Heap, Signal, Thread};
use crate::memory::OutOfMemory;

/// Bytes allocated between the steps of a collection.
const STEP: usize = 32 * 1024;
/// Bytes marked or swept for each byte allocated, at the default step multiplier.
const SPEED: usize = 8;
/// The bounds on the bytes allocated between minor collections.
const NURSERY: std::ops::RangeInclusive<usize> = 256 * 1024..=4 * 1024 * 1024;
/// Old garbage is found after this many times the heap has been allocated, even if it never grows.
const TURNOVER: usize = 16;

/// What the collector may do besides collecting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Safety {
    /// Nobody holds a pointer into a stack, so stacks may shrink.
    SafePoint,
    /// An allocation is in progress, and nothing may move.
    Allocating,
}

/// Told that marking has ended, before anything is freed, so that it can drop weak references.
pub type Observer<'a> = &'a dyn Fn();

pub struct Pace {
    /// Bytes of objects, dead ones included until they are swept.
    pub(super) in_use: Cell<usize>,
    /// Bytes ever allocated.
    pub allocated: Cell<usize>,
    /// The value of `allocated` that asks for the next step.
    next_step: Cell<usize>,
    /// The values of `allocated` when the last marking ended, and the last major marking.
    marked_at: Cell<usize>,
    major_at: Cell<usize>,
    /// Bytes that compiled code has not had to allocate since the last major collection.
    avoided: Cell<usize>,
    /// Bytes that survived the last major collection.
    baseline: Cell<usize>,
    /// Steps that the current marking has taken beyond what the heap's size explains.
    overtime: Cell<usize>,
    /// Bytes of stacks and weak tables that this collection scanned, and the next will again.
    rescanned: Cell<usize>,
    /// Whether the major collection that the program last stepped has ended, until it is told so.
    stepped_has_ended: Cell<Option<bool>>,
    /// Some unclaimed upvalues are on no list.
    pub(super) lost_upvalues: Cell<bool>,
    /// `collectgarbage`'s settings.
    pub pause: Cell<i32>,
    pub step_multiplier: Cell<i32>,
    pub stopped: Cell<bool>,
    /// The count of finished collections.
    pub collections: Cell<usize>,
    /// Counts what the collector has done to live objects: weak entries cleared, and upvalues of dead
    /// threads closed. Either makes what compiled code holds in registers stale.
    pub changes: Cell<usize>,
    /// Threads that no collection has found dead, and those of them that are marked.
    pub threads: Cell<usize>,
    pub(super) marked_threads: Cell<usize>,
    /// New objects that would take [`Heap::bytes_allocated`] past this are refused.
    pub ceiling: Cell<usize>,
    /// Set when `ceiling` refused an allocation.
    pub hit_ceiling: Cell<bool>,
}

impl Pace {
    pub(super) fn count_change(&self) {
        self.changes.set(self.changes.get().wrapping_add(1));
    }

    pub(in crate::heap) fn new() -> Self {
        let zero = || Cell::new(0);
        Self {
            in_use: zero(),
            allocated: zero(),
            next_step: Cell::new(*NURSERY.start()),
            marked_at: zero(),
            major_at: zero(),
            baseline: zero(),
            overtime: zero(),
            rescanned: zero(),
            stepped_has_ended: Cell::new(None),
            lost_upvalues: Cell::new(false),
            pause: Cell::new(200),
            step_multiplier: Cell::new(200),
            stopped: Cell::new(false),
            collections: zero(),
            changes: zero(),
            avoided: zero(),
            threads: zero(),
            marked_threads: zero(),
            ceiling: Cell::new(usize::MAX),
            hit_ceiling: Cell::new(false),
        }
    }

    pub(super) fn note_rescan(&self, bytes: usize) {
        self.rescanned.set(self.rescanned.get() + bytes);
    }

    /// Bytes that survived the last collection. Exact once sweeping has ended.
    fn old_bytes(&self) -> usize {
        self.in_use.get().saturating_sub(self.allocated.get().saturating_sub(self.marked_at.get()))
    }

    fn wants_major(&self) -> bool {
        let baseline = self.baseline.get().max(*NURSERY.start());
        let threshold = (baseline / 100).saturating_mul(self.pause.get().max(0) as usize);
        let since_major = self.allocated.get().saturating_sub(self.major_at.get());
        // Marking takes time too, so it starts before the heap has reached the threshold.
        self.old_bytes() + self.old_bytes() / SPEED >= threshold
            || self.pause.get() <= 100
            || since_major.saturating_add(self.avoided.get()) > baseline * TURNOVER
    }

    fn nursery(&self) -> usize {
        let size =
            (self.baseline.get() / 4).clamp(*NURSERY.start(), *NURSERY.end()).max(2 * self.rescanned.get());
        // A smaller pause asks for a smaller heap.
        (size / 100 * self.pause.get().clamp(100, 200).saturating_sub(100) as usize).max(1024)
    }

    /// A multiplier of zero means no limit, as in 5.1.
    fn budget(&self, bytes: usize) -> isize {
        match self.step_multiplier.get() {
            ..=0 => isize::MAX,
            multiplier => {
                (bytes.saturating_mul(multiplier as usize) / 200).clamp(64, isize::MAX as usize) as isize
            }
        }
    }

    /// Whether nothing has been allocated, or avoided, since a wait for one byte.
    fn awaits_any_allocation(&self) -> bool {
        self.next_step.get() == self.allocated.get() + 1
    }

    fn wait(&self, bytes: usize) {
        self.next_step.set(self.allocated.get() + bytes);
    }
}

impl Heap {
    #[inline]
    pub(in crate::heap) fn count_allocation(&self, bytes: usize) {
        self.pace.in_use.set(self.pace.in_use.get() + bytes);
        self.pace.allocated.set(self.pace.allocated.get() + bytes);
        if self.wants_step() {
            self.signals.raise(Signal::Collect);
        }
    }

    /// For cells that were counted when their page was opened, but never used.
    pub(in crate::heap) fn take_back_allocation(&self, bytes: usize) {
        self.count_release(bytes);
        self.pace.allocated.set(self.pace.allocated.get() - bytes);
    }

    #[inline]
    pub(in crate::heap) fn count_release(&self, bytes: usize) {
        self.pace.in_use.set(self.pace.in_use.get() - bytes);
    }

    /// Brings the next step closer, for allocations that compiled code avoided.
    #[cfg(jit)]
    pub fn count_avoided(&self, bytes: usize) {
        self.pace.next_step.set(self.pace.next_step.get().saturating_sub(bytes));
        self.pace.avoided.set(self.pace.avoided.get().saturating_add(bytes));
        self.count_allocation(0);
    }

    #[inline]
    pub fn wants_step(&self) -> bool {
        self.pace.allocated.get() >= self.pace.next_step.get() && !self.pace.stopped.get()
    }

    /// Bytes of all objects that have not been freed.
    pub fn bytes_in_use(&self) -> usize {
        self.pace.in_use.get().saturating_sub(self.bytes_on_free_lists())
    }

    /// Bytes ever allocated, without the cells that were only made ready.
    pub fn bytes_allocated(&self) -> usize {
        self.pace.allocated.get().saturating_sub(self.bytes_on_free_lists())
    }

    #[inline]
    pub fn is_within_ceiling(&self, bytes: usize) -> bool {
        let fits = |allocated: usize| allocated.saturating_add(bytes) <= self.pace.ceiling.get();
        fits(self.pace.allocated.get()) || fits(self.bytes_allocated())
    }

    /// Refuses `bytes` more if they would pass the ceiling.
    #[inline]
    pub fn admit(&self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.is_within_ceiling(bytes) {
            return Ok(());
        }
        self.pace.hit_ceiling.set(true);
        Err(OutOfMemory)
    }

    /// Advances the current phase. Returns what is left of `budget`, or zero after marking.
    fn work(&self, budget: isize, safety: Safety, observer: Observer) -> isize {
        let pace = &self.pace;
        if self.collector.phase.get() == Phase::Sweeping {
            let left = self.sweep(budget);
            if left > 0 && self.collector.major.get() {
                pace.baseline.set(pace.old_bytes());
                pace.stepped_has_ended.update(|ended| ended.and(Some(true)));
            }
            return left;
        }
        pace.rescanned.set(0);
        let finished = self.with_marker(|marker| {
            (marker.budget, marker.safety) = (budget, safety);
            marker.advance()
        });
        if finished {
            observer();
            self.start_sweeping();
            pace.collections.set(pace.collections.get() + 1);
            pace.threads.set(pace.marked_threads.get());
            pace.marked_at.set(pace.allocated.get());
            pace.overtime.set(0);
            if self.collector.major.get() {
                pace.major_at.set(pace.allocated.get());
                pace.avoided.set(0);
            }
        }
        0
    }

    /// Does the work that allocation has earned since the last step.
    pub fn collect_step(&self, safety: Safety, observer: Observer) {
        let (pace, collector) = (&self.pace, &self.collector);
        let earned = pace.allocated.get().saturating_sub(pace.next_step.get()) + STEP;
        let budget = pace.budget(earned.saturating_mul(SPEED));
        if collector.phase.get() == Phase::Sweeping {
            let was_major = collector.major.get();
            // What a minor collection leaves unswept is little, and cheap to free.
            let budget = if was_major { budget } else { budget.saturating_mul(8) };
            if self.work(budget, safety, observer) <= 0 || was_major {
                return pace.wait(STEP);
            }
        }
        if collector.phase.get() == Phase::Idle {
            let young = pace.allocated.get().saturating_sub(pace.marked_at.get());
            if young + STEP < pace.nursery() && !pace.wants_major() && young >= STEP && earned < 2 * STEP {
                return pace.wait(pace.nursery() - young);
            }
            self.start_marking(pace.wants_major());
        }
        // Stores can turn objects gray faster than the usual pace scans them.
        if pace.allocated.get().saturating_sub(pace.marked_at.get())
            > pace.baseline.get() / 2 + 2 * pace.nursery()
        {
            pace.overtime.set(pace.overtime.get() + 1);
        }
        self.work(budget.saturating_mul(1 + pace.overtime.get() as isize), safety, observer);
        let lazy = collector.phase.get() == Phase::Sweeping && !collector.major.get();
        pace.wait(if lazy { pace.nursery() } else { STEP.max(pace.rescanned.get() / 2) });
    }

    /// A step that the program asks for. It also reports an end that other steps have brought about.
    pub fn collect_on_request(&self, bytes: usize, observer: Observer) -> bool {
        let ended = self.pace.stepped_has_ended.get() == Some(true)
            || self.collect_some(bytes, Safety::SafePoint, observer);
        self.pace.stepped_has_ended.set((!ended).then_some(false));
        ended
    }

    /// Does work worth `bytes` toward a major collection, and says whether that has ended.
    fn collect_some(&self, bytes: usize, safety: Safety, observer: Observer) -> bool {
        let (collector, budget) = (&self.collector, self.pace.budget(bytes));
        if !collector.major.get() {
            self.finish_collection(safety, observer);
        }
        if collector.phase.get() == Phase::Idle {
            self.start_marking(true);
        }
        if collector.phase.get() == Phase::Marking {
            self.work(budget, safety, observer);
        }
        let ended = collector.phase.get() == Phase::Sweeping && self.work(budget, safety, observer) > 0;
        self.pace.wait(if ended { self.pace.nursery() } else { STEP });
        ended
    }

    fn finish_collection(&self, safety: Safety, observer: Observer) {
        while self.collector.phase.get() != Phase::Idle {
            self.work(isize::MAX, safety, observer);
        }
    }

    /// Frees everything that is unreachable and needs no finalizer.
    pub fn collect_all(&self, safety: Safety, observer: Observer) {
        self.finish_collection(safety, observer);
        self.start_marking(true);
        self.finish_collection(safety, observer);
        self.pace.stepped_has_ended.set(None);
        self.pace.wait(self.pace.nursery());
    }

    /// Stress mode's collection: mostly whole minor ones, which expose a missing barrier or root
    /// at once, and now and then a major one in small steps.
    pub fn collect_for_stress(&self, safety: Safety, observer: Observer) {
        let collections = self.pace.collections.get();
        if self.collector.phase.get() != Phase::Idle && self.collector.major.get() || collections % 64 == 63 {
            self.collect_some(self.pace.in_use.get() / 16, safety, observer);
        } else if !self.pace.awaits_any_allocation() {
            self.finish_collection(safety, observer);
            self.start_marking(collections % 64 == 31 && self.pace.in_use.get() < 1 << 20);
            self.finish_collection(safety, observer);
        }
        // A minor collection finds nothing new until something has been allocated.
        self.pace.wait(1);
    }

    /// Stress mode's move of a stack. One that cannot move only makes the test weaker.
    pub fn move_stack_for_stress(&self, thread: Gc<Thread>) {
        let was_due = !self.pace.awaits_any_allocation();
        // Without pages the old stack is freed at once, and leaves nothing to collect.
        if self.resize_stack(thread, thread.capacity()).is_ok() && self.unpaged.get() && !was_due {
            self.pace.wait(1);
        }
    }
}
