//! What the debug interface shows of a thread: its levels, and their names and variables.

use std::cell::Cell;
use std::ffi::CStr;

use super::frames::Frame;
use super::{Buffer, LuaResult};
use crate::bytecode::{Instruction, Opcode};
use crate::chunk_name::{self, RUNTIME_WIDTH};
use crate::heap::{Gc, LuaString, Thread, Value};

/// A traceback shows this many levels at its start, and this many at its end.
const FIRST_LEVELS: usize = 12;
const LAST_LEVELS: usize = 10;

/// One level of a thread, as 5.1 counts them.
#[derive(Clone, Copy)]
pub enum Level {
    Frame(Frame),
    /// A call that a tail call replaced.
    Replaced,
}

/// What a caller calls a function. A zero byte follows `name`.
#[derive(Clone, Copy)]
pub struct FunctionName {
    /// `global`, `local`, `field`, `upvalue` or `method`.
    pub kind: &'static str,
    pub name: &'static [u8],
}

/// What `debug.getinfo` and `lua_getinfo` say of a function wherever it is called.
pub struct FunctionFacts {
    /// `Lua`, `main`, `C` or `tail`.
    pub what: &'static CStr,
    /// The chunk's name. It lives as long as the function, and a zero byte follows it.
    pub source: &'static [u8],
    pub first_line: i32,
    pub last_line: i32,
    pub upvalues: i32,
}

impl FunctionFacts {
    /// `function` is nil for a call that a tail call replaced.
    pub fn of(function: Value) -> Self {
        let Some(closure) = function.as_closure() else {
            let (what, source) = if function.is_nil() { (c"tail", c"=(tail call)") } else { (c"C", c"=[C]") };
            let upvalues = function.as_native().map_or(0, |native| native.upvalues().len() as i32);
            return Self { what, source: source.to_bytes(), first_line: -1, last_line: -1, upvalues };
        };
        let origin = &closure.prototype.origin;
        Self {
            what: if origin.first_line == 0 { c"main" } else { c"Lua" },
            source: origin.chunk_name.bytes(),
            first_line: origin.first_line as i32,
            last_line: origin.last_line as i32,
            upvalues: closure.upvalues().len() as i32,
        }
    }
}

/// A name as messages show it, with a zero byte after it. It lives as long as its prototype.
pub(super) fn printable(name: Option<Gc<LuaString>>) -> &'static [u8] {
    name.map_or(c"?".to_bytes(), |name| crate::c_text::before_zero(name.bytes()))
}

impl Level {
    /// Level 0 is the running function.
    #[inline]
    pub fn at(thread: Gc<Thread>, mut level: usize) -> Option<Self> {
        for frame in Frame::all(thread) {
            match level.checked_sub(1 + frame.tail_calls()) {
                Some(rest) => level = rest,
                None => return Some(if level == 0 { Self::Frame(frame) } else { Self::Replaced }),
            }
        }
        None
    }

    /// The same for a level that a script or C gives. As in 5.1, a negative one reads as a tail call.
    pub fn at_signed(thread: Gc<Thread>, level: i32) -> Option<Self> {
        usize::try_from(level).map_or(Some(Self::Replaced), |level| Self::at(thread, level))
    }

    pub fn frame(self) -> Option<Frame> {
        if let Self::Frame(frame) = self { Some(frame) } else { None }
    }

    /// For `DebugRecord::i_ci`.
    #[cfg(feature = "capi")]
    pub fn token(self) -> i32 {
        self.frame().map_or(0, |frame| frame.base.0 as i32)
    }

    /// A token of a call that has ended gives `Replaced`.
    #[cfg(feature = "capi")]
    pub fn from_token(thread: Gc<Thread>, token: i32) -> Self {
        let base = crate::heap::StackOffset(token as usize);
        let frame = Frame::all(thread).take_while(|frame| token > 0 && frame.base >= base).last();
        frame.filter(|frame| frame.base == base).map_or(Self::Replaced, Self::Frame)
    }
}

impl Frame {
    pub fn name(self) -> Option<FunctionName> {
        if self.tail_calls() > 0 || self.link().pc().continuation().is_some() {
            return None;
        }
        let (prototype, index) = self.caller()?.instruction()?;
        let call = Instruction::from(prototype.code()[index]);
        let register = if call.opcode == Opcode::IterateCall { call.a - 4 } else { call.a };
        let (kind, name) = crate::compiler::describe_register(prototype, index, register.into())?;
        Some(FunctionName { kind, name: printable(name) })
    }

    /// Variable `number`, counted from 1: the locals in scope, then the other slots. A zero byte
    /// follows the name. A store needs [`crate::heap::Heap::touch`], and must be into a Lua frame.
    pub fn variable<'a>(self, number: usize) -> Option<(&'a [u8], &'a Cell<Value>)> {
        let slots = self.slots().cells(self.end.0.saturating_sub(self.base.0));
        let (mut rest, mut first_unnamed) = (number.checked_sub(1)?, 0);
        if let Some((prototype, index)) = self.instruction() {
            for local in
                prototype.locals().iter().filter(|local| (local.start..local.end).contains(&(index as u32)))
            {
                if rest == 0 {
                    return Some((printable(Some(local.name)), slots.get(usize::from(local.register))?));
                }
                (rest, first_unnamed) = (rest - 1, usize::from(local.register) + 1);
            }
        }
        Some((c"(*temporary)".to_bytes(), slots.get(first_unnamed.checked_add(rest)?)?))
    }
}

impl Buffer<'_> {
    /// Appends 5.1's traceback of `thread`, from level `first`. The thread must be reachable.
    pub fn push_traceback(&mut self, thread: Gc<Thread>, first: usize) -> LuaResult<()> {
        self.push(b"stack traceback:")?;
        let total: usize = Frame::all(thread).map(|frame| 1 + frame.tail_calls()).sum();
        let gap = first.max(FIRST_LEVELS);
        let resumed = if total > gap.saturating_add(LAST_LEVELS + 1) { total - LAST_LEVELS } else { gap };
        for number in (first..gap.min(total)).chain(resumed..total) {
            if number == resumed && resumed != gap {
                self.push(b"\n\t...")?;
            }
            self.push(b"\n\t")?;
            match Level::at(thread, number).and_then(Level::frame) {
                Some(frame) => self.push_frame(frame)?,
                None => self.push(b"(tail call): ?")?,
            }
        }
        Ok(())
    }

    fn push_frame(&mut self, frame: Frame) -> LuaResult<()> {
        match frame.prototype() {
            Some(_) => self.push_location(Some(frame))?,
            None => self.push(b"[C]: ")?,
        }
        match (frame.name(), frame.prototype()) {
            (Some(called), _) => self.push_all(&[&"in function '", &called.name, &"'"]),
            (None, None) => self.push(b"?"),
            (None, Some(prototype)) if prototype.origin.first_line == 0 => self.push(b"in main chunk"),
            (None, Some(prototype)) => {
                let source = chunk_name::shorten(prototype.origin.chunk_name.bytes(), RUNTIME_WIDTH);
                self.push_all(&[
                    &"in function <",
                    &&*source,
                    &":",
                    &(prototype.origin.first_line as usize),
                    &">",
                ])
            }
        }
    }
}
