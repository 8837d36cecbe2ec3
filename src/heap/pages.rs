//! Small objects: pages of equal cells, with a free list for each size class.
//!
//! A page is swept when its class next needs cells, so that sweeping warms the cache for the
//! allocations that follow. Nothing maps an address to its page, so a page needs no alignment and
//! can be as small as a fresh state wants.

use std::cell::Cell;
use std::ptr::{self, NonNull};

use super::valgrind::{self, Access};
use super::{Gc, Header, Heap, Kind};
use crate::memory::OutOfMemory;

/// The largest object that lives in a page.
pub const SMALL_LIMIT: usize = 1024;

const SIZES: [u16; 31] = [
    16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 144, 160, 176, 192, 208, 224, 240, 272,
    320, 384, 448, 528, 640, 768, 896, 1024,
];

/// Strings have classes of their own, because only they need work when freed.
pub const CLASS_COUNT: usize = 2 * SIZES.len();

const CLASS_BY_WORDS: [u8; SMALL_LIMIT / 8 + 1] = {
    let (mut table, mut words, mut class) = ([0; SMALL_LIMIT / 8 + 1], 0, 0);
    while words < table.len() {
        if words * 8 > SIZES[class] as usize {
            class += 1;
        }
        table[words] = class as u8;
        words += 1;
    }
    table
};

const SMALLEST_PAGE: usize = 512;
const LARGEST_PAGE: usize = 16 * 1024;

#[derive(Clone, Copy)]
pub struct SizeClass(u8);

impl SizeClass {
    /// `size` is from 16 to `SMALL_LIMIT`.
    #[inline(always)]
    pub const fn of(size: usize) -> Self {
        Self(if size <= 128 { (size.div_ceil(8) - 2) as u8 } else { CLASS_BY_WORDS[size.div_ceil(8)] })
    }

    #[inline(always)]
    pub(super) const fn of_string(size: usize) -> Self {
        Self(CLASS_BY_WORDS[size.div_ceil(8)] + SIZES.len() as u8)
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..CLASS_COUNT as u8).map(Self)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        // SAFETY: every constructor gives a class below the count.
        unsafe { std::hint::assert_unchecked((self.0 as usize) < CLASS_COUNT) };
        self.0 as usize
    }

    pub const fn size(self) -> usize {
        SIZES[self.index() % SIZES.len()] as usize
    }

    fn holds_strings(self) -> bool {
        self.index() >= SIZES.len()
    }
}

/// The header's `word` counts the cells from this one to the end of its list.
#[repr(C)]
pub struct FreeCell {
    header: Header,
    next: Option<Gc<FreeCell>>,
}

fn list_length(list: Option<Gc<FreeCell>>) -> usize {
    list.map_or(0, |cell| cell.header.word.get() as usize)
}

/// Describes the cells of `list` to valgrind, if it is listening. Sweeping reads what links them.
fn declare_cells(list: Option<Gc<FreeCell>>, size: usize, access: Access) {
    const LINKS: usize = size_of::<FreeCell>();
    let mut cells = std::iter::successors(list, |cell| cell.next);
    cells.all(|cell| valgrind::declare(access, cell.address() + LINKS, size - LINKS));
}

#[repr(C)]
struct Page {
    next: Cell<Option<Gc<Page>>>,
    /// The free cells, while the page is swept and not being allocated from.
    free: Cell<Option<Gc<FreeCell>>>,
    cells: u32,
    /// How many cells the heap's total counts as in use.
    counted: Cell<u32>,
}

impl Gc<Page> {
    fn objects(self, size: usize) -> impl DoubleEndedIterator<Item = Gc<Header>> {
        let first = self.tail::<u8>() as usize;
        // SAFETY: the page has this many cells of this size, and each starts with a header.
        (0..self.cells as usize).map(move |index| unsafe { Gc::from_address(first + index * size) })
    }
}

#[derive(Default)]
struct PageList {
    first: Cell<Option<Gc<Page>>>,
    last: Cell<Option<Gc<Page>>>,
}

impl PageList {
    fn push(&self, page: Gc<Page>) {
        page.next.set(self.first.replace(Some(page)));
        if page.next.get().is_none() {
            self.last.set(Some(page));
        }
    }

    fn pop(&self) -> Option<Gc<Page>> {
        self.first.get().inspect(|page| self.first.set(page.next.get()))
    }

    /// Moves all of `other` to the front.
    fn take_all(&self, other: &Self) {
        if let (Some(first), Some(last)) = (other.first.take(), other.last.get()) {
            last.next.set(self.first.replace(Some(first)));
            if last.next.get().is_none() {
                self.last.set(Some(last));
            }
        }
    }

    fn iter(&self) -> impl Iterator<Item = Gc<Page>> {
        std::iter::successors(self.first.get(), |page| page.next.get())
    }
}

/// The pages of one size class. Each page is on one list.
#[derive(Default)]
pub(super) struct ClassPages {
    /// Allocated from since the last collection. The first one owns the class's free list.
    young: PageList,
    unswept: PageList,
    available: PageList,
    /// Too full to be worth sweeping before the next major collection.
    full: PageList,
    bytes: Cell<usize>,
}

impl ClassPages {
    fn lists(&self) -> [&PageList; 4] {
        [&self.young, &self.unswept, &self.available, &self.full]
    }
}

/// Turns `object` into the head of a free list of `length` cells.
#[inline(always)]
fn free_cell(object: Gc<Header>, next: Option<Gc<FreeCell>>, length: u32) -> Option<Gc<FreeCell>> {
    let cell = FreeCell { header: Header::new(Kind::Free, 0, length), next };
    // SAFETY: the object is dead, and no cell is smaller than a `FreeCell`.
    Some(unsafe { Gc::create(NonNull::new_unchecked(object.as_ptr().cast()), cell) })
}

