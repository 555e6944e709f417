//! Config files and key files, as people save them.

use crate::support::*;

const HEX: &str = "30313233343536373839616263646566";
const CONFIG: &str =
    "name = 'db1'\nbind = 0\nkey_file = 'key'\n[tags]\nzone = 'Zürich'\nshard = 7\n";

#[test]
fn every_way_to_write_a_key_gives_the_same_key() {
    let place = Place::new();
    place.write("clean", format!("aes128-cbc:{HEX}\n"));
    let agent = place.agent("a", "-k clean");
    let spellings = [
        format!("\u{feff}# The cluster's key\r\n\r\n  AES128-CBC : {HEX}  \r\n"),
        format!("aes-128-cbc\t{HEX} # since May"),
        "aes128:\"0123456789abcdef\"\nnone\n\n".into(),
        "aes128\u{a0}'0123456789abcdef' # as in Lua\r".into(),
    ];
    for text in spellings {
        place.write("key", text);
        place.run(&format!("swimring members {} -k key", agent.addr())).text();
    }
}

#[test]
fn a_bad_key_file_names_the_cause_and_not_the_key() {
    let place = Place::new();
    let utf16: Vec<u8> = "\u{feff}none".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        ("# nothing\n".into(), "holds no key"),
        (format!("\n{HEX}\n"), "line 2: expected a cipher and a key"),
        (format!("{HEX} aes128"), "line 1: unknown crypto algorithm"),
        (format!("aes256-gcm:{HEX}"), "takes a key of 32 bytes"),
        (format!("aes128:{HEX}x"), "not pairs of hex digits"),
        (format!("aes128:\"{HEX}"), "second quote"),
        ("none\n".repeat(6), "the limit is 4"),
    ];
    let cases = cases.map(|(text, cause): (String, _)| (text.into_bytes(), cause));
    for (bytes, cause) in cases.into_iter().chain([(utf16, "save it as UTF-8")]) {
        place.write("key", bytes);
        assert!(!place.run("echo 00 | swimring decode -k key").fails_with(cause).err.contains(HEX));
    }
}

#[test]
fn every_way_to_write_a_config_gives_the_same_agent() {
    let place = Place::new();
    place.write("etc/key", format!("aes128:{HEX}"));
    let spellings = [
        CONFIG.into(),
        format!("\u{feff}# Saved on Windows\r\n{}", CONFIG.replace('\n', " \r\n")),
        "Name=' DB1 '\nuri='LocalHost:0'\nkey-file='./key'\ntags=['zone = Zürich', 'shard=7']"
            .into(),
    ];
    for text in spellings {
        place.write("etc/agent.toml", text);
        let agent = place.start("log", "swimring agent --config etc/agent.toml");
        let members = format!("swimring members {} -c etc/agent.toml", agent.addr());
        let table = place.run(&members).text();
        assert!(table.contains("\ndb1 ") && table.ends_with(" shard=7 zone=Zürich\n"), "{table}");
    }
}

#[test]
fn flags_override_the_environment_and_that_the_file() {
    let place = Place::new();
    place.write("agent.toml", CONFIG);
    let run = |line: &str| place.run(&format!("SWIMRING_CONFIG=agent.toml {line}"));
    run("swimring agent").fails_with("key file key:");
    run("SWIMRING_KEY_FILE=second swimring agent").fails_with("key file second:");
    run("SWIMRING_KEY_FILE=second swimring agent -k third").fails_with("key file third:");
}

#[test]
fn a_bad_config_names_the_line_and_the_cause() {
    let place = Place::new();
    let cases = [
        ("nmae = 'a'", "line 2: unknown option \"nmae\"; the options are name, "),
        ("[agent]\nname = 'a'", "line 2: unknown option \"agent\""),
        ("name = db1", "line 2: string values must be quoted"),
        ("ack_timeout = '1,5'", "line 2: ack_timeout: invalid value \"1,5\": expected seconds"),
        ("join = ['db1:0']", "line 2: join: invalid value \"db1:0\""),
        ("name = ['a', 'b']", "line 2: name: expected one value"),
        ("state_dir = '~/state'", "line 2: state_dir: only a shell expands `~`"),
        ("name =\u{a0}'a'", "retype its no-break spaces"),
        ("uri = 0", "line 2: bind is set twice"),
        ("key_file = ''", "line 2: key_file: invalid value \"\": it must not be empty"),
    ];
    for (line, cause) in cases {
        place.write("a.toml", format!("bind = 0\n{line}\n"));
        place.run("timeout 30 swimring agent -c a.toml").fails_with(cause);
    }
    place.run("swimring agent -c missing.toml").fails_with("missing.toml: No such file");
}

#[test]
fn an_options_name_among_the_tags_is_an_error() {
    let place = Place::new();
    let keys = ["key_file", "key-file", "KeyFile", "'--key file'", "SWIMRING_KEY_FILE", "seeds"];
    for key in keys {
        for value in ["'key'", "['a', 'b']"] {
            place.write("a.toml", format!("bind = 0\n[tags]\nrole = 'web'\n{key} = {value}\n"));
            let cause = format!("{:?} is an option", key.trim_matches('\''));
            place.run("timeout 30 swimring agent -c a.toml").fails_with(&cause);
        }
    }
    place.run("timeout 30 swimring agent --bind 0 --tag Name=x").fails_with("is an option");
}
