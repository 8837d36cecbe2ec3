//! Nodes of one type, kept together and named by small typed indices.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use crate::memory::{Allocator, List, OutOfMemory};

/// Names a `T` in its [`Arena`].
pub struct Id<T>(NonZeroU32, PhantomData<T>);

impl<T> Id<T> {
    /// An arena holds fewer nodes than its source has bytes, so the index fits.
    #[inline]
    fn new(index: usize) -> Self {
        Self(NonZeroU32::new(index as u32 + 1).unwrap_or(NonZeroU32::MAX), PhantomData)
    }

    /// How many nodes were added before this one.
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// The node that was added `count` nodes later.
    #[inline]
    pub fn plus(self, count: usize) -> Self {
        Self::new(self.index() + count)
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

pub struct Arena<T>(List<T>);

impl<T> Arena<T> {
    pub fn new(allocator: Allocator) -> Self {
        Self(List::new(allocator))
    }

    pub fn reserve(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        self.0.reserve(additional)
    }

    #[inline(always)]
    pub fn add(&mut self, node: T) -> Result<Id<T>, OutOfMemory> {
        let id = self.next_id();
        self.0.push(node)?;
        Ok(id)
    }

    /// The name that the next node will get.
    #[inline]
    pub fn next_id(&self) -> Id<T> {
        Id::new(self.0.len())
    }

    pub fn nodes(&self) -> &[T] {
        &self.0
    }
}

impl<T> Index<Id<T>> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}

impl<T> IndexMut<Id<T>> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.0[id.index()]
    }
}
