//! The C header and the Lua declarations are what `src/ffi` generates.
//! With `SWIMRING_BLESS` set, as `make bindings` does, these tests write them instead.

use std::{env, fs};

fn generate(change: impl FnOnce(&mut cbindgen::Config)) -> String {
    let mut config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    change(&mut config);
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src("src/ffi/mod.rs").generate();
    let mut text = Vec::new();
    bindings.unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

fn assert_current(path: &str, generated: &str) {
    if env::var_os("SWIMRING_BLESS").is_some() {
        fs::write(path, generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "{path} is stale: run `make bindings`");
}

#[test]
fn the_header_is_current() {
    assert_current("include/swimring.h", &generate(|_| {}));
}

#[test]
fn the_lua_declarations_are_current() {
    // LuaJIT's parser has no preprocessor.
    let declarations = generate(|config| {
        (config.header, config.include_guard, config.autogen_warning) = (None, None, None);
        (config.documentation, config.cpp_compat) = (false, false);
        config.sys_includes.clear();
    });
    let declarations = declarations.trim().replace("\n\n", "\n");
    let warning = "-- Generated from src/ffi by `make bindings`. Do not edit.";
    let module = format!("{warning}\nrequire('ffi').cdef([[\n{declarations}\n]])\n");
    assert_current("lua/swimring/cdef.lua", &module);
}
