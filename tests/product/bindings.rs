//! The C header and the Lua declarations are what `src/ffi` generates.
//! With `SWIMRING_BLESS` set, as `make bindings` does, these tests write them instead.

use std::{env, fs};

use syn::Item;

fn generate(change: impl FnOnce(&mut cbindgen::Config)) -> String {
    let mut config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    change(&mut config);
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src("src/ffi/mod.rs").generate();
    let mut text = Vec::new();
    bindings.unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

/// The header's sections, each with its files in `src/ffi`. A type comes before its first use.
const SECTIONS: &[(&str, &[&str])] = &[
    ("Version and limits", &["mod"]),
    ("Failures", &["status"]),
    ("Members and UUIDs", &["member"]),
    ("Requests and events", &["request", "answer", "event", "inbox"]),
    ("Options of a node", &["config"]),
    ("Nodes", &["node", "interrupter"]),
    ("Views and figures", &["view", "stats"]),
    ("Calls and services", &["calls", "service"]),
    ("Elections", &["election_config", "election"]),
    ("Locks and rings", &["lock", "ring", "ring_members", "ring_info", "lock_info", "lock_admin"]),
    ("Channels", &["channel", "subscription"]),
    ("Maps", &["map"]),
    ("Storage", &["storage"]),
    ("Key routing", &["router"]),
];

/// The names that a source file gives to C, in its order.
fn exported_names(file: &str) -> Vec<String> {
    let source = syn::parse_file(&fs::read_to_string(format!("src/ffi/{file}.rs")).unwrap());
    let names = source.unwrap().items.into_iter().filter_map(|item| match item {
        Item::Const(it) => Some(it.ident.to_string()),
        Item::Enum(it) => Some(it.ident.to_string()),
        Item::Struct(it) => Some(it.ident.to_string()),
        Item::Fn(it) => Some(it.sig.ident.to_string()),
        _ => None,
    });
    names.filter(|name| name.to_lowercase().starts_with("swimring_")).collect()
}

fn declares(declaration: &str, name: &str) -> bool {
    let code = declaration.rsplit("*/").next().unwrap();
    [format!("{name}("), format!(" {name};"), format!("#define {name} ")]
        .iter()
        .any(|it| code.contains(it))
}

/// cbindgen gives three lines even to a comment of one.
fn with_short_comments(declaration: &str) -> String {
    let (mut text, mut rest) = (String::new(), declaration);
    while let Some((before, after)) = rest.split_once("/**\n") {
        let (comment, after) = after.split_once(" */").unwrap();
        text += &match comment.trim().strip_prefix("* ") {
            Some(line) if !line.contains('\n') => format!("{before}/** {line} */"),
            _ => format!("{before}/**\n{comment} */"),
        };
        rest = after;
    }
    text + rest
}

fn version_macros() -> String {
    let mut text = "/** The release of this header, for `#if`. */\n".to_owned();
    for (name, number) in
        ["MAJOR", "MINOR", "PATCH"].iter().zip(env!("CARGO_PKG_VERSION").split(['.', '-']))
    {
        text += &format!("#define SWIMRING_VERSION_{name} {number}\n");
    }
    text + "\n/** The same as one number that rises: 1.2.3 is 1002003. */\n\
            #define SWIMRING_VERSION_NUMBER \\\n  \
            (SWIMRING_VERSION_MAJOR * 1000000 + SWIMRING_VERSION_MINOR * 1000 + SWIMRING_VERSION_PATCH)\n\n"
}

/// cbindgen writes all types and then all functions. This puts each type beside its functions.
fn header() -> String {
    let generated = generate(|config| config.cpp_compat = false);
    let (opening, rest) = generated.split_at(generated.find("\n/**").unwrap() + 1);
    let (declarations, closing) = rest.split_at(rest.rfind("#endif").unwrap());
    let mut declarations: Vec<_> = declarations.split_terminator("\n\n").collect();
    let mut text = format!("{opening}/*\n");
    for (number, (title, _)) in (1..).zip(SECTIONS) {
        text += &format!(" * {number:2}. {title}\n");
    }
    text += " */\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    for (number, (title, files)) in (1..).zip(SECTIONS) {
        text += &format!("/* {:=<94} */\n\n", format!("==== {number}. {title} "));
        text.extend((number == 1).then(version_macros));
        for name in files.iter().flat_map(|file| exported_names(file)) {
            let found = declarations.iter().position(|it| declares(it, &name));
            let found = found.unwrap_or_else(|| panic!("cbindgen.toml does not export {name}"));
            text += &(with_short_comments(declarations.remove(found)) + "\n\n");
        }
    }
    assert!(declarations.is_empty(), "these are in no section: {declarations:?}");
    text + "#ifdef __cplusplus\n}\n#endif\n\n" + closing
}

fn assert_current(path: &str, generated: &str) {
    if env::var_os("SWIMRING_BLESS").is_some() {
        fs::write(path, generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "{path} is stale: run `make bindings`");
}

#[test]
fn the_header_is_current() {
    assert_current("include/swimring.h", &header());
}

#[test]
fn the_lua_declarations_are_current() {
    // LuaJIT's parser has no preprocessor.
    let declarations = generate(|config| {
        (config.header, config.include_guard, config.autogen_warning) = (None, None, None);
        (config.documentation, config.cpp_compat) = (false, false);
        config.sys_includes.clear();
    });
    let without_macro = |line: &str| match line.strip_prefix("#define ") {
        Some(definition) => format!("enum {{ {} }};", definition.replacen(' ', " = ", 1)),
        None => line.to_owned(),
    };
    let lines = declarations.lines().filter(|line| !line.is_empty());
    let declarations = lines.map(without_macro).collect::<Vec<_>>().join("\n");
    let warning = "-- Generated from src/ffi by `make bindings`. Do not edit.";
    let module = format!("{warning}\nrequire('ffi').cdef([[\n{declarations}\n]])\n");
    assert_current("lua/swimring/cdef.lua", &module);
}
