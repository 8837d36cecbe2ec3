//! Runs `lua_scripts/scope.lua`, whose `p1` sets a global that `p2` prints.
//!
//!     cargo run --example scope

use perilune::{Function, Lua, Result};

fn main() -> Result<()> {
    let lua = Lua::new();
    lua.load(include_str!("../lua_scripts/scope.lua")).set_name("@scope.lua").exec()?;
    let (p1, p2): (Function, Function) = (lua.globals().get("p1")?, lua.globals().get("p2")?);

    lua.load("print 'In separate requests:'").exec()?;
    lua.create_request()?.call::<()>(&p1, ())?;
    lua.create_request()?.call::<()>(&p2, ())?;

    lua.load("print 'In one request:'").exec()?;
    let request = lua.create_request()?;
    request.call::<()>(&p1, ())?;
    request.call(&p2, ())
}
