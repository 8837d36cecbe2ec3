//! The command line.

use std::process::ExitCode;

use crate::compiler::Input;
use crate::vm::Vm;

pub fn main() -> ExitCode {
    let path = std::env::args().next_back().unwrap_or_default();
    let (Ok(source), Ok(vm)) =
        (std::fs::read(&path), Vm::create(crate::memory::system_allocate, std::ptr::null_mut()))
    else {
        return ExitCode::FAILURE;
    };
    // SAFETY: the state is never closed.
    let stack = unsafe { vm.as_ref().stack(vm.as_ref().main_thread()) };
    let result = stack.protect(|| {
        crate::stdlib::open_all(stack)?;
        stack.load(&mut Input::from_bytes(&source), format!("@{path}").as_bytes())?;
        stack.call(0, Some(0))
    });
    if let Some(message) = result.err().and_then(|_| stack.peek(0).as_string()) {
        eprintln!("perilune: {}", String::from_utf8_lossy(message.bytes()));
    }
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
