//! The basic functions that load code.

use crate::compiler::Input;
use crate::vm::{Builtin, LuaResult, Stack, builtin};

pub const FUNCTIONS: &[(&str, &Builtin)] = &[("loadstring", builtin!(load_string))];

fn load_string(stack: Stack) -> LuaResult<usize> {
    let text = stack.check_string(1)?;
    let name = crate::chunk_name::before_zero(stack.optional_string(2)?.unwrap_or(text).bytes());
    if stack.protect(|| stack.load(&mut Input::from_bytes(text.bytes()), name)).is_ok() {
        return Ok(1);
    }
    stack.push(crate::heap::Value::NIL)?;
    stack.insert(stack.count() - 1);
    Ok(2)
}
