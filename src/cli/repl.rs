//! Interactive mode.

use super::session::{Reported, Session};
use crate::compiler::Input;
use crate::heap::Gc;
use crate::stdlib::system::write_standard;
use crate::stdlib::{io, standard_stream};
use crate::vm::Status;

pub fn run(session: Session) {
    let session = Session { program: None, ..session };
    let floor = session.stack.count();
    while let Some(loaded) = push_statement(session) {
        if loaded.and_then(|()| session.call(0, None)).is_ok() && session.stack.count() > floor {
            print_results(session, floor);
        }
        session.stack.pop(session.stack.count() - floor);
    }
    write_standard(1, &[b"\n"]);
}

fn read_line(session: Session, is_first: bool) -> Option<Vec<u8>> {
    let (stack, (variable, default)) =
        (session.stack, if is_first { ("_PROMPT", "> ") } else { ("_PROMPT2", ">> ") });
    let prompt = session.attempt(|| stack.vm.to_string(session.global(variable)?)).ok().flatten();
    write_standard(1, &[prompt.map_or(default.as_bytes(), Gc::bytes)]);
    let line = session.attempt(|| io::read_line(stack, || Ok(standard_stream(0)))).ok()?;
    line.as_string().map(|line| line.bytes().to_vec())
}

/// Reads lines until they make a statement, and pushes it. Gives nothing at the end of the input.
fn push_statement(session: Session) -> Option<Result<(), Reported>> {
    let (stack, mut text) = (session.stack, read_line(session, true)?);
    if text.starts_with(b"=") {
        text.splice(..1, *b"return ");
    }
    loop {
        let is_cut_short =
            || stack.peek(0).as_string().is_some_and(|error| error.bytes().ends_with(b"'<eof>'"));
        match stack.protect(|| stack.load(&mut Input::from_bytes(&text), b"=stdin")) {
            Ok(_) => return Some(Ok(())),
            Err(Status::Syntax) if is_cut_short() => stack.pop(1),
            Err(_) => return Some(Err(session.report())),
        }
        text.push(b'\n');
        text.extend(read_line(session, false)?);
    }
}

fn print_results(session: Session, floor: usize) {
    let (stack, count) = (session.stack, session.stack.count() - floor);
    if session.attempt(|| stack.push(session.global("print")?)).is_err() {
        return;
    }
    stack.insert(floor + 1);
    if stack.protected_call(count, Some(0), None) != Status::Ok {
        let reason = stack.peek(0).as_string().map_or(&b"(null)"[..], Gc::bytes);
        write_standard(2, &[b"error calling 'print' (", reason, b")\n"]);
    }
}
