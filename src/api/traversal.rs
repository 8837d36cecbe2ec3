//! Going through a table.

use std::marker::PhantomData;

use super::{FromLua, Result, Table};
use crate::heap::Position;

/// The iterator of [`Table::pairs`].
pub struct TablePairs<'a, K, V> {
    table: &'a Table,
    /// `None` once it has ended.
    position: Option<Position>,
    item: PhantomData<fn() -> (K, V)>,
}

/// The iterator of [`Table::sequence_values`].
pub struct TableSequence<'a, V> {
    table: &'a Table,
    /// `None` once it has ended.
    index: Option<i64>,
    item: PhantomData<fn() -> V>,
}

impl Table {
    /// Every key and value, without metamethods. Entries may be changed or removed meanwhile. If
    /// one is added, others may be skipped or repeated.
    ///
    /// ```
    /// let lua = perilune::Lua::new();
    /// let limits: perilune::Table = lua.load("{ cpu = 2, disk = 40 }").eval()?;
    /// let mut total = 0;
    /// for entry in limits.pairs::<String, u32>() {
    ///     total += entry?.1;
    /// }
    /// assert_eq!(total, 42);
    /// # Ok::<(), perilune::Error>(())
    /// ```
    pub fn pairs<K: FromLua, V: FromLua>(&self) -> TablePairs<'_, K, V> {
        TablePairs { table: self, position: Some(Position::START), item: PhantomData }
    }

    /// Calls `visit` with every key and value, until it fails.
    pub fn for_each<K: FromLua, V: FromLua>(&self, mut visit: impl FnMut(K, V) -> Result<()>) -> Result<()> {
        self.pairs().try_for_each(|entry| entry.and_then(|(key, value)| visit(key, value)))
    }

    /// Calls `visit` with each of [`Table::sequence_values`], until it fails.
    pub fn for_each_value<V: FromLua>(&self, mut visit: impl FnMut(V) -> Result<()>) -> Result<()> {
        self.sequence_values().try_for_each(|value| visit(value?))
    }

    /// The values from index 1 up to the first nil, without metamethods.
    pub fn sequence_values<V: FromLua>(&self) -> TableSequence<'_, V> {
        TableSequence { table: self, index: Some(1), item: PhantomData }
    }
}

impl<K: FromLua, V: FromLua> Iterator for TablePairs<'_, K, V> {
    type Item = Result<(K, V)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let position = self.position.take()?;
        let entry = self.table.0.lua().run(|context| {
            let Some((next, key, value)) = self.table.object().entry_from(position) else { return Ok(None) };
            self.position = Some(next);
            context.entry(key, value).map(Some)
        });
        entry.transpose()
    }
}

impl<V: FromLua> Iterator for TableSequence<'_, V> {
    type Item = Result<V>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.index.take()?;
        let item = self.table.0.lua().run(|context| {
            let value = context.heap().get_integer(self.table.object(), index);
            if value.is_nil() {
                return Ok(None);
            }
            self.index = Some(index + 1);
            V::from_raw(value, context).map(Some)
        });
        item.transpose()
    }
}
