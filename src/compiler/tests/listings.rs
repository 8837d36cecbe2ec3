//! The code for small functions.

use super::*;

/// The listing of `function(a, b, c) <body> end`, without its positions, lines and last return.
#[track_caller]
fn check(body: &str, expected: &str) {
    let heap = Heap::standalone().unwrap();
    let parameters = if body.contains("...") { "a, b, c, ..." } else { "a, b, c" };
    let main = try_load(&heap, format!("return function({parameters}) {body} end").as_bytes()).unwrap();
    let text = listing(family(main)[1]);
    let mut found = text.lines().map(|line| line.split_once("] ").unwrap().1).collect::<Vec<_>>();
    found.pop();
    assert_eq!(found.join("; "), expected, "{body}");
}

#[test]
fn arithmetic_folds_and_uses_locals_in_place() {
    check("a = -2 ^ 2 * 3 % 5", "LoadConstant r0 3");
    check("a = 0 / 0", "LoadConstant r3 0; DivideConstant r0 r3 0");
    check("a = 1 - b * 2 + c", "MultiplyConstant r3 r1 2; SubtractFromConstant r3 1 r3; Add r0 r3 r2");
    check("a = b + 1 + 2", "AddConstant r3 r1 1; AddConstant r0 r3 2");
    check("a = b .. 1 .. c", "Move r3 r1; LoadConstant r4 1; Move r5 r2; Concat r0 r3 3");
    check(
        "a[1] = b['x'][0]",
        "GetField r3 r1 \"x\"; LoadConstant r4 0; GetIndex r3 r3 r4; SetElement r3 r0 1",
    );
}

#[test]
fn conditions_become_jumps() {
    check(
        "if 1 < a and b ~= nil then return end",
        "JumpUnlessGreaterConstant r0 1 -> 5; JumpIfSame r1 nil -> 5; ReturnNothing",
    );
    check(
        "if not (a >= b or c == -0) then return end",
        "JumpIfAtMost r1 r0 -> 4; JumpIfZero r2 -> 4; ReturnNothing",
    );
    check("a = a or 1", "JumpIfTrue r0 -> 3; LoadConstant r0 1");
    check("a = b or a", "JumpIfFalse r1 -> 3; Move r0 r1; Jump -> 3");
    check("a = b and 1 or 2", "JumpIfFalse r1 -> 4; LoadConstant r0 1; Jump -> 6; LoadConstant r0 2");
}

#[test]
fn jumps_to_the_end_of_a_loop_go_straight_back() {
    check(
        "while a do if b then c = 1 else c = 2 end end",
        "JumpIfFalse r0 -> 8; JumpIfFalse r1 -> 5; LoadConstant r2 1; Loop -> 0; LoadConstant r2 2; Loop -> 0",
    );
    check("while true do a = a or b break end", "JumpIfTrue r0 -> 2; Move r0 r1; Jump -> 3");
    check("repeat until a", "JumpIfTrue r0 -> 2; Loop -> 0");
}

#[test]
fn constructors_take_their_best_form() {
    check("a = { x = b, ['y'] = c }", "MakeRecord r0 r1 \"x\" \"y\"");
    check("a = { c, a }", "Move r3 r2; Move r4 r0; MakeList r0 r3 2");
    check("a = { x = a, x = b }", "NewTable r3 0 2; SetField r0 r3 \"x\"; SetField r1 r3 \"x\"; Move r0 r3");
    check(
        "a = { nil, [1] = b }",
        "NewTable r3 1 1; LoadNil r4 1; SetElement r1 r3 1; SetList r3 r4 1 1; Move r0 r3",
    );
    // 5.1 gives 17 items an array of 18, and `#` can tell.
    check(
        &format!("local t = {{ {} }}", "nil,".repeat(17)),
        "NewTable r3 18 0; LoadNil r4 1; SetList r3 r4 1 18; LoadNil r4 17; SetList r3 r4 17 1",
    );
}

#[test]
fn calls_and_returns() {
    check("a:m(b)", "Method r3 r0 \"m\"; Move r6 r1; Call r3 2 0");
    check("return b, c", "Return r1 2");
    check("return a(b())", "Move r3 r0; Move r5 r1; Call r5 0 all; TailCall r3 all; Return r3 all");
    check(
        "a = select(b, ...)",
        "EnterVararg; LoadNil r3 1; GetGlobal r4 \"select\"; Move r6 r1; VarargSelect r7 all; CallMultiple r4 all 1; Move r0 r4",
    );
}

#[test]
fn a_target_keeps_the_local_that_a_later_target_changes() {
    check("a[b], b = c, 1", "Move r3 r1; Move r4 r2; LoadConstant r1 1; SetIndex r4 r0 r3");
}

#[test]
fn only_captured_locals_are_closed() {
    check(
        "do local x, y a = function() return y end end return a",
        "LoadNil r3 2; Closure r0 <function at line 1>; Close r4; ReturnOne r0",
    );
    check(
        "a = function() return b end return a()",
        "Closure r0 <function at line 1>; Move r3 r0; Close r1; TailCall r3 0; Return r3 all",
    );
}

#[test]
fn lines_are_those_of_luac() {
    let heap = Heap::standalone().unwrap();
    let main = try_load(&heap, b"local a\nf(\nb\n,\nc.d\n)\nx = y\n+\nz").unwrap();
    let lines = instructions(main.code()).map(|(position, _)| main.lines()[position]);
    // The first two are the prologue, which 5.1 does not have.
    assert_eq!(lines.collect::<Vec<_>>(), [2, 2, 2, 4, 5, 6, 2, 8, 9, 9, 9, 9]);
}
