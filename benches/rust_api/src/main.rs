//! Times the same program on Perilune and on mlua, which differ only in the import below. Prints
//! each case's name and its best time in nanoseconds for one operation.

use std::hint::black_box;
use std::time::{Duration, Instant};

#[cfg(not(feature = "perilune"))]
use mlua::prelude::*;
#[cfg(feature = "perilune")]
use perilune::prelude::*;

/// Operations in one timed batch.
const COUNT: u32 = 20_000;
const TIME_PER_CASE: Duration = Duration::from_millis(60);

/// `batch` does `COUNT` operations, and gives a sum that shows it did them all.
fn case(name: &str, expected: u32, mut batch: impl FnMut() -> LuaResult<u32>) -> LuaResult<()> {
    if std::env::args().nth(1).is_some_and(|wanted| !name.contains(&wanted)) {
        return Ok(());
    }
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while began.elapsed() < TIME_PER_CASE {
        let start = Instant::now();
        assert_eq!(batch()?, expected * COUNT, "{name}");
        best = best.min(start.elapsed());
    }
    println!("{name}\t{:.2}", best.as_secs_f64() * 1e9 / f64::from(COUNT));
    Ok(())
}

/// A loop in Rust, whose every operation gives `expected`.
fn from_rust(name: &str, expected: u32, mut operation: impl FnMut(u32) -> LuaResult<u32>) -> LuaResult<()> {
    case(name, expected, || (0..COUNT).map(|index| operation(black_box(index))).sum())
}

/// A loop in Lua, whose `body` uses `subject` to add `expected` to `sum`.
fn from_lua(lua: &Lua, name: &str, expected: u32, subject: impl IntoLua, body: &str) -> LuaResult<()> {
    let source = format!("local subject, sum = ..., 0; for i = 1, {COUNT} do {body} end; return sum");
    let (script, subject) = (lua.load(source).into_function()?, lua.pack(subject)?);
    case(name, expected, || script.call(&subject))
}

fn calls(lua: &Lua) -> LuaResult<()> {
    let difference: LuaFunction = lua.load("function(a, b) return a - b end").eval()?;
    from_rust("Rust calls Lua: numbers", 1, |index| difference.call((index + 1, index)))?;
    let join: LuaFunction = lua.load("function(a, b) return a .. b end").eval()?;
    from_rust("Rust calls Lua: strings", 8, |_| Ok(join.call::<String>(("peri", "lune"))?.len() as u32))?;
    let field: LuaFunction = lua.load("function(t) return t, t.n end").eval()?;
    let table: LuaTable = lua.load("{ n = 1 }").eval()?;
    from_rust("Rust calls Lua: tables", 1, |_| Ok(field.call::<(LuaTable, u32)>(&table)?.1))?;
    let add = lua.create_function(|_, (left, right): (u32, u32)| Ok(left + right))?;
    from_lua(lua, "Lua calls Rust: numbers", 1, add, "sum = subject(sum, 1)")?;
    let upper = lua.create_function(|_, text: String| Ok(text.to_ascii_uppercase()))?;
    from_lua(lua, "Lua calls Rust: strings", 8, upper, "sum = sum + #subject('perilune')")?;
    let read = lua.create_function(|_, table: LuaTable| table.get::<u32>("n"))?;
    lua.globals().set("record", table)?;
    from_lua(lua, "Lua calls Rust: tables", 1, read, "sum = sum + subject(record)")
}

fn tables(lua: &Lua) -> LuaResult<()> {
    const KEYS: [&str; 4] = ["id", "status", "content_length", "retries"];
    let record = lua.create_table_from(KEYS.map(|key| (key, 1)))?;
    from_rust("table: get by name", 1, |index| record.get(KEYS[index as usize % 4]))?;
    from_rust("table: set by name", 1, |index| record.set(KEYS[index as usize % 4], index).map(|()| 1))?;
    let list = lua.create_sequence_from((0..COUNT).map(|_| 1))?;
    from_rust("table: get by index", 1, |index| list.get(index + 1))?;
    from_rust("table: set by index", 1, |index| list.set(index + 1, 1).map(|()| 1))?;
    case("table: pairs", 1, || list.pairs::<u32, u32>().map(|entry| Ok(entry?.1)).sum())?;
    from_rust("table: create and fill", 1, |index| {
        let point = lua.create_table()?;
        point.set("x", index)?;
        point.set("y", index).map(|()| 1)
    })
}

struct Counter(u32);

impl LuaUserData for Counter {
    fn add_methods<M: LuaUserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("plus", |_, this, amount: u32| Ok(this.0 + amount));
        methods.add_method_mut("swap", |_, this, new: u32| Ok(std::mem::replace(&mut this.0, new)));
    }
}

struct Point(u32);

impl LuaUserData for Point {
    fn add_fields<F: LuaUserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, this| Ok(this.0));
    }

    fn add_methods<M: LuaUserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("plus", |_, this, amount: u32| Ok(this.0 + amount));
        methods.add_meta_method("__add", |_, this, other: LuaUserDataRef<Self>| Ok(Point(this.0 + other.0)));
    }
}

fn userdata(lua: &Lua) -> LuaResult<()> {
    from_lua(lua, "userdata: method", 1, Counter(1), "sum = subject:plus(sum)")?;
    from_lua(lua, "userdata: mutable method", 1, Counter(1), "sum = sum + subject:swap(1)")?;
    from_lua(lua, "userdata: method beside fields", 1, Point(1), "sum = subject:plus(sum)")?;
    from_lua(lua, "userdata: field", 1, Point(1), "sum = sum + subject.x")?;
    from_lua(lua, "userdata: operator that allocates", 2, Point(1), "sum = sum + (subject + subject).x")
}

fn main() -> LuaResult<()> {
    [calls, tables, userdata].into_iter().try_for_each(|group| group(&Lua::new()))
}
