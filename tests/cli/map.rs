//! `get`, `put`, `delete` and `list`.

use serde_json::json;

use crate::support::*;

#[test]
fn settings_are_put_read_listed_and_deleted_and_a_mismatch_has_its_own_status() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let run = |line: &str| place.run(&format!("swimring {line}"));
    let version = run("put db/port -5 --if-version 0").text();
    run("put db/host 'a b' && swimring put web '' && swimring put -m other db/x 1").text();
    assert_eq!(run("get db/port").text(), "-5\n");
    assert_eq!(run("get db/port --json").json()["version"].to_string(), version.trim());
    assert_eq!(run("list db/").text(), "db/host=a b\ndb/port=-5\n");
    assert_eq!(column(&run("list --json").json(), "value"), "a b -5 ");
    for line in ["get db", "put db/port 6 --if-version 0", "delete db/host --if-version 99"] {
        assert_eq!(run(line).status.code(), Some(3), "{line}");
    }
    assert_eq!(
        run(&format!("delete db/port --if-version {version}")).text(),
        "db/port is deleted\n"
    );
    assert_eq!(run("delete db/port --json").json(), json!({ "key": "db/port", "existed": false }));
    run("put k '{a}' --from-json").fails_with("the value is not JSON");
    place.run("head -c 65537 /dev/zero | swimring put k -").fails_with("the limit is 65536");
    assert_eq!(run("list").text(), "db/host=a b\nweb=\n");
}

#[test]
fn any_bytes_come_back_with_raw_and_are_otherwise_printed_as_text() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.write("text", "a\tb\n\x1b[2J\u{9b}\n");
    place.write("binary", b"\xff\0");
    for name in ["text", "binary"] {
        place
            .run(&format!(
                "swimring put {name} - < {name} && swimring get {name} --raw | cmp - {name}"
            ))
            .text();
    }
    assert_eq!(place.run("swimring get text").text(), "a\tb\n\\u001b[2J\\u009b\n");
    let listed = "binary={\"hex\":\"ff00\"}\ntext=a\\u0009b\\u000a\\u001b[2J\\u009b\\u000a\n";
    assert_eq!(place.run("swimring list").text(), listed);
    assert_eq!(place.run("swimring get text --json").json()["value"], place.read("text"));
}

#[test]
fn values_pass_between_a_shell_and_lua() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let lua = |code: &str| {
        // The codec alone, which needs no library.
        let setup = concat!(
            "package.path = '",
            env!("CARGO_MANIFEST_DIR"),
            "/lua/?.lua'
            local msgpack = require('msgpack')
            local function decode(bytes) return pcall(msgpack.decode, bytes) end
            package.loaded['swimring.host'] = {encode = msgpack.encode, decode = decode}
            local value = require('swimring.value')"
        );
        place.write("script.lua", format!("{setup}\n{code}"));
        "timeout -s KILL 60 ${TARANTOOL:-tarantool} script.lua"
    };
    let check = lua("local it = value.unpack(io.read('*a'))
        assert(it.port + 1 == 3302 and it.hosts[2] == 'b' and it.on == true and it.share == 0.5)");
    let typed = r#"'{"port": 3301, "hosts": ["a", "b"], "on": true, "share": 0.5}' --from-json"#;
    place.run(&format!("swimring put k {typed} && swimring get k --raw | {check}")).text();
    let write = lua("io.write(value.pack({limits = {1, 2}})) io.flush()");
    assert_eq!(
        place.run(&format!("{write} | swimring put k - >&2; swimring get k")).text(),
        "{\"limits\":[1,2]}\n"
    );
}

#[test]
fn a_watch_prints_the_present_values_and_each_change_through_a_transfer() {
    let place = Place::new();
    let _agents = place.voters(&["a", "b"], "--lease 2");
    place.run("swimring put k first").text();
    let lines = ["get k -w -n 3", "list k --watch -n 4", "get k --watch --json -n 3"];
    let mut watches = lines.map(|line| place.start(line, &format!("swimring {line}")));
    watches.iter().for_each(|watch| _ = watch.wait_for("first"));
    for line in ["put k2 x", "put other x", "leader transfer", "put k second", "delete k"] {
        place.run(&format!("swimring {line}")).text();
    }
    assert!(watches.iter_mut().all(|watch| watch.wait().success()));
    assert_eq!(watches[0].log(), "first\nsecond\n\n");
    assert_eq!(watches[1].log(), "k=first\nk2=x\nk=second\nk\n");
    assert!(watches[2].log().lines().last().unwrap().contains(r#""deleted":true,"key":"k""#));
}
