//! The `send` feature.

use std::sync::Barrier;

use perilune::{AnyUserData, Error, Function, Lua, Request, Result, Table, Thread, UserDataRef, Value};

use super::{Drops, function, state};

#[test]
fn the_types_cross_os_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Lua, Value, Table, Function, Thread, AnyUserData, Request, UserDataRef<i32>, Error)>();
    #[cfg(feature = "async")]
    crosses::<perilune::AsyncCallFuture<Value>>();
}

#[test]
fn os_threads_share_a_state() -> Result<()> {
    let lua = state();
    let count = function(&lua, "total = (total or 0) + (...)[1]; return {}");
    let work = || {
        (0..100)
            .try_for_each(|_| count.clone().call::<Table>(lua.clone().create_sequence_from([1])?).map(drop))
    };
    std::thread::scope(|threads| {
        [(); 4].map(|()| threads.spawn(work)).into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(lua.globals().get::<i32>("total")?, 400);
    Ok(())
}

#[test]
fn dropping_a_handle_never_waits() -> Result<()> {
    let (states, drops, both_inside) = ([state(), state()], Drops::default(), Barrier::new(2));
    let handles =
        [states[1].create_any_userdata(drops.token())?, states[0].create_any_userdata(drops.token())?];
    std::thread::scope(|threads| {
        for (lua, foreign) in states.iter().zip(handles) {
            threads.spawn(|| {
                lua.scope(|_| {
                    both_inside.wait();
                    drop(foreign);
                    Ok(both_inside.wait())
                })
            });
        }
    });
    states.iter().try_for_each(Lua::gc_collect)?;
    assert_eq!(drops.count(), 2);
    Ok(())
}
