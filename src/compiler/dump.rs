//! Dumps. One holds a function's source, so loading it is compiling, and it needs no verifier.
//!
//! Stored dumps must load in every later release. Version 1, with little-endian numbers:
//!
//! ```text
//! 12 bytes   5.1's header, with format byte 0x50
//! u8         version
//! u64        length of the contents
//! u64        FNV-1a hash of the contents
//! contents:
//!   u32          the line on which the text starts, or 0 for a main function
//!   u32, bytes   the chunk name
//!   u32, bytes   the upvalues' names, each followed by a space
//!   bytes        the text, without comments
//! ```
//!
//! Upvalues are numbered as the text first mentions them, so they keep their order.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{le_u32, le_u64};

use super::{DUMP_MARK, LoadError, compile, explain, syntax_error};
use crate::c_text::before_zero;
use crate::heap::{Gc, Heap, Prototype};
use crate::memory::{List, OutOfMemory};
use crate::native_stack::StackFloor;
use crate::syntax::{Goal, Input, Lexer, TokenKind};

/// The signature, Lua's version, our format, the byte order, and the sizes of C's types.
const HEADER: &[u8; 12] = b"\x1BLua\x51\x50\x01\x04\x08\x04\x08\x00";
const VERSION: u8 = 1;
const LENGTH_START: usize = HEADER.len() + 1;
const CONTENTS_START: usize = LENGTH_START + 16;

const TRUNCATED: &str = "unexpected end in precompiled chunk";
const DAMAGED: &str = "bad checksum in precompiled chunk";

pub fn checksum(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xCBF2_9CE4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3))
}

/// Appends a dump of `prototype` to `out`.
pub fn dump(prototype: Gc<Prototype>, out: &mut List<u8>) -> Result<(), OutOfMemory> {
    let (origin, start) = (&prototype.origin, out.len());
    out.extend_from_slice(HEADER)?;
    out.push(VERSION)?;
    out.resize(start + CONTENTS_START, 0)?;
    out.extend_from_slice(&origin.first_line.to_le_bytes())?;
    let chunk_name = origin.chunk_name.bytes();
    out.extend_from_slice(&(chunk_name.len() as u32).to_le_bytes())?;
    out.extend_from_slice(chunk_name)?;
    let names = || prototype.upvalues().iter().map(|upvalue| upvalue.name.bytes());
    out.extend_from_slice(&names().map(|name| name.len() as u32 + 1).sum::<u32>().to_le_bytes())?;
    for name in names() {
        out.extend_from_slice(name)?;
        out.push(b' ')?;
    }
    strip(&origin.source.bytes()[origin.range.start as usize..origin.range.end as usize], out)?;
    let (head, contents) = out[start..].split_at_mut(CONTENTS_START);
    head[LENGTH_START..][..8].copy_from_slice(&(contents.len() as u64).to_le_bytes());
    head[LENGTH_START + 8..].copy_from_slice(&checksum(contents).to_le_bytes());
    Ok(())
}

/// Appends `text` with each gap between tokens cut to its line breaks, or to one space.
fn strip(text: &[u8], out: &mut List<u8>) -> Result<(), OutOfMemory> {
    let mut lexer = Lexer::new(Input::from_bytes(text), 0);
    let (mut line, mut in_gap) = (0, false);
    while let Some(token) = lexer.next() {
        let is_gap = matches!(token.kind, TokenKind::Space | TokenKind::Comment);
        if !is_gap {
            if in_gap && out.last() != Some(&b'\n') {
                out.push(b' ')?;
            }
            out.extend_from_slice(lexer.text(token.span))?;
        } else {
            out.resize(out.len() + (lexer.line() - line) as usize, b'\n')?;
        }
        (line, in_gap) = (lexer.line(), is_gap);
    }
    Ok(())
}

/// The first `length` bytes of the input, or all of it if it is shorter.
fn prefix<'a>(input: &'a mut Input, length: usize) -> &'a [u8] {
    input.byte(length - 1);
    &input.bytes()[..length.min(input.bytes().len())]
}

/// Reads a dump to its end, and returns where that is.
fn verify(input: &mut Input) -> Result<usize, &'static str> {
    let head = prefix(input, CONTENTS_START);
    match head {
        [DUMP_MARK, b'L', b'J', ..] => {
            return Err("chunk is LuaJIT bytecode, which Perilune does not run; load its source instead");
        }
        [DUMP_MARK, b'L', b'u', b'a', _, 0, ..] => {
            return Err("chunk is luac bytecode, which Perilune does not run; load its source instead");
        }
        _ if head.iter().zip(HEADER).any(|(found, wanted)| found != wanted) => {
            return Err("bad header in precompiled chunk");
        }
        _ if head.get(HEADER.len()).is_some_and(|&version| version != VERSION) => {
            return Err("unknown version in precompiled chunk; it is damaged or from a later Perilune");
        }
        _ => {}
    }
    let fields = head.get(LENGTH_START..).ok_or(TRUNCATED)?;
    let (_, (length, hash)) = (le_u64::<_, ()>, le_u64).parse(fields).map_err(|_| TRUNCATED)?;
    let end = CONTENTS_START.saturating_add(length as usize);
    let contents = prefix(input, end).get(CONTENTS_START..end).ok_or(TRUNCATED)?;
    if checksum(contents) == hash { Ok(end) } else { Err(DAMAGED) }
}

pub(super) fn load(
    heap: &Heap,
    input: &mut Input,
    given_name: &[u8],
    floor: StackFloor,
) -> Result<Gc<Prototype>, LoadError> {
    let end = verify(input);
    input.check().map_err(|error| explain(heap, given_name, error))?;
    let end = end.map_err(|why| refuse(heap, given_name, why))?;
    let contents = &input.bytes()[CONTENTS_START..end];
    let (text, (line, chunk_name, upvalues)) = (le_u32::<_, ()>, length_data(le_u32), length_data(le_u32))
        .parse(contents)
        .map_err(|_| refuse(heap, given_name, TRUNCATED))?;
    let goal = if line == 0 { Goal::Chunk } else { Goal::Function { line, upvalues } };
    compile(heap, &mut Input::from_bytes(text), goal, chunk_name, floor)
}

fn refuse(heap: &Heap, chunk_name: &[u8], why: &str) -> LoadError {
    let name: &[u8] = match before_zero(chunk_name) {
        [b'@' | b'=', name @ ..] => name,
        [DUMP_MARK, ..] => b"binary string",
        name => name,
    };
    syntax_error(heap.allocator, |text| {
        [name, b": ", why.as_bytes()].iter().try_for_each(|part| text.extend_from_slice(part))
    })
}
