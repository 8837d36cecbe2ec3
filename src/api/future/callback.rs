//! Lua functions that wait for a future.

use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use super::Task;
use crate::api::context::Context;
use crate::api::data::Data;
use crate::api::{
    Error, FromLuaMulti, Function, IntoLuaMulti, Lua, MaybeSend, MultiValue, Raw, Result, WeakLua,
};
use crate::vm::YIELD;

const WRAPPER: &str = "local start, poll, finish = ...
return function(...)
  local call = start(...)
  repeat until poll(call)
  return finish(call)
end";

#[cfg(feature = "send")]
type Waiting = Pin<Box<dyn Future<Output = Result<MultiValue>> + Send>>;
#[cfg(not(feature = "send"))]
type Waiting = Pin<Box<dyn Future<Output = Result<MultiValue>>>>;

/// One call of an async callback. With the debug library a script can get hold of it.
enum Call {
    Waiting(Waiting),
    Returned(MultiValue),
    Over,
}

impl<'a> Context<'a> {
    fn task(self) -> Option<&'a Task> {
        // SAFETY: a task is current only during the poll that owns it, which encloses this context.
        self.state().tasks.current.get().map(|task| unsafe { task.as_ref() })
    }

    /// Runs `action` on `call`, which must be reachable.
    fn with_call<T>(self, call: Raw, action: impl FnOnce(&mut Call) -> Result<T>) -> Result<T> {
        let data = Data::holding::<Call>(call).ok_or(Error::UserDataTypeMismatch)?;
        let _borrow = data.claim()?;
        // SAFETY: the type was checked, and the value is borrowed exclusively.
        action(unsafe { data.value().as_mut() })
    }

    /// Returns a new call. Its future may own the state, and then only ending it lets that close. So
    /// it is either left to a task, or ended here.
    fn start_call(self, future: Waiting) -> Result<usize> {
        let call = Data::new(self, Call::Waiting(future))?.0.into();
        self.push(call)?;
        match self.task() {
            Some(task) => task.call.set(Some(self.handle(call))),
            None => drop(self.with_call(call, |call| self.advance_call(call))?),
        }
        Ok(1)
    }

    /// Gives the task that must wait for the call, unless that has returned.
    fn advance_call(self, call: &mut Call) -> Result<Option<&'a Task>> {
        // The future is out of the call while it runs, so that it is dropped if it fails or panics.
        let mut future = match std::mem::replace(call, Call::Over) {
            Call::Waiting(future) => future,
            other => {
                *call = other;
                return Ok(None);
            }
        };
        // SAFETY: a task does not outlive its waker.
        let waker = self.task().map_or(Waker::noop(), |task| unsafe { task.waker.as_ref() });
        let (next, waiting) = match (future.as_mut().poll(&mut task::Context::from_waker(waker)), self.task())
        {
            (Poll::Ready(results), _) => (Call::Returned(results?), None),
            (_, Some(task)) if self.stack.can_park(task.root) => (Call::Waiting(future), Some(task)),
            (_, Some(_)) => return Err(Error::runtime("an async callback cannot wait under a native call")),
            (_, None) => return Err(Error::runtime("an async callback can wait only in an async call")),
        };
        *call = next;
        Ok(waiting)
    }
}

/// Returns true once the call has returned. Until then it suspends the task, and returns nothing.
fn poll_call(context: Context) -> Result<usize> {
    let Some(task) = context.with_call(context.stack.get(1), |call| context.advance_call(call))? else {
        return context.push(Raw::TRUE).map(|()| 1);
    };
    task.call.set(Some(context.handle(context.stack.get(1))));
    context.check(context.stack.prepare_parking(task.root))?;
    task.is_waiting.set(true);
    Ok(YIELD)
}

fn finish_call(context: Context) -> Result<usize> {
    match context.with_call(context.stack.get(1), |call| Ok(std::mem::replace(call, Call::Over)))? {
        Call::Returned(results) => results.push_all(context),
        _ => Err(Error::CallbackDestructed),
    }
}

impl Lua {
    /// A Lua function that waits for a future. Lua code calls it like any other, under `pcall` and
    /// in its own coroutines too. It can wait only in an async call such as
    /// [`Function::call_async`], with no native call in between. Any executor can run that.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> perilune::Result<()> {
    /// let lua = perilune::Lua::new();
    /// let sleep = lua.create_async_function(|_, milliseconds: u64| async move {
    ///     tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
    ///     Ok("rested")
    /// })?;
    /// lua.globals().set("sleep", sleep)?;
    /// assert_eq!(lua.load("sleep(1)").eval_async::<String>().await?, "rested");
    /// # Ok(())
    /// # }
    /// ```
    pub fn create_async_function<F, A, FR, R>(&self, function: F) -> Result<Function>
    where
        F: Fn(Lua, A) -> FR + MaybeSend + 'static,
        A: FromLuaMulti,
        FR: Future<Output = Result<R>> + MaybeSend + 'static,
        R: IntoLuaMulti,
    {
        let start = move |context: Context| {
            let future = function(context.lua.clone(), context.arguments(1)?);
            context.start_call(Box::pin(Converting { future: Box::pin(future), lua: context.lua.weak() }))
        };
        self.run(|context| {
            // SAFETY: one captures `function`, which is `MaybeSend + 'static`, and the others nothing.
            let steps = unsafe {
                (
                    context.new_callback(start, drop)?,
                    context.new_callback(poll_call, drop)?,
                    context.new_callback(finish_call, drop)?,
                )
            };
            context.helper(WRAPPER)?.call(steps)
        })
    }
}

/// A future whose output is converted to Lua values. Unlike an async block, its type does not name
/// that output, which need not be `'static`.
struct Converting<F> {
    future: Pin<Box<F>>,
    lua: WeakLua,
}

impl<F: Future<Output = Result<R>>, R: IntoLuaMulti> Future for Converting<F> {
    type Output = Result<MultiValue>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context) -> Poll<Self::Output> {
        let results = ready!(self.future.as_mut().poll(task))?;
        Poll::Ready(results.into_lua_multi(&self.lua.try_upgrade().ok_or(Error::StateClosed)?))
    }
}
