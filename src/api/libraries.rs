//! Making a state with its libraries, and adding modules to it.

use std::ops::{BitAnd, BitOr, BitOrAssign, BitXor};

use super::{Function, IntoLua, Lua, Result, Table};
use crate::stdlib::{self, LIBRARIES};

/// A set of standard libraries. The basic functions and `coroutine` are always there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StdLib(u8);

impl StdLib {
    /// No library.
    pub const NONE: Self = Self(0);
    /// `table`.
    pub const TABLE: Self = Self(1);
    /// `io`.
    pub const IO: Self = Self(1 << 1);
    /// `os`.
    pub const OS: Self = Self(1 << 2);
    /// `string`.
    pub const STRING: Self = Self(1 << 3);
    /// `bit`.
    pub const BIT: Self = Self(1 << 4);
    /// `math`.
    pub const MATH: Self = Self(1 << 5);
    /// `package`, with `require` and `module`.
    pub const PACKAGE: Self = Self(1 << 6);
    /// `debug`. It cannot cause undefined behaviour, but lets a script reach what others hide.
    pub const DEBUG: Self = Self(1 << 7);
    /// All libraries.
    pub const ALL: Self = Self(u8::MAX);
    /// All but `debug`. Scripts can still use files and run commands; see [`Lua::new_sandboxed`].
    pub const ALL_SAFE: Self = Self(Self::ALL.0 ^ Self::DEBUG.0);

    /// The libraries' names, in the order of their bits.
    const NAMES: [&str; 8] = ["table", "io", "os", "string", "bit", "math", "package", "debug"];

    /// Whether every library of `other` is in this set.
    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    fn has(self, name: &str) -> bool {
        Self::NAMES.iter().position(|&known| known == name).is_some_and(|bit| self.0 & 1 << bit != 0)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for StdLib {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

operators!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl BitOrAssign for StdLib {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Settings for [`Lua::new_with`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LuaOptions {
    /// Whether hot functions are compiled to machine code, in a build with the `jit` feature. On by
    /// default.
    pub jit: bool,
}

impl LuaOptions {
    /// The defaults.
    pub const fn new() -> Self {
        Self { jit: true }
    }

    /// Sets [`LuaOptions::jit`](#structfield.jit).
    #[must_use]
    pub const fn jit(mut self, enabled: bool) -> Self {
        self.jit = enabled;
        self
    }
}

impl Default for LuaOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl Lua {
    /// A state with the given libraries. It cannot load C modules.
    pub fn new_with(libraries: StdLib, options: LuaOptions) -> Result<Self> {
        let lua = Self::empty()?;
        lua.set_jit_enabled(options.jit);
        lua.open_libraries(str::is_empty)?;
        lua.load_std_libs(libraries).map(|()| lua)
    }

    /// A state for scripts that are not trusted: no files, commands, C modules, finalizers or
    /// `debug`. `require` finds only what [`Lua::preload_module`] or [`Lua::register_module`] adds.
    ///
    /// Run the scripts in a [`Request`](crate::Request) to bound their time and memory as well.
    ///
    /// ```
    /// let lua = perilune::Lua::new_sandboxed()?;
    /// assert!(lua.load("io == nil and os.execute == nil and os.time ~= nil").eval::<bool>()?);
    /// # Ok::<(), perilune::Error>(())
    /// ```
    pub fn new_sandboxed() -> Result<Self> {
        let lua = Self::empty()?;
        lua.run(|context| context.protect(|| stdlib::sandbox::open(context.stack))).map(|()| lua)
    }

    /// A state with all libraries, whose `require` also loads C modules. They take the `lua_*`
    /// functions from the program, which needs the `capi` feature and must export them.
    ///
    /// # Safety
    /// Scripts can run any native code.
    pub unsafe fn unsafe_new() -> Self {
        let lua = Self::new_with(StdLib::ALL, LuaOptions::new()).expect("a new state needs only memory");
        lua.peek(|context| context.vm().allows_unsafe.set(true));
        lua
    }

    /// Opens more libraries.
    pub fn load_std_libs(&self, libraries: StdLib) -> Result<()> {
        self.open_libraries(|name| libraries.has(name))
    }

    fn open_libraries(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut wanted = LIBRARIES.iter().filter(|(name, _)| is_wanted(name));
        self.run(|context| {
            context.protect(|| {
                wanted.try_for_each(|&(name, open)| stdlib::open_library(context.stack, name, open))
            })
        })
    }

    /// Turns the compiler to machine code on or off. Without the `jit` feature there is none.
    pub fn set_jit_enabled(&self, enabled: bool) {
        self.peek(|context| context.vm().set_jit_enabled(enabled));
    }

    fn loaded_modules(&self) -> Result<Table> {
        self.registry().raw_get("_LOADED")
    }

    /// Makes `require(name)` give `module`.
    pub fn register_module(&self, name: &str, module: impl IntoLua) -> Result<()> {
        self.loaded_modules()?.raw_set(name, module)
    }

    /// Makes the first `require(name)` call `open`, and give what that returns.
    pub fn preload_module(&self, name: &str, open: Function) -> Result<()> {
        self.loaded_modules()?.raw_get::<Table>("package")?.raw_get::<Table>("preload")?.raw_set(name, open)
    }

    /// Makes the next `require(name)` load the module again.
    pub fn unload_module(&self, name: &str) -> Result<()> {
        self.register_module(name, super::Nil)
    }
}
