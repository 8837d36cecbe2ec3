//! What tables and userdata can both do through their metatables.

use super::handle::Handle;
use super::{AnyUserData, Error, FromLua, FromLuaMulti, IntoLua, IntoLuaMulti, Result, Table, Value};

impl Handle {
    pub fn equals(&self, other: &Self) -> Result<bool> {
        let other = other.raw_in(self.lua())?;
        self.lua().run(|context| context.protect(|| context.stack.equal(self.raw(), other)))
    }

    pub fn display(&self) -> Result<String> {
        self.lua()
            .run(|context| String::from_raw(context.protect(|| context.stack.display(self.raw()))?, context))
    }

    /// The field `name`, which is about to be called.
    pub fn member(&self, name: &str) -> Result<Handle> {
        self.lua().run(|context| match context.index(self.raw(), name.into_raw(context)?)? {
            member if member.is_nil() => {
                Err(Error::runtime(format_args!("attempt to call nil field '{name}'")))
            }
            member => Ok(context.handle(member)),
        })
    }

    #[inline(always)]
    pub fn call<R: FromLuaMulti>(&self, arguments: impl IntoLuaMulti) -> Result<R> {
        self.lua().run(
            #[inline(always)]
            |context| context.call(self.raw(), arguments),
        )
    }
}

/// Keeps other crates from implementing [`ObjectLike`].
pub trait Sealed {
    /// Nothing outside the crate can use what this gives.
    fn sealed(&self) -> Inner<'_>;
}

pub struct Inner<'a>(&'a Handle);

impl Sealed for Table {
    fn sealed(&self) -> Inner<'_> {
        Inner(&self.0)
    }
}

impl Sealed for AnyUserData {
    fn sealed(&self) -> Inner<'_> {
        Inner(&self.0)
    }
}

/// Indexing and calling a [`Table`] or an [`AnyUserData`] as Lua code does.
///
/// ```
/// use perilune::{Lua, ObjectLike, Table};
///
/// let lua = Lua::new();
/// let account: Table = lua.load("{ total = 5, plus = function(self, n) return self.total + n end }").eval()?;
/// assert_eq!(account.call_method::<i32>("plus", 2)?, 7);
/// # Ok::<(), perilune::Error>(())
/// ```
pub trait ObjectLike: Sealed {
    /// `object[key]`.
    fn get<V: FromLua>(&self, key: impl IntoLua) -> Result<V> {
        let Inner(object) = self.sealed();
        object.lua().run(|context| V::from_raw(context.index(object.raw(), key.into_raw(context)?)?, context))
    }

    /// `object[key] = value`.
    fn set(&self, key: impl IntoLua, value: impl IntoLua) -> Result<()> {
        let Inner(object) = self.sealed();
        object.lua().run(|context| {
            let (key, value) = context.pair(key, value)?;
            context.assign(object.raw(), key, value)
        })
    }

    /// `object(arguments)`, through `__call`.
    fn call<R: FromLuaMulti>(&self, arguments: impl IntoLuaMulti) -> Result<R> {
        self.sealed().0.call(arguments)
    }

    /// `object.name(arguments)`.
    fn call_function<R: FromLuaMulti>(&self, name: &str, arguments: impl IntoLuaMulti) -> Result<R> {
        self.sealed().0.member(name)?.call(arguments)
    }

    /// `object:name(arguments)`.
    fn call_method<R: FromLuaMulti>(&self, name: &str, arguments: impl IntoLuaMulti) -> Result<R> {
        self.call_function(name, (self.to_value(), arguments))
    }

    /// [`ObjectLike::call`] in a coroutine that may wait for async callbacks.
    #[cfg(feature = "async")]
    fn call_async<R: FromLuaMulti>(&self, arguments: impl IntoLuaMulti) -> super::AsyncCallFuture<R> {
        super::AsyncCallFuture::new(Ok(self.sealed().0.clone()), arguments)
    }

    /// [`ObjectLike::call_function`] in a coroutine that may wait for async callbacks.
    #[cfg(feature = "async")]
    fn call_async_function<R: FromLuaMulti>(
        &self,
        name: &str,
        arguments: impl IntoLuaMulti,
    ) -> super::AsyncCallFuture<R> {
        super::AsyncCallFuture::new(self.sealed().0.member(name), arguments)
    }

    /// [`ObjectLike::call_method`] in a coroutine that may wait for async callbacks.
    #[cfg(feature = "async")]
    fn call_async_method<R: FromLuaMulti>(
        &self,
        name: &str,
        arguments: impl IntoLuaMulti,
    ) -> super::AsyncCallFuture<R> {
        self.call_async_function(name, (self.to_value(), arguments))
    }

    /// `tostring(object)`.
    fn to_string(&self) -> Result<String> {
        self.sealed().0.display()
    }

    /// The object as a [`Value`].
    fn to_value(&self) -> Value {
        let Inner(object) = self.sealed();
        object.lua().peek(|context| Value::rooting(object.raw(), context))
    }
}

impl ObjectLike for Table {}
impl ObjectLike for AnyUserData {}
