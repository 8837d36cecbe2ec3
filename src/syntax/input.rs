//! The bytes of a chunk, given whole or pulled from a reader as they are needed.

use std::ptr::NonNull;

use super::ParseError;
use crate::memory::{Allocator, List};

/// The longest chunk, so that offsets and lines fit in 31 bits. More counts as out of memory.
const SIZE_LIMIT: usize = i32::MAX as usize - 1;

/// A reader raised an error, which it keeps for its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReaderFailed;

/// A source of pieces of a chunk.
pub trait Reader {
    /// Moves to the next piece. This may run Lua and collect garbage.
    fn advance(&mut self) -> Result<(), ReaderFailed>;

    /// The current piece; an empty one ends the chunk. If there is no memory to copy it, a retry
    /// asks for it again, so it must outlive a collection.
    fn piece(&self) -> &[u8];
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Open,
    /// The current piece is not yet in the buffer.
    Refused,
    Ended,
    Failed,
}

struct Stream<'a> {
    reader: &'a mut dyn Reader,
    buffer: List<u8>,
    progress: Progress,
}

/// A chunk's bytes. It keeps all that it has read, so it can be parsed again.
pub struct Input<'a> {
    /// Bytes borrowed for `'a`, or the contents of the stream's buffer.
    view: NonNull<[u8]>,
    stream: Option<Stream<'a>>,
    out_of_memory: bool,
}

impl<'a> Input<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        let out_of_memory = bytes.len() > SIZE_LIMIT;
        Self { view: NonNull::from(if out_of_memory { &[] } else { bytes }), stream: None, out_of_memory }
    }

    pub fn from_reader(reader: &'a mut dyn Reader, allocator: Allocator) -> Self {
        let stream = Stream { reader, buffer: List::new(allocator), progress: Progress::Open };
        Self { stream: Some(stream), ..Self::from_bytes(b"") }
    }

    /// All that has been read so far.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the view is renewed whenever the buffer changes, which takes `&mut self`.
        unsafe { self.view.as_ref() }
    }

    /// The byte at `offset`, read now if need be. `None` is the end, or a failure: see `check`.
    #[inline(always)]
    pub fn byte(&mut self, offset: usize) -> Option<u8> {
        match self.bytes().get(offset) {
            Some(&byte) => Some(byte),
            None => self.read_to(offset),
        }
    }

    #[cold]
    fn read_to(&mut self, offset: usize) -> Option<u8> {
        while offset >= self.bytes().len() && self.pull() {}
        self.bytes().get(offset).copied()
    }

    /// Reads one more piece, and returns whether there was one.
    #[cold]
    pub fn pull(&mut self) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        if self.out_of_memory || matches!(stream.progress, Progress::Ended | Progress::Failed) {
            return false;
        }
        if stream.progress == Progress::Open && stream.reader.advance().is_err() {
            stream.progress = Progress::Failed;
            return false;
        }
        let piece = stream.reader.piece();
        self.out_of_memory =
            piece.len() > SIZE_LIMIT - stream.buffer.len() || stream.buffer.extend_from_slice(piece).is_err();
        self.view = NonNull::from(&*stream.buffer);
        stream.progress = match piece {
            [] => Progress::Ended,
            _ if self.out_of_memory => Progress::Refused,
            _ => Progress::Open,
        };
        stream.progress == Progress::Open
    }

    /// Says whether a failure cut the input short. After a lack of memory, reading may go on.
    pub fn check(&mut self) -> Result<(), ParseError> {
        if self.out_of_memory {
            self.out_of_memory = self.stream.is_none();
            return Err(ParseError::OutOfMemory);
        }
        match &self.stream {
            Some(Stream { progress: Progress::Failed, .. }) => Err(ParseError::ReaderFailed),
            _ => Ok(()),
        }
    }
}