impl Heap {
    /// A cell, if one is ready without any work.
    #[inline(always)]
    pub(super) fn take_cell(&self, class: SizeClass) -> Option<NonNull<u8>> {
        let list = &self.free_cells[class.index()];
        let cell = list.get()?;
        list.set(cell.next);
        NonNull::new(cell.as_ptr().cast())
    }

    #[inline(always)]
    pub fn allocate_cell(&self, class: SizeClass) -> Result<NonNull<u8>, OutOfMemory> {
        self.take_cell(class).map_or_else(|| self.refill(class), Ok)
    }

    #[cold]
    fn refill(&self, class: SizeClass) -> Result<NonNull<u8>, OutOfMemory> {
        if self.unpaged.get() {
            return self.allocate_large(class.size());
        }
        self.admit(class.size())?;
        let pages = &self.pages[class.index()];
        // The bound keeps a run of full pages from becoming a long pause.
        for _ in 0..16 {
            if pages.available.first.get().is_some() || self.sweep_page(class, true).is_none() {
                break;
            }
        }
        let page = pages.available.pop().map_or_else(|| self.new_page(class), Ok)?;
        pages.young.push(page);
        self.count_allocation((page.cells - page.counted.replace(page.cells)) as usize * class.size());
        // Cells are taken without a word to valgrind, so from here on it only knows that they hold nothing.
        declare_cells(page.free.get(), class.size(), Access::Unwritten);
        self.free_cells[class.index()].set(page.free.take());
        self.take_cell(class).ok_or(OutOfMemory)
    }

    fn new_page(&self, class: SizeClass) -> Result<Gc<Page>, OutOfMemory> {
        let (pages, size) = (&self.pages[class.index()], class.size());
        let cells = (pages.bytes.get().clamp(SMALLEST_PAGE, LARGEST_PAGE) / size).max(1);
        let bytes = size_of::<Page>() + cells * size;
        let page =
            Page { next: Cell::new(None), free: Cell::new(None), cells: cells as u32, counted: Cell::new(0) };
        // SAFETY: a fresh block with room for the page and its cells, which are set up next.
        let page = unsafe {
            Gc::create(
                NonNull::new(self.allocator.resize(ptr::null_mut(), 0, bytes)).ok_or(OutOfMemory)?,
                page,
            )
        };
        let cells = page.objects(size).rev().zip(1..);
        page.free.set(cells.fold(None, |next, (object, length)| free_cell(object, next, length)));
        pages.bytes.set(pages.bytes.get() + bytes);
        self.reserve_gray();
        Ok(page)
    }

    fn free_page(&self, class: SizeClass, page: Gc<Page>) {
        let (held, bytes) =
            (&self.pages[class.index()].bytes, size_of::<Page>() + page.cells as usize * class.size());
        held.set(held.get() - bytes);
        valgrind::declare(Access::Unwritten, page.address(), bytes);
        // SAFETY: `new_page` allocated this many bytes, and the page is on no list.
        unsafe { self.allocator.resize(page.as_ptr().cast(), bytes, 0) };
    }

    /// Sweeps one page and returns its size, or `None` if the class has none left to sweep.
    pub(super) fn sweep_page(&self, class: SizeClass, keep_empty: bool) -> Option<usize> {
        let (pages, size) = (&self.pages[class.index()], class.size());
        let page = pages.unswept.pop()?;
        let (epoch, mut free, mut length) = (self.epoch.get(), None, 0);
        if class.holds_strings() {
            for object in page.objects(size).rev() {
                if object.kind == Kind::Free || self.release_if_dead(object) {
                    length += 1;
                    free = free_cell(object, free, length);
                }
            }
        } else {
            for object in page.objects(size).rev().filter(|object| object.mark.get() != epoch) {
                length += 1;
                free = free_cell(object, free, length);
            }
        }
        let live = page.cells - length;
        self.count_release((page.counted.replace(live) - live) as usize * size);
        page.free.set(free);
        declare_cells(free, size, Access::Forbidden);
        let bytes = page.cells as usize * size;
        if live == 0 && !keep_empty {
            self.free_page(class, page);
        } else if length * 8 < page.cells {
            pages.full.push(page);
        } else {
            pages.available.push(page);
        }
        Some(bytes)
    }

    /// Queues for sweeping every page that may hold an object that marking did not reach.
    pub(super) fn queue_pages(&self, major: bool) {
        for class in SizeClass::all() {
            let pages = &self.pages[class.index()];
            if major {
                pages.unswept.take_all(&pages.full);
                pages.unswept.take_all(&pages.available);
            }
            if let Some(page) = pages.young.first.get() {
                let unused = list_length(self.free_cells[class.index()].take());
                page.counted.set(page.counted.get() - unused as u32);
                self.take_back_allocation(unused * class.size());
                pages.unswept.take_all(&pages.young);
            }
        }
    }

    /// Bytes that are counted as allocated but still wait on a free list.
    pub(super) fn bytes_on_free_lists(&self) -> usize {
        SizeClass::all().map(|class| list_length(self.free_cells[class.index()].get()) * class.size()).sum()
    }

    pub(super) fn for_each_small_object(&self, visit: &mut impl FnMut(Gc<Header>)) {
        for class in SizeClass::all() {
            for page in self.pages[class.index()].lists().into_iter().flat_map(PageList::iter) {
                page.objects(class.size()).for_each(&mut *visit);
            }
        }
    }

    pub(super) fn free_all_pages(&self) {
        for class in SizeClass::all() {
            for list in self.pages[class.index()].lists() {
                while let Some(page) = list.pop() {
                    self.free_page(class, page);
                }
            }
        }
    }
}
