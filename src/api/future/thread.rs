//! Futures that run Lua code.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use futures_core::Stream;

use super::{Restore, Task};
use crate::api::context::Mark;
use crate::api::data::Data;
use crate::api::handle::Handle;
use crate::api::thread::Pause;
use crate::api::{
    Chunk, Error, FromLuaMulti, Function, IntoLuaMulti, MultiValue, Request, Result, Thread, ThreadStatus,
};

/// A coroutine as a [`Future`] of what it returns, or a [`Stream`] of what it yields and returns.
///
/// When a request's time slice runs out, it lets the executor run other tasks. Dropping it while it
/// waits drops the future of the async callback, and ends the coroutine.
#[must_use = "futures do nothing unless they are polled"]
pub struct AsyncThread<R> {
    thread: Thread,
    ticket: u64,
    /// For the first resume.
    arguments: MultiValue,
    /// Its task's call, between polls.
    call: Option<Handle>,
    /// The coroutine has started or stopped where nobody else could take it up.
    is_midway: bool,
    output: PhantomData<fn() -> R>,
}

impl<R: FromLuaMulti> AsyncThread<R> {
    /// Runs the thread until it gives values, which `convert` gets.
    fn advance<T>(
        &mut self,
        waker: &Waker,
        convert: impl FnOnce(Pause, Mark) -> Result<T>,
    ) -> Poll<Result<T>> {
        let thread = &self.thread;
        let outcome = thread.0.lua().run(|context| {
            let mark = context.mark();
            let count = std::mem::take(&mut self.arguments).push_all(context)?;
            if !context.state().tasks.is_claimed(thread, self.ticket) {
                return Err(Error::CoroutineUnresumable);
            }
            let (tasks, call) = (&context.state().tasks, self.call.take().into());
            let task = Task { root: thread.object(), waker: waker.into(), call, is_waiting: false.into() };
            let restore = Restore(context.state(), tasks.current.replace(Some((&task).into())));
            let pause = thread.resume_with(context, count);
            drop(restore);
            self.is_midway = matches!(pause, Ok(Pause::Preempted));
            self.call = task.call.take();
            if matches!(pause, Ok(Pause::Finished) | Err(_)) {
                // A stop can end the thread before its call has.
                cancel(self.call.take());
                tasks.revoke(thread);
            }
            match pause? {
                Pause::Preempted if task.is_waiting.get() => Ok(None),
                Pause::Preempted => {
                    waker.wake_by_ref();
                    Ok(None)
                }
                pause => convert(pause, mark).map(Some),
            }
        });
        outcome.transpose().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The state must be locked.
fn cancel(call: Option<Handle>) {
    if let Some(call) = &call {
        Data::of(call.raw()).into_iter().for_each(Data::destroy);
    }
}

impl<R> Drop for AsyncThread<R> {
    fn drop(&mut self) {
        self.thread.0.lua().peek(|context| {
            cancel(self.call.take());
            if context.state().tasks.is_claimed(&self.thread, self.ticket) {
                context.state().tasks.revoke(&self.thread);
                if self.is_midway {
                    // It is refused only if someone else is running the thread, and then it is theirs.
                    let _ = self.thread.clear(context);
                }
            }
        });
    }
}

/// What the coroutine yields is dropped, and lets the executor run other tasks.
impl<R: FromLuaMulti> Future for AsyncThread<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context) -> Poll<Result<R>> {
        let convert = |pause, mark: Mark| (pause == Pause::Finished).then(|| mark.results()).transpose();
        ready!(self.advance(task.waker(), convert)).transpose().map_or_else(
            || {
                self.is_midway = true;
                task.waker().wake_by_ref();
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

impl<R: FromLuaMulti> Stream for AsyncThread<R> {
    type Item = Result<R>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut task::Context) -> Poll<Option<Result<R>>> {
        if matches!(self.thread.status(), ThreadStatus::Finished | ThreadStatus::Error) {
            return Poll::Ready(None);
        }
        self.advance(task.waker(), |_, mark| mark.results()).map(Some)
    }
}

/// The future of [`Function::call_async`] and its relatives. See [`AsyncThread`].
#[must_use = "futures do nothing unless they are polled"]
pub struct AsyncCallFuture<R>(Result<AsyncThread<R>>);

impl<R: FromLuaMulti> AsyncCallFuture<R> {
    pub(in crate::api) fn new(callee: Result<Handle>, arguments: impl IntoLuaMulti) -> Self {
        Self(callee.and_then(|callee| Thread::create(callee.lua(), &callee)?.into_async(arguments)))
    }
}

impl<R: FromLuaMulti> Future for AsyncCallFuture<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context) -> Poll<Result<R>> {
        Pin::new(self.0.as_mut().map_err(|error| error.clone())?).poll(task)
    }
}

impl Thread {
    /// Turns the thread into a future or stream, which first resumes it with `arguments`.
    pub fn into_async<R: FromLuaMulti>(self, arguments: impl IntoLuaMulti) -> Result<AsyncThread<R>> {
        let arguments = arguments.into_lua_multi(self.0.lua())?;
        let ticket = self.0.lua().run(|context| match self.status_in(context) {
            ThreadStatus::Resumable => Ok(context.state().tasks.claim(&self)),
            _ => Err(Error::CoroutineUnresumable),
        })?;
        Ok(AsyncThread { thread: self, ticket, arguments, call: None, is_midway: false, output: PhantomData })
    }
}

impl Function {
    /// Calls the function in a new coroutine that may wait for async callbacks.
    pub fn call_async<R: FromLuaMulti>(&self, arguments: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(Ok(self.0.clone()), arguments)
    }
}

impl Request {
    /// [`Request::start`] as a future, which also goes on after time slices. Time spent waiting does
    /// not count toward the budget.
    pub fn call_async<R: FromLuaMulti>(
        &self,
        function: &Function,
        arguments: impl IntoLuaMulti,
    ) -> AsyncCallFuture<R> {
        AsyncCallFuture(self.lua().run(|context| {
            let arguments = arguments.into_lua_multi(context.lua)?;
            self.prepare(context, function)?;
            let mut thread = self.0.clone().into_async(arguments)?;
            thread.is_midway = true;
            Ok(thread)
        }))
    }
}

impl Chunk<'_> {
    /// [`Chunk::exec`] as an async call.
    pub fn exec_async(self) -> AsyncCallFuture<()> {
        self.call_async(())
    }

    /// [`Chunk::eval`] as an async call.
    pub fn eval_async<R: FromLuaMulti>(self) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(self.expression().map(|function| function.0), ())
    }

    /// [`Chunk::call`] as an async call.
    pub fn call_async<R: FromLuaMulti>(self, arguments: impl IntoLuaMulti) -> AsyncCallFuture<R> {
        AsyncCallFuture::new(self.into_function().map(|function| function.0), arguments)
    }
}
