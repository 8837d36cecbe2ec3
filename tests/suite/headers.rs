//! The committed headers are what `make headers` writes, and suit old and new compilers.

use std::fs;

use crate::support;

#[test]
fn are_fresh() {
    let folder = support::scratch("headers");
    let mut make = support::command("make", support::DEFAULT);
    support::output(make.arg("headers").env("HEADERS", &folder));
    for name in ["lua.h", "lauxlib.h", "lualib.h", "perilune.h"] {
        let [committed, fresh] = [support::root().join("include"), folder.clone()]
            .map(|folder| fs::read(folder.join(name)).unwrap());
        assert!(committed == fresh, "include/{name} is stale: run `make headers`");
    }
}

#[test]
fn compile_as_c89_and_as_cxx() {
    for (compiler, language, headers) in [
        ("cc", ["-xc", "-std=c89"], &["lua.h", "lauxlib.h", "lualib.h"][..]),
        ("cc", ["-xc", "-std=c99"], &["perilune.h"]),
        ("c++", ["-xc++", "-std=c++11"], &["lua.hpp", "perilune.h"]),
    ] {
        let mut command = support::command(compiler, support::DEFAULT);
        command.args(language).args(["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]);
        support::output(command.args(headers.iter().map(|name| format!("include/{name}"))));
    }
}
