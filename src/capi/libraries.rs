//! `lualib.h`: opening the standard libraries.

use std::ffi::c_int;

use super::State;
use crate::stdlib;

/// Opens all the standard libraries, and `bit`.
#[unsafe(no_mangle)]
pub extern "C" fn luaL_openlibs(L: State) {
    L.run(stdlib::open_all);
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_base(L: State) -> c_int {
    L.run(stdlib::base::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_table(L: State) -> c_int {
    L.run(stdlib::table::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_io(L: State) -> c_int {
    L.run(stdlib::io::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_os(L: State) -> c_int {
    L.run(stdlib::os::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_string(L: State) -> c_int {
    L.run(stdlib::string::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_math(L: State) -> c_int {
    L.run(stdlib::math::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_debug(L: State) -> c_int {
    L.run(stdlib::debug::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_package(L: State) -> c_int {
    L.run(stdlib::package::open) as c_int
}

#[unsafe(no_mangle)]
pub extern "C" fn luaopen_bit(L: State) -> c_int {
    L.run(stdlib::bit::open) as c_int
}
