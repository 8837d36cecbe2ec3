//! Fields, methods and borrows.

use perilune::{
    AnyUserData, Error, Function, Lua, MetaMethod, ObjectLike, Result, UserData, UserDataFields,
    UserDataMethods, UserDataRef, Value,
};

use super::{assert_fails, cause, eval, function, panic_of, state};

#[derive(Debug, PartialEq)]
pub struct Counter(pub i32);

impl UserData for Counter {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("ZERO", Counter(0));
        fields.add_field_method_get("value", |_, this| Ok(this.0));
        fields.add_field_method_set("value", |_, this, value| {
            this.0 = value;
            Ok(())
        });
        fields.add_field_function_get("tag", |_, this| this.user_value::<Value>());
        fields.add_field_function_set("tag", |_, this, tag: Value| this.set_user_value(tag));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_function("new", |_, value| Ok(Counter(value)));
        methods.add_method("read", |_, this, during: Function| during.call::<()>(()).map(|()| this.0));
        methods.add_method_mut("change", |_, this, during: Function| {
            during.call(()).map(|value| this.0 = value)
        });
        methods.add_meta_method(MetaMethod::Add, |_, this, other: UserDataRef<Self>| {
            Ok(Counter(this.0 + other.0))
        });
        methods.add_meta_method(MetaMethod::Eq, |_, this, other: UserDataRef<Self>| Ok(*this == *other));
        methods.add_meta_method(MetaMethod::Index, |_, this, key: Value| {
            Ok(key.as_i32().map(|factor| this.0 * factor))
        });
    }
}

fn with_counter() -> (Lua, AnyUserData) {
    let lua = state();
    let counter = lua.create_userdata(Counter(3)).unwrap();
    lua.globals().set("counter", &counter).unwrap();
    (lua, counter)
}

#[test]
fn fields_methods_and_metamethods_work_together() -> Result<()> {
    let (lua, counter) = with_counter();
    lua.globals().set("Counter", lua.create_proxy::<Counter>()?)?;
    lua.load("counter.value = (counter + Counter.new(2) + Counter.ZERO).value; counter.tag = { 'attached' }")
        .exec()?;
    lua.gc_collect()?;
    assert_eq!(
        eval::<(i32, i32, String)>(&lua, "counter.value, counter[4], counter.tag[1]"),
        (5, 20, "attached".into())
    );
    assert!(eval::<bool>(
        &lua,
        "counter == Counter.new(5) and counter.other == nil and Counter.ZERO.tag == nil"
    ));
    assert!(eval::<bool>(&lua, "getmetatable(counter) == false"));
    assert_fails(counter.set("other", 1), "attempt to set an unknown field 'other'");
    assert_fails(lua.load("counter.value = {}").exec(), "error converting Lua table to i32");
    assert_fails(lua.load("return Counter.value").exec(), "bad argument `self`");
    assert_eq!(counter.call_method::<i32>("read", function(&lua, ""))?, 5);
    Ok(())
}

#[test]
fn borrows_are_checked() -> Result<()> {
    let (lua, counter) = with_counter();
    let run = |source| lua.load(source).exec();
    run("counter:read(function() return counter.value end)")?;
    assert!(matches!(
        cause(run("counter:read(function() counter.value = 1 end)")),
        Error::UserDataBorrowMutError
    ));
    assert!(matches!(
        cause(run("counter:change(function() return counter.value end)")),
        Error::UserDataBorrowError
    ));
    let shared = counter.borrow::<Counter>()?;
    assert!(counter.borrow_mut::<Counter>().is_err() && counter.take::<Counter>().is_err());
    drop(shared);
    counter.borrow_mut::<Counter>()?.0 += 1;
    assert!(matches!(counter.borrow::<String>(), Err(Error::UserDataTypeMismatch)));
    assert_eq!(counter.take::<Counter>()?, Counter(4));
    assert!(
        matches!(cause(run("return counter.value")), Error::UserDataDestructed) && !counter.is::<Counter>()
    );
    Ok(())
}

#[test]
fn a_panic_ends_the_borrow() -> Result<()> {
    let (lua, counter) = with_counter();
    let explode = lua.create_function(|_, ()| -> Result<()> { panic!("boom") })?;
    assert_eq!(panic_of(|| counter.call_method::<()>("change", explode)), "boom");
    counter.set("value", 1)
}

#[test]
fn a_metatable_does_not_decide_the_type() -> Result<()> {
    let (lua, _) = with_counter();
    let script = function(
        &lua,
        "local metatable, files = debug.getmetatable(counter), getmetatable(io.stdout)
        for _, other in ipairs { newproxy(), io.tmpfile(), {}, ... } do
          pcall(debug.setmetatable, other, metatable)
          assert(not pcall(counter.read, other, print) and not pcall(metatable.__index, other, 'value'))
          assert(not pcall(metatable.__add, counter, other))
        end
        pcall(debug.setmetatable, counter, files)
        assert(not pcall(io.stdout.write, counter, 'x'))",
    );
    script.call(lua.create_any_userdata(7_i32)?)
}

#[test]
fn values_keep_their_alignment() -> Result<()> {
    #[repr(align(256))]
    struct Wide([u8; 300]);
    let lua = state();
    for _ in 0..8 {
        let wide = lua.create_any_userdata(Wide([7; 300]))?;
        assert_eq!(std::ptr::from_ref(&*wide.borrow::<Wide>()?).addr() % 256, 0);
        assert_eq!(wide.take::<Wide>()?.0, [7; 300]);
    }
    Ok(())
}

#[test]
fn a_foreign_type_gets_methods_by_registration() -> Result<()> {
    let lua = state();
    let restricted =
        lua.register_userdata_type::<String>(|registry| registry.add_meta_function("__gc", |_, ()| Ok(())));
    assert!(matches!(restricted, Err(Error::MetaMethodRestricted(name)) if name == "__gc"));
    lua.register_userdata_type::<String>(|registry| {
        registry.add_method("length", |_, this, ()| Ok(this.len()))
    })?;
    assert_eq!(lua.create_any_userdata(String::from("four"))?.call_method::<usize>("length", ())?, 4);
    Ok(())
}
