//! `scope.lua` as editors really save it runs like the clean file, or gets a message naming the cause.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const SHEBANG: &[u8] = b"#!/usr/bin/env lua\n";

/// The script, followed by calls of its functions and a line that prints its own number.
fn source() -> String {
    let scope = fs::read_to_string(support::root().join("lua_scripts/scope.lua")).unwrap();
    scope + "p1() p2() print(debug.getinfo(1).currentline)\n"
}

fn with_line_ending(text: &[u8], ending: &[u8]) -> Vec<u8> {
    text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(ending)
}

/// The ways a file reaches the runtime: as the command's script, by `dofile`, and on standard input.
fn ways_to_run(path: &Path) -> [Command; 3] {
    let mut commands = [(); 3].map(|()| support::command(support::interpreter(), support::DEFAULT));
    commands[0].arg(path);
    commands[1].args(["-e", "dofile(os.getenv('SCRIPT'))"]).env("SCRIPT", path);
    commands[2].arg("-").stdin(fs::File::open(path).unwrap());
    commands
}

#[track_caller]
fn assert_runs(name: &str, bytes: &[u8], added_lines: usize) {
    let path = support::scratch(&format!("saved {name}")).join(format!("{name}.lua"));
    fs::write(&path, bytes).unwrap();
    let wanted = format!("{}{}\n", support::SCOPE_OUTPUT, source().lines().count() + added_lines);
    support::assert_all_pass(ways_to_run(&path).into_iter().map(|command| (command, Some(wanted.clone()))));
}

#[test]
fn spaces_and_accents_in_the_path() {
    assert_runs("my scope (café)", source().as_bytes(), 0);
}

#[test]
fn line_endings() {
    assert_runs("crlf", &with_line_ending(source().as_bytes(), b"\r\n"), 0);
    assert_runs("cr", &with_line_ending(source().as_bytes(), b"\r"), 0);
    assert_runs("no final newline", source().trim_end().as_bytes(), 0);
}

#[test]
fn byte_order_mark() {
    assert_runs("mark", &[BYTE_ORDER_MARK, source().as_bytes()].concat(), 0);
}

#[test]
fn shebang() {
    let script = [SHEBANG, source().as_bytes()].concat();
    assert_runs("shebang", &script, 1);
    assert_runs(
        "mark, shebang and crlf",
        &[BYTE_ORDER_MARK, &with_line_ending(&script, b"\r\n")].concat(),
        1,
    );
}

#[test]
fn latin_1() {
    let first_line = b"assert('caf\xE9' == 'caf\\233') -- \xA9 \xFF\n";
    assert_runs("latin-1", &[first_line, source().as_bytes()].concat(), 1);
}

#[test]
fn utf_16_is_named() {
    let path = support::scratch("saved wide").join("scope.lua");
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        for mark in ["\u{FEFF}", ""] {
            let text = format!("{mark}{}", source());
            fs::write(&path, text.encode_utf16().flat_map(encode).collect::<Vec<_>>()).unwrap();
            for mut command in ways_to_run(&path) {
                let output = command.output().unwrap();
                let message = String::from_utf8_lossy(&output.stderr);
                assert!(
                    output.status.code() == Some(1) && message.contains("UTF-16"),
                    "{command:?}: {message}"
                );
            }
        }
    }
}
