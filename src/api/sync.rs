//! Everything that the `send` feature changes about sharing a state.

#[cfg(not(feature = "send"))]
pub use one_thread::*;
#[cfg(feature = "send")]
pub use threads::*;

#[cfg(feature = "send")]
mod threads {
    pub use std::sync::{Arc as Shared, Weak};

    pub type Lock = parking_lot::ReentrantMutex<()>;
    pub type Guard<'a> = parking_lot::ReentrantMutexGuard<'a, ()>;

    /// [`Send`] with the `send` feature, and any type without it.
    pub trait MaybeSend: Send {}
    impl<T: Send + ?Sized> MaybeSend for T {}

    /// [`Sync`] with the `send` feature, and any type without it.
    pub trait MaybeSync: Sync {}
    impl<T: Sync + ?Sized> MaybeSync for T {}
}

#[cfg(not(feature = "send"))]
mod one_thread {
    use std::marker::PhantomData;
    pub use std::rc::{Rc as Shared, Weak};

    /// Nothing to take: an `Rc` keeps the state on one OS thread.
    #[derive(Default)]
    pub struct Lock(());
    pub type Guard<'a> = PhantomData<&'a Lock>;

    impl Lock {
        #[inline(always)]
        pub fn lock(&self) -> Guard<'_> {
            PhantomData
        }
    }

    /// [`Send`] with the `send` feature, and any type without it.
    pub trait MaybeSend {}
    impl<T: ?Sized> MaybeSend for T {}

    /// [`Sync`] with the `send` feature, and any type without it.
    pub trait MaybeSync {}
    impl<T: ?Sized> MaybeSync for T {}
}
