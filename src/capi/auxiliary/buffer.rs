//! Building strings. Hosts write into a `luaL_Buffer`'s array directly. What overflows it goes to
//! a userdata on the stack, which is replaced by one twice as large when it is full.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use crate::capi::state::bytes_at;
use crate::capi::{Index, State, Text};
use crate::heap::{Gc, STRING_LIMIT, Userdata};
use crate::memory::copy_bytes;
use crate::vm::{LuaResult, Stack};

const ARRAY_SIZE: usize = 8192;

/// Contract: `luaL_buffinit` has set it up, and the host has kept `p` within `buffer`.
#[repr(C)]
pub struct luaL_Buffer {
    p: *mut u8,
    /// The number of bytes in the userdata. With none, there is no userdata.
    lvl: c_int,
    L: State,
    buffer: [MaybeUninit<u8>; ARRAY_SIZE],
}

impl luaL_Buffer {
    #[inline(always)]
    fn used(&self) -> usize {
        self.p as usize - self.buffer.as_ptr() as usize
    }

    #[inline(always)]
    fn set_used(&mut self, used: usize) {
        self.p = self.buffer.as_mut_ptr().wrapping_add(used).cast();
    }

    #[inline(always)]
    fn contents(&self) -> &[u8] {
        // SAFETY: the bytes before `p` have been written.
        unsafe { bytes_at(self.buffer.as_ptr().cast(), self.used()) }
    }

    /// `above` values of the host's lie on top of the userdata.
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], above: usize) {
        let used = self.used();
        if bytes.len() <= ARRAY_SIZE - used {
            // SAFETY: the bytes fit the rest of the array.
            unsafe { copy_bytes(self.buffer.as_mut_ptr().add(used).cast(), bytes) };
            self.set_used(used + bytes.len());
        } else {
            self.L.slowly(|stack| self.spill(stack, bytes, above));
        }
    }

    /// Appends the array's contents and then `bytes` to the userdata.
    fn spill(&mut self, stack: Stack, bytes: &[u8], above: usize) -> LuaResult<Gc<Userdata>> {
        let spilled = self.lvl as usize;
        let old = stack.peek(above).as_userdata().filter(|old| spilled > 0 && old.length >= spilled);
        if spilled > 0 && old.is_none() {
            return Err(stack.error(&[&"unbalanced use of the stack while a luaL_Buffer is in use"]));
        }
        let total = (spilled + self.used()).saturating_add(bytes.len());
        let store = match old {
            _ if total > STRING_LIMIT => return Err(stack.vm.out_of_memory()),
            Some(old) if total <= old.length => old,
            _ => {
                let new = stack.vm.new_userdata(total.max(2 * spilled), stack.environment())?;
                if let Some(old) = old {
                    // SAFETY: both have room for this many bytes.
                    unsafe { new.data().copy_from_nonoverlapping(old.data(), spilled) };
                    stack.set(stack.count() - above, new);
                } else {
                    stack.push(new)?;
                    stack.insert(stack.count() - above);
                }
                new
            }
        };
        // SAFETY: the userdata has room for `total` bytes.
        unsafe {
            copy_bytes(store.data().add(spilled), self.contents());
            copy_bytes(store.data().add(total - bytes.len()), bytes);
        }
        self.lvl = total as c_int;
        self.set_used(0);
        Ok(store)
    }
}

/// Starts an empty buffer. Until `luaL_pushresult` it may keep a value on top of the stack.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_buffinit(L: State, buffer: &mut luaL_Buffer) {
    (buffer.L, buffer.lvl) = (L, 0);
    buffer.set_used(0);
}

/// Room for LUAL_BUFFERSIZE bytes. Add those that were written with `luaL_addsize`.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_prepbuffer(buffer: &mut luaL_Buffer) -> *mut c_char {
    if buffer.used() > 0 {
        buffer.L.run(|stack| buffer.spill(stack, &[], 0));
    }
    buffer.p.cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn luaL_addlstring(buffer: &mut luaL_Buffer, bytes: *const c_char, length: usize) {
    // SAFETY: the host gives this many bytes.
    buffer.add(unsafe { bytes_at(bytes, length) }, 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn luaL_addstring(buffer: &mut luaL_Buffer, text: Text) {
    buffer.add(text.bytes(), 0);
}

/// Pops a string or number into the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_addvalue(buffer: &mut luaL_Buffer) {
    if let Some(string) = buffer.L.run(|stack| Index::TOP.to_string(stack)) {
        buffer.add(string.bytes(), 1);
    }
    buffer.L.stack().pop(1);
}

/// Ends the buffer, and pushes its contents as a string.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_pushresult(buffer: &mut luaL_Buffer) {
    buffer.L.allocating(|stack| {
        if buffer.lvl == 0 {
            return stack.push(stack.vm.intern(buffer.contents())?);
        }
        let store = buffer.spill(stack, &[], 0)?;
        // SAFETY: the userdata holds this many bytes, and is still on the stack.
        let string = stack.vm.intern(unsafe { bytes_at(store.data().cast(), buffer.lvl as usize) })?;
        stack.set(stack.count(), string);
        Ok(())
    });
    buffer.lvl = 0;
    buffer.set_used(0);
}

/// Pushes and returns a copy of `text` with every occurrence of `old` replaced by `replacement`.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_gsub(L: State, text: Text, old: Text, replacement: Text) -> Text {
    L.allocating(|stack| {
        let (text, old, mut buffer, mut done) = (text.bytes(), old.bytes(), stack.vm.buffer(), 0);
        for start in memchr::memmem::find_iter(text, old).take_while(|_| !old.is_empty()) {
            buffer.push_all(&[&&text[done..start], &replacement.bytes()])?;
            done = start + old.len();
        }
        buffer.push(&text[done..])?;
        let string = buffer.finish()?;
        stack.push(string).map(|()| Text::of(string.bytes()))
    })
}
