//! The program of a crate that depends on Perilune by git URL. See `check`.

#![forbid(unsafe_code)]

use perilune::{Error, Lua, Result};

fn main() -> Result<()> {
    let lua = Lua::new();
    let half = lua.create_function(|_, number: u32| match number % 2 {
        0 => Ok(number / 2),
        _ => Err(Error::runtime("odd")),
    })?;
    // Errors cross both ways without unwinding, so this also works with `panic = "abort"`.
    let script = "local half = ...; return half(84), tostring(select(2, pcall(half, 1)))";
    let (number, message): (u32, String) = lua.load(script).call(half)?;
    println!("{number} {message} {} {}", lua.load("error()").exec().is_err(), cfg!(panic = "abort"));
    Ok(())
}
