//! Borrows of a userdata's value that last as long as their holder likes.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::api::context::Context;
use crate::api::convert::from_raw;
use crate::api::data::{Borrow, Data};
use crate::api::handle::Handle;
use crate::api::{Error, FromLua, MaybeSync, Raw, Result};

/// A shared borrow of a userdata's value. As the type of an argument, it takes a userdata of `T`.
pub struct UserDataRef<T>(Loan<T>);

/// A mutable borrow of a userdata's value. As the type of an argument, it takes a userdata of `T`.
pub struct UserDataRefMut<T>(Loan<T>);

struct Loan<T> {
    value: NonNull<T>,
    borrow: ManuallyDrop<Borrow>,
    userdata: Handle,
    invariant: PhantomData<fn(T) -> T>,
}

// SAFETY: the borrow count changes only under the lock. A shared loan is made only if `T` is `Sync`,
// and an exclusive one is as a `&mut T`. The last loan may drop the value, which `Send` allows.
#[cfg(feature = "send")]
unsafe impl<T: Send> Send for Loan<T> {}
// SAFETY: a `&Loan` gives only a `&T`.
#[cfg(feature = "send")]
unsafe impl<T: Sync> Sync for Loan<T> {}

/// The userdata `raw`, if it holds a `T` that no scope can take back.
#[inline(always)]
pub(super) fn owned<T: 'static>(raw: Raw) -> Result<Data> {
    match Data::holding::<T>(raw) {
        Some(data) if !data.is_lent() => Ok(data),
        Some(data) if data.is_gone() => Err(Error::UserDataDestructed),
        _ if raw.as_userdata().is_some() => Err(Error::UserDataTypeMismatch),
        _ => Err(Error::unfit(raw.type_name(), "userdata", None)),
    }
}

impl<T: 'static> Loan<T> {
    #[inline(always)]
    fn new(raw: Raw, context: Context, borrow: impl FnOnce(Data) -> Result<Borrow>) -> Result<Self> {
        let data = owned::<T>(raw)?;
        let borrow = ManuallyDrop::new(borrow(data)?);
        // SAFETY: the type was checked, and the value is borrowed.
        let value = unsafe { data.value() };
        Ok(Self { value, borrow, userdata: context.handle(raw), invariant: PhantomData })
    }
}

impl<T> Drop for Loan<T> {
    #[inline]
    fn drop(&mut self) {
        let state = &self.userdata.lua().state;
        let _entry = state.enter();
        // SAFETY: it is not used again. The state is locked, and the handle is dropped after this.
        unsafe { ManuallyDrop::drop(&mut self.borrow) }
    }
}

impl<T: MaybeSync + 'static> FromLua for UserDataRef<T> {
    from_raw!(|raw, context| Loan::new(raw, context, Data::share).map(Self));
}

impl<T: 'static> FromLua for UserDataRefMut<T> {
    from_raw!(|raw, context| Loan::new(raw, context, Data::claim).map(Self));
}

macro_rules! borrows {
    ($($type:ident),*) => {$(
        impl<T> Deref for $type<T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                // SAFETY: the value is borrowed, so it is neither dropped nor changed by others.
                unsafe { self.0.value.as_ref() }
            }
        }

        impl<T: fmt::Debug> fmt::Debug for $type<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                T::fmt(self, formatter)
            }
        }

        impl<T: fmt::Display> fmt::Display for $type<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                T::fmt(self, formatter)
            }
        }
    )*};
}

borrows!(UserDataRef, UserDataRefMut);

impl<T> DerefMut for UserDataRefMut<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the value is borrowed exclusively.
        unsafe { self.0.value.as_mut() }
    }
}
