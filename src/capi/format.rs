//! The functions that take a format. Stable Rust cannot define a variadic function, so they start
//! in `variadic.c`, which comes back to [`perilune_push_formatted`].

use std::ffi::{c_int, c_void};

use super::{State, Text};
use crate::c_text::Address;
use crate::vm::{Buffer, Level, LuaResult, Piece, Status};

/// A `va_list`.
#[repr(C)]
pub struct Arguments([u8; 0]);

// Each takes the next argument, which must have that type.
unsafe extern "C" {
    fn perilune_next_int(arguments: *mut Arguments) -> c_int;
    fn perilune_next_double(arguments: *mut Arguments) -> f64;
    fn perilune_next_text(arguments: *mut Arguments) -> Text;
    fn perilune_next_pointer(arguments: *mut Arguments) -> *const c_void;
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "riscv64")]
macro_rules! jump {
    () => {
        "tail {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// rustc exports only its own symbols, so each C function gets a Rust one that jumps to it.
macro_rules! export {
    ($($name:ident => $target:ident,)*) => {$(
        unsafe extern "C" {
            fn $target();
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(jump!(), sym $target)
        }
    )*};
}

export! {
    lua_pushfstring => perilune_pushfstring,
    lua_pushvfstring => perilune_pushvfstring,
    luaL_error => perilune_error,
}

/// Pushes the formatted text or, if `raises`, raises it after the caller's location.
///
/// # Safety
/// The arguments are those that `format` asks for.
#[unsafe(no_mangle)]
unsafe extern "C" fn perilune_push_formatted(
    L: State,
    format: Text,
    arguments: *mut Arguments,
    raises: bool,
) -> Text {
    L.allocating(|stack| {
        let mut buffer = stack.vm.buffer();
        if raises {
            buffer.push_location(Level::at(stack.thread, 1).and_then(Level::frame))?;
        }
        // SAFETY: the caller's contract.
        unsafe { append_formatted(&mut buffer, format.bytes(), arguments)? };
        let string = buffer.finish()?;
        if raises {
            return Err(stack.vm.raise(Status::Runtime, string.into()));
        }
        stack.push(string).map(|()| Text::of(string.bytes()))
    })
}

/// # Safety
/// The arguments are those that `format` asks for.
unsafe fn append_formatted(
    buffer: &mut Buffer,
    mut format: &[u8],
    arguments: *mut Arguments,
) -> LuaResult<()> {
    while let Some(start) = format.iter().position(|&byte| byte == b'%').filter(|at| at + 1 < format.len()) {
        buffer.push(&format[..start])?;
        // SAFETY: the caller's contract.
        unsafe {
            match format[start + 1] {
                b's' => buffer.push(perilune_next_text(arguments).bytes()),
                b'd' => perilune_next_int(arguments).append_to(buffer),
                b'f' => perilune_next_double(arguments).append_to(buffer),
                b'c' => buffer.push(crate::c_text::before_zero(&[perilune_next_int(arguments) as u8])),
                b'p' => Address(perilune_next_pointer(arguments).addr()).append_to(buffer),
                b'%' => buffer.push_byte(b'%'),
                other => buffer.push(&[b'%', other]),
            }?;
        }
        format = &format[start + 2..];
    }
    buffer.push(format)
}
