//! Closures and values that become Lua objects only when they are converted, so that making one needs
//! no state.

use super::{AnyUserData, FromLuaMulti, Function, IntoLua, IntoLuaMulti, Lua, MaybeSend, Result, Value};

struct Deferred<F>(F);

impl<F: FnOnce(&Lua) -> Result<Value>> IntoLua for Deferred<F> {
    fn into_lua(self, lua: &Lua) -> Result<Value> {
        self.0(lua)
    }
}

/// A closure that takes the parts of the tuple `A` as its parameters.
pub trait Spread<A> {
    type Output;

    fn call(&self, arguments: A) -> Self::Output;
}

/// The same for one that changes its captures.
pub trait SpreadMut<A> {
    type Output;

    fn call(&mut self, arguments: A) -> Self::Output;
}

macro_rules! spread {
    ($(($($part:ident $value:ident),*))*) => {$(
        impl<Closure: Fn($($part),*) -> R, R, $($part),*> Spread<($($part,)*)> for Closure {
            type Output = R;

            fn call(&self, ($($value,)*): ($($part,)*)) -> R {
                self($($value),*)
            }
        }

        impl<Closure: FnMut($($part),*) -> R, R, $($part),*> SpreadMut<($($part,)*)> for Closure {
            type Output = R;

            fn call(&mut self, ($($value,)*): ($($part,)*)) -> R {
                self($($value),*)
            }
        }
    )*};
}

spread! {
    () (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e)
    (A a, B b, C c, D d, E e, F f)
}

impl Function {
    /// A closure of up to six parameters as a value that converts to a Lua function.
    ///
    /// ```
    /// use perilune::{AnyUserData, Function, Lua};
    ///
    /// let lua = Lua::new();
    /// let mut total = 0;
    /// let add = Function::wrap(|left: i32, right: i32| Ok(left + right));
    /// let tally = Function::wrap_mut(move |amount: i32| Ok({ total += amount; total }));
    /// let script = lua.load("local add, tally, other = ...; tally(1); return tally(add(2, 3)), type(other)");
    /// assert_eq!(script.call::<(i32, String)>((add, tally, AnyUserData::wrap('x')))?, (6, "userdata".into()));
    /// # Ok::<(), perilune::Error>(())
    /// ```
    pub fn wrap<F, A, R>(function: F) -> impl IntoLua
    where
        F: Spread<A, Output = Result<R>> + MaybeSend + 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        Deferred(|lua: &Lua| {
            lua.create_function(move |_, arguments| function.call(arguments)).map(Value::Function)
        })
    }

    /// The same for a closure that changes its captures.
    pub fn wrap_mut<F, A, R>(mut function: F) -> impl IntoLua
    where
        F: SpreadMut<A, Output = Result<R>> + MaybeSend + 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        Deferred(|lua: &Lua| {
            lua.create_function_mut(move |_, arguments| function.call(arguments)).map(Value::Function)
        })
    }

    /// The same for a closure that returns a future, as in [`Lua::create_async_function`].
    #[cfg(feature = "async")]
    pub fn wrap_async<F, A, R>(function: F) -> impl IntoLua
    where
        F: Spread<A, Output: Future<Output = Result<R>> + MaybeSend + 'static> + MaybeSend + 'static,
        A: FromLuaMulti,
        R: IntoLuaMulti,
    {
        Deferred(|lua: &Lua| {
            lua.create_async_function(move |_, arguments| function.call(arguments)).map(Value::Function)
        })
    }
}

impl AnyUserData {
    /// A value of any type as one that converts as in [`Lua::create_any_userdata`].
    pub fn wrap<T: MaybeSend + 'static>(value: T) -> impl IntoLua {
        Deferred(|lua: &Lua| lua.create_any_userdata(value).map(Value::UserData))
    }
}
