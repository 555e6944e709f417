//! The commands that need no cluster.

use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn keygen_writes_a_private_file_and_never_overwrites_one() {
    let place = Place::new();
    place.run("swimring keygen key").text();
    let key = place.read("key");
    assert_eq!(place.path("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    place.run("swimring keygen key").fails_with("File exists");
    assert_eq!(place.read("key"), key);
    assert_ne!(place.run("swimring keygen").text(), key);
    place.run("swimring keygen --cipher des-gcm").fails_with("gcm");
}

#[test]
fn decode_reads_what_tarantool_sent() {
    let place = Place::new();
    let lines = include_str!("../data/packets.jsonl").lines();
    let packets = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    for packet in packets.filter(|packet| packet["codec"].is_null()) {
        let (hex, expected) = (packet["hex"].as_str().unwrap(), &packet["decoded"]);
        place.write("bytes", hex::decode(hex).unwrap());
        let decoded = place.run("swimring decode bytes").json();
        assert_eq!(
            place.run(&format!("echo {hex} | fold -w 60 | swimring decode")).json(),
            decoded
        );
        assert_eq!((&decoded["uuid"], &decoded["kind"]), (&expected["src_uuid"], &json!("stock")));
        let count = |records: &Value| records.as_array().map_or(0, Vec::len);
        let records = count(&expected["dissemination"]) + count(&expected["anti_entropy"]);
        assert_eq!(count(&decoded["records"]), records);
    }
}

#[test]
fn decode_opens_an_agents_datagram_only_with_its_key() {
    let place = Place::new();
    let (socket, mut datagram) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 1500]);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    place.run("swimring keygen key && swimring keygen other").text();
    let line = format!("swimring agent -b 0 -k key -j {}", socket.local_addr().unwrap());
    let agent = place.start("log", &line);
    let size = socket.recv(&mut datagram).unwrap();
    place.write("bytes", &datagram[..size]);
    let decoded = place.run("swimring decode bytes -k key").json();
    assert_eq!((&decoded["address"], &decoded["kind"]), (&json!(agent.addr()), &json!("native")));
    assert_eq!(decoded["trailer"]["revision"], 3);
    place.run("swimring decode bytes").fails_with("give the key");
    place.run("swimring decode bytes -k other").fails_with("none of the keys opens it");
    place.run("echo hello | swimring decode").fails_with("not hex");
}

#[test]
fn a_seed_decides_a_simulation_and_every_scenario_recovers() {
    let place = Place::new();
    let story = |seed| place.run(&format!("swimring sim --seed {seed}")).text();
    assert_eq!(story(7), story(7));
    assert_ne!(story(7), story(8));
    for scenario in ["join", "crash", "silence", "partition", "storm"] {
        let summary = place.run(&format!("swimring sim {scenario} --runs 3 --loss 5")).text();
        assert!(summary.starts_with("3 runs recovered"), "{summary}");
    }
    place.run("swimring sim crash --loss 99 --seed 4").fails_with("--seed 4");
}

#[test]
fn a_long_simulation_shows_progress() {
    Place::new().start("log", "swimring sim --runs 1000000").wait_for(" of 1000000, ");
}

#[test]
fn completions_complete() {
    let complete = "eval \"$(swimring completions bash)\"; COMP_WORDS=(swimring mem); COMP_CWORD=1; \
                    _swimring swimring mem swimring; echo $COMPREPLY";
    assert_eq!(Place::new().run(&format!("bash -c '{complete}'")).text(), "members\n");
}

#[test]
fn the_demo_runs_from_a_copy_ignores_the_users_cluster_and_leaves_nothing() {
    let place = Place::new();
    std::fs::copy(PROGRAM, place.path("copy")).unwrap();
    // A test that forks while the copy is being written keeps it busy for a moment.
    eventually(|| {
        place.run("./copy --version").status.success().then_some(()).ok_or("busy".into())
    });
    let story = place.run("SWIMRING_CONFIG=missing.toml ./copy demo").text();
    assert!(story.contains("$ swimring ticket\n0\n$ swimring ticket\n1\n"), "{story}");
    assert!(story.contains("another leads") && story.contains("$ swimring ticket\n2\n"), "{story}");
    assert_eq!(place.run("ls -A").text(), "copy\n");
}

#[test]
fn the_demo_runs_over_ipv6() {
    let story = Place::new().run("swimring demo --ipv6").text();
    assert!(story.contains("[::1]:") && !story.contains("127.0.0.1"), "{story}");
    assert!(story.contains("another leads") && story.contains("$ swimring ticket\n2\n"), "{story}");
}

#[test]
fn each_commands_help_starts_with_its_line_in_the_list_of_commands() {
    let place = Place::new();
    let list = place.run("swimring --help").text();
    let commands = list.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands.map_while(|line| line.trim().split_once("  ")).collect();
    assert!(commands.len() > 20, "{list}");
    for (name, about) in commands.into_iter().filter(|(name, _)| *name != "help") {
        let help = place.run(&format!("swimring {name} -h")).text();
        assert!(help.starts_with(about.trim()), "{help}");
    }
}

#[test]
fn usual_mistakes_get_a_hint() {
    let place = Place::new();
    for (line, hint) in [
        ("lock x echo hi", "put '--' before the command"),
        ("lock x --ttl 5 ls -l", "put '--' before the command"),
        ("set flag on", "'put'"),
        ("subscribe news --from 0", "positions start at 1"),
    ] {
        assert_eq!(place.run(&format!("swimring {line}")).fails_with(hint).status.code(), Some(2));
    }
}

#[test]
fn man_creates_its_directory_and_shows_the_dashes_of_lock() {
    let place = Place::new();
    place.run("swimring man new/man1").text();
    let page = place.read("new/man1/swimring-lock.1");
    assert!(page.contains(r"<NAME> \-\- <COMMAND>"), "{page}");
}
