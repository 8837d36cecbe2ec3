//! Collects the fields and methods of a userdata type as callbacks.

use std::any::TypeId;
use std::marker::PhantomData;

use super::AnyUserData;
use crate::api::callback::{Callback, Exclusive};
use crate::api::context::Context;
use crate::api::data::Data;
use crate::api::handle::Handle;
use crate::api::{Error, FromLuaMulti, Function, IntoLua, IntoLuaMulti, Lua, MaybeSend, Result, Table};

/// The fields and methods of the userdata of type `T`, while they are being defined. See
/// [`UserDataMethods`](crate::UserDataMethods) and [`UserDataFields`](crate::UserDataFields).
pub struct UserDataRegistry<T> {
    pub(super) parts: Parts,
    invariant: PhantomData<fn(T) -> T>,
}

pub(super) struct Parts {
    pub lua: Lua,
    receiver: Receiver,
    pub metatable: Table,
    /// Methods and constant fields.
    pub members: Table,
    pub getters: Accessors,
    pub setters: Accessors,
    /// The userdata of each callback that was made.
    pub callbacks: Vec<Handle>,
    /// The first failure. The traits' methods have no result, so it is reported at the end.
    pub outcome: Result<()>,
}

/// Callbacks that `__index` or `__newindex` runs in its own frame.
pub(super) type Accessors = Vec<(String, Box<dyn Callback>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Member,
    Meta,
    Getter,
    Setter,
}

impl Place {
    /// An accessor's frame has the key between the userdata and the value.
    fn first_argument(self) -> usize {
        if matches!(self, Self::Getter | Self::Setter) { 3 } else { 2 }
    }
}

/// How a method knows that its first argument holds a `T`.
#[derive(Clone)]
pub(super) enum Receiver {
    Type(TypeId),
    /// For a type that borrows, and so has no id.
    Only(Handle),
}

impl Receiver {
    #[inline(always)]
    fn find(&self, context: Context) -> Result<Data> {
        let raw = context.stack.get(1);
        let data = Data::of(raw).filter(|data| match self {
            Self::Type(type_id) => data.type_id() == *type_id,
            Self::Only(userdata) => userdata.raw() == raw,
        });
        data.ok_or_else(|| bad_self(Error::UserDataTypeMismatch))
    }
}

#[cold]
fn bad_self(error: Error) -> Error {
    error.in_argument(1, Some("self"))
}

impl<T> UserDataRegistry<T> {
    /// # Safety
    /// `receiver` accepts only userdata that hold a `T`.
    pub(super) unsafe fn new(context: Context, receiver: Receiver, metatable: Table) -> Result<Self> {
        let parts = Parts {
            lua: context.lua.clone(),
            receiver,
            metatable,
            members: Table(context.handle(context.new_table(0, 0)?)),
            getters: Vec::new(),
            setters: Vec::new(),
            callbacks: Vec::new(),
            outcome: Ok(()),
        };
        Ok(Self { parts, invariant: PhantomData })
    }

    pub(super) fn value<V: IntoLua>(
        &mut self,
        place: Place,
        name: String,
        make: impl FnOnce(&Lua) -> Result<V>,
    ) {
        let outcome = make(&self.parts.lua).and_then(|value| self.parts.define(place, name, value));
        self.parts.note(outcome);
    }

    pub(super) fn method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        place: Place,
        name: String,
        method: impl Fn(&Lua, &T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        let (receiver, first) = (self.parts.receiver.clone(), place.first_argument());
        let callback = move |context: Context| {
            let (data, arguments) = (receiver.find(context)?, context.arguments(first)?);
            let borrow = data.share().map_err(bad_self)?;
            // SAFETY: the receiver holds a `T`, is borrowed, and stays in the frame.
            let results = method(context.lua, unsafe { data.value().as_ref() }, arguments)?;
            drop(borrow);
            results.push_all(context)
        };
        // SAFETY: it captures only `method` and the receiver.
        unsafe { self.parts.add(place, name, callback) }
    }

    pub(super) fn method_mut<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        place: Place,
        name: String,
        method: impl FnMut(&Lua, &mut T, A) -> Result<R> + MaybeSend + 'static,
    ) {
        let (receiver, first) = (self.parts.receiver.clone(), place.first_argument());
        let method = Exclusive::new(method);
        let callback = move |context: Context| {
            let (data, arguments) = (receiver.find(context)?, context.arguments(first)?);
            let borrow = data.claim().map_err(bad_self)?;
            // SAFETY: the receiver holds a `T`, is borrowed exclusively, and stays in the frame.
            let this = unsafe { data.value().as_mut() };
            let results = method.with(|method| method(context.lua, this, arguments))?;
            drop(borrow);
            results.push_all(context)
        };
        // SAFETY: it captures only `method` and the receiver.
        unsafe { self.parts.add(place, name, callback) }
    }

    pub(super) fn accessor<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        place: Place,
        name: String,
        function: impl Fn(&Lua, AnyUserData, A) -> Result<R> + MaybeSend + 'static,
    ) {
        let callback = move |context: Context| {
            let (this, arguments) = (context.arguments(1)?, context.arguments(place.first_argument())?);
            function(context.lua, this, arguments)?.push_all(context)
        };
        // SAFETY: it captures only `function`.
        unsafe { self.parts.add(place, name, callback) }
    }
}

impl Parts {
    fn note(&mut self, outcome: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    fn define(&self, place: Place, name: String, value: impl IntoLua) -> Result<()> {
        match place {
            Place::Meta if name == "__gc" || name == "__metatable" => Err(Error::MetaMethodRestricted(name)),
            Place::Meta => self.metatable.raw_set(name, value),
            _ => self.members.raw_set(name, value),
        }
    }

    /// # Safety
    /// All that `callback` captures is `MaybeSend + 'static`, though its type may name `T`.
    unsafe fn add<'a>(&mut self, place: Place, name: String, callback: impl Callback + 'a) {
        let accessors = match place {
            Place::Getter => &mut self.getters,
            Place::Setter => &mut self.setters,
            _ => {
                // SAFETY: the caller's contract.
                let function = unsafe { self.function(callback) };
                let outcome = function.and_then(|function| self.define(place, name, function));
                return self.note(outcome);
            }
        };
        let callback: Box<dyn Callback + 'a> = Box::new(callback);
        // SAFETY: the caller's contract: nothing in the box has that lifetime.
        accessors.push((name, unsafe {
            std::mem::transmute::<Box<dyn Callback + 'a>, Box<dyn Callback>>(callback)
        }));
    }

    /// # Safety
    /// As for `add`.
    pub unsafe fn function(&mut self, callback: impl Callback) -> Result<Function> {
        // SAFETY: the caller's contract.
        self.lua
            .run(|context| unsafe { context.new_callback(callback, |holder| self.callbacks.push(holder)) })
    }
}
