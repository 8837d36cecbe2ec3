//! Nested records and lists, stored flat so that no depth costs native stack.

use std::fmt;

use crate::memory::{Allocator, List, OutOfMemory, append_formatted};

/// The value of an [`Item`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    /// A field that is not there.
    Absent,
    /// True or false.
    Boolean(bool),
    /// A position, a count, or a number of the program's.
    Number(f64),
    /// Bytes, which need not be UTF-8.
    Text(&'a [u8]),
    /// Children with keys.
    Record,
    /// Children in order.
    List,
}

#[derive(Clone, Copy)]
enum Stored {
    Boolean(bool),
    Number(f64),
    Text {
        start: usize,
        length: u32,
    },
    /// Its descendants follow it, up to `end`. While it is open, `end` holds its parent.
    Group {
        is_list: bool,
        end: usize,
    },
}

/// A record, built from first to last: what is added goes into the innermost open group.
pub struct Document {
    entries: List<(&'static str, Stored)>,
    bytes: List<u8>,
    open: usize,
}

pub(super) type Added = Result<(), OutOfMemory>;

impl Document {
    pub(super) fn new(allocator: Allocator) -> Result<Self, OutOfMemory> {
        let mut document = Self { entries: List::new(allocator), bytes: List::new(allocator), open: 0 };
        document.record("").map(|()| document)
    }

    fn group(&mut self, key: &'static str, is_list: bool) -> Added {
        let parent = std::mem::replace(&mut self.open, self.entries.len());
        self.entries.push((key, Stored::Group { is_list, end: parent }))
    }

    /// Opens a record. In a list, the key is empty.
    pub(super) fn record(&mut self, key: &'static str) -> Added {
        self.group(key, false)
    }

    pub(super) fn list(&mut self, key: &'static str) -> Added {
        self.group(key, true)
    }

    pub(super) fn close(&mut self) {
        let length = self.entries.len();
        if let Stored::Group { end, .. } = &mut self.entries[self.open].1 {
            self.open = std::mem::replace(end, length);
        }
    }

    /// A list with a record for each of `members`, which `fill` gives its fields.
    pub(super) fn records<T>(
        &mut self,
        key: &'static str,
        members: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(&mut Self, T) -> Added,
    ) -> Added {
        self.list(key)?;
        for member in members {
            self.record("")?;
            fill(self, member)?;
            self.close();
        }
        self.close();
        Ok(())
    }

    pub(super) fn boolean(&mut self, key: &'static str, value: bool) -> Added {
        self.entries.push((key, Stored::Boolean(value)))
    }

    pub(super) fn number(&mut self, key: &'static str, value: impl Into<f64>) -> Added {
        self.entries.push((key, Stored::Number(value.into())))
    }

    pub(super) fn text(&mut self, key: &'static str, text: impl AsRef<[u8]>) -> Added {
        self.written(key, |bytes| bytes.extend_from_slice(text.as_ref()))
    }

    pub(super) fn optional_text(&mut self, key: &'static str, text: Option<&[u8]>) -> Added {
        text.map_or(Ok(()), |text| self.text(key, text))
    }

    pub(super) fn formatted(&mut self, key: &'static str, text: fmt::Arguments) -> Added {
        self.written(key, |bytes| append_formatted(bytes, text))
    }

    fn written(&mut self, key: &'static str, write: impl FnOnce(&mut List<u8>) -> Added) -> Added {
        let start = self.bytes.len();
        write(&mut self.bytes)?;
        let length = (self.bytes.len() - start).try_into().or(Err(OutOfMemory))?;
        self.entries.push((key, Stored::Text { start, length }))
    }

    pub fn root(&self) -> Item<'_> {
        Item { document: self, index: 0 }
    }
}

/// A record, a list or a plain value in a report.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    document: &'a Document,
    /// Past the entries for an absent field.
    index: usize,
}

impl<'a> Item<'a> {
    /// The name of the field that this is. It is empty in a list.
    pub fn key(self) -> &'static str {
        self.document.entries.get(self.index).map_or("", |entry| entry.0)
    }

    /// What this is.
    pub fn datum(self) -> Datum<'a> {
        match self.document.entries.get(self.index).map(|entry| entry.1) {
            None => Datum::Absent,
            Some(Stored::Boolean(value)) => Datum::Boolean(value),
            Some(Stored::Number(value)) => Datum::Number(value),
            Some(Stored::Text { start, length }) => {
                Datum::Text(&self.document.bytes[start..][..length as usize])
            }
            Some(Stored::Group { is_list, .. }) => {
                if is_list {
                    Datum::List
                } else {
                    Datum::Record
                }
            }
        }
    }

    /// The bytes, if this is text.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        if let Datum::Text(bytes) = self.datum() { Some(bytes) } else { None }
    }

    /// The number, if this is one.
    pub fn as_number(self) -> Option<f64> {
        if let Datum::Number(number) = self.datum() { Some(number) } else { None }
    }

    /// The fields of a record or the members of a list.
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let at = move |index| (index < self.end()).then_some(Self { index, ..self });
        std::iter::successors(at(self.index + 1), move |child| at(child.end()))
    }

    /// The field called `key`, which may be [`Datum::Absent`].
    pub fn field(self, key: &str) -> Self {
        let absent = Self { index: self.document.entries.len(), ..self };
        self.children().find(|child| child.key() == key).unwrap_or(absent)
    }

    pub(crate) fn count(self, key: &str) -> usize {
        self.field(key).as_number().unwrap_or(0.0) as usize
    }

    pub(super) fn bytes(self, key: &str) -> &'a [u8] {
        self.field(key).as_bytes().unwrap_or_default()
    }

    /// A field whose text is one of ours.
    pub(super) fn word(self, key: &str) -> &'a str {
        str::from_utf8(self.bytes(key)).unwrap_or_default()
    }

    /// This item and all inside it, parents first.
    pub(crate) fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index..self.end()).map(move |index| Self { index, ..self })
    }

    /// Whether `later`, which does not come before this item, is inside it.
    pub(crate) fn contains(self, later: Self) -> bool {
        later.index < self.end()
    }

    fn end(self) -> usize {
        match self.document.entries.get(self.index) {
            Some(&(_, Stored::Group { end, .. })) => end,
            _ => self.index + 1,
        }
    }
}
