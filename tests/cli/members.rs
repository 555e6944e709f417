use rustix::process::Signal;
use serde_json::json;
use swimring::{Config, Node, Uuid};

use crate::support::*;

fn stock(place: &Place, arguments: &str) -> Process {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/stock.lua");
    place.start(
        "stock.log",
        &format!("timeout -s KILL 120 ${{TARANTOOL:-tarantool}} {script} {arguments}"),
    )
}

/// At the default `ack_timeout` Tarantool would keep a member that just vanished for minutes.
fn assert_no_ghost(stock: &Process) {
    eventually(|| {
        let log = stock.log();
        (log.contains("strangers")
            && log.matches("strangers 0").count() > 1
            && log.ends_with("strangers 0\n"))
        .then_some(())
        .ok_or(log)
    });
}

#[test]
fn a_stock_cluster_is_listed_whole_and_keeps_no_ghost() {
    let place = Place::new();
    let cluster = stock(&place, "30 0 1234567812345678");
    place.write("key", "aes128 '1234567812345678'");
    let rows = place.run(&format!("swimring members {} -k key --json", cluster.addr())).json();
    assert_eq!(column(&rows, "kind"), ["stock"; 30].join(" "));
    assert_eq!(column(&rows, "status"), ["alive"; 30].join(" "));
    let rows = rows.as_array().unwrap();
    assert!(rows.iter().all(|row| row["round_trip_ms"].as_f64().unwrap() > 0.0));
    let mut shards: Vec<_> = rows.iter().map(|row| row["payload"]["shard"].as_u64()).collect();
    shards.sort();
    assert_eq!(shards, (1..=30).map(Some).collect::<Vec<_>>());
    assert_no_ghost(&cluster);
}

#[test]
fn an_interrupted_command_leaves_no_ghost() {
    let place = Place::new();
    let cluster = stock(&place, "5 900");
    let mut watch = place.start("watch.log", &format!("swimring watch {}", cluster.addr()));
    cluster.wait_for("strangers 5");
    watch.signal(Signal::TERM);
    watch.wait();
    assert_no_ghost(&cluster);
}

#[test]
fn silent_and_dead_members_are_listed_too() {
    let place = Place::new();
    let a = place.agent("a", "--heartbeat-rate 0.1 --ack-timeout 30");
    let flags = format!("--join {}", a.addr());
    let [silent, crashed] = ["b", "c"].map(|name| place.agent(name, &flags));
    drop(crashed);
    a.wait_for("fail    c");
    silent.signal(Signal::STOP);
    let rows = place.run(&format!("swimring members {} --json", a.addr())).json();
    assert_eq!(column(&rows, "status"), "alive unreachable dead");
    assert_eq!((&rows[1]["name"], &rows[1]["round_trip_ms"]), (&json!("b"), &json!(null)));
    let line = format!("swimring members {} --json --status Dead,alive", a.addr());
    assert_eq!(column(&place.run(&line).json(), "name"), "a c");
}

#[test]
fn a_peers_text_puts_no_escape_code_on_the_terminal() {
    let place = Place::new();
    let agent = place.agent("a", "");
    let config = Config::new().uuid(Uuid::from_u128(1)).uri("127.0.0.1:0".parse().unwrap());
    let peer = Node::new(&config).unwrap();
    let text = "\x1b[2J\u{9b}\u{202e}\n\x7f";
    peer.set_payload(&rmp_serde::to_vec(&json!({ "name": text, text: [text] })).unwrap()).unwrap();
    peer.probe_member(agent.addr().parse().unwrap()).unwrap();
    agent.wait_for("join    \\u001b[2J");
    let members = format!("swimring members {}", agent.addr());
    let (table, json) = (place.run(&members).text(), place.run(&(members + " --json")).text());
    assert_eq!(table.lines().count(), 3);
    for output in [&table, &json, &agent.log()] {
        assert!(output.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{output:?}");
    }
    let rows: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(rows[0]["payload"]["name"], text);
}

#[test]
fn a_closed_port_and_a_wrong_key_each_say_what_to_try() {
    in_own_network(|| {
        let place = Place::new();
        place.run("swimring members -t 0.1").fails_with("nothing listens on UDP 127.0.0.1:3301");
        place.run("swimring keygen key && swimring keygen other").text();
        let agent = place.agent("b", "-k key");
        let members = format!("swimring members {} -t 0.1", agent.addr());
        place.run(&members).fails_with("give it with --key-file");
        place.run(&format!("{members} -k other")).fails_with("that it has this aes256-gcm key");
    });
}

#[test]
fn a_command_that_is_given_a_stock_member_finds_one_that_serves_clients() {
    let place = Place::new();
    let cluster = stock(&place, "3 0");
    let agent = place.agent("a", &format!("--join {}", cluster.addr()));
    eventually(|| (agent.log().matches(" join  ").count() == 3).then_some(()).ok_or(agent.log()));
    let rows = place.run(&format!("swimring members {} --json", cluster.addr())).json();
    assert_eq!(column(&rows, "kind"), "native stock stock stock");
    // A command that had joined would have timed the stock members too.
    let timed = rows.as_array().unwrap().iter().filter(|row| row["round_trip_ms"].is_f64());
    assert_eq!(timed.count(), 1);
}

#[test]
fn of_a_long_list_only_the_given_addresses_are_pinged_unless_all_are_asked_for() {
    let place = Place::new();
    let a = place.agent("a", "--ack-timeout 30");
    let flags = format!("--join {} --ack-timeout 30", a.addr());
    let others: Vec<_> = (10..27).map(|n| place.agent(&format!("b{n}"), &flags)).collect();
    place.write("seeds", format!("{},{}", a.addr(), others[0].addr()));
    place.json_when("swimring members --json", |rows| rows[17].is_object());
    others[..2].iter().for_each(|agent| agent.signal(Signal::STOP));
    let start = |flags| {
        let rows = place.run(&format!("swimring members --json {flags}")).json();
        column(&rows, "status").split(' ').take(3).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(start(""), "alive unreachable alive");
    assert_eq!(start("--ping"), "alive unreachable unreachable");
    assert_eq!(start("--status unreachable"), "unreachable unreachable");
}
