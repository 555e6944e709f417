use std::net::TcpStream;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

#[test]
fn a_name_stands_for_one_uuid_in_every_release() {
    let place = Place::new();
    let uuids =
        ["db1", "DB1"].map(|name| place.agent(name, "").wait_for(" start   ")[..36].to_owned());
    assert_eq!(uuids, ["936afac7-8c38-513d-ba99-a8a939af668d"; 2]);
}

#[test]
fn sigterm_is_a_clean_leave_and_each_event_is_logged_once() {
    let place = Place::new();
    let a = place.agent("a", "");
    let mut b = place.agent("b", &format!("--join {} --tag role=web", a.addr()));
    place.run(&format!("swimring members {}", a.addr())).text();
    b.signal(Signal::TERM);
    assert!(b.wait().success());
    a.wait_for(" leave ");
    let log = a.log();
    let about_others: Vec<_> = log.lines().skip(1).filter(|line| line.contains(" at ")).collect();
    let expected =
        ["join   ", "leave  "].map(|event| format!("{event} b at {} role=web", b.addr()));
    assert_eq!(about_others.iter().map(|line| &line[25..]).collect::<Vec<_>>(), expected);
}

#[test]
fn the_handler_gets_a_peers_text_as_data() {
    let place = Place::new();
    place.write("handle", "cat >> events; echo \"$SWIMRING_EVENT $SWIMRING_NAME\" >> variables");
    let a = place.agent("a", "--handler '. ./handle' --heartbeat-rate 0.1");
    let text = "$(touch ran); `touch ran` \"";
    drop(place.agent("b", &format!("--join {} --tag 'note={text}'", a.addr())));
    eventually(|| place.read("variables").ends_with("fail b\n").then_some(()).ok_or(a.log()));
    assert!(place.read("variables").starts_with("join b\n"));
    let first: Value = serde_json::from_str(place.read("events").lines().next().unwrap()).unwrap();
    assert_eq!(first["payload"]["note"], text);
    assert!(!place.path("ran").exists());
}

#[test]
fn a_handler_that_hangs_is_killed_and_the_next_one_runs() {
    let place = Place::new();
    let handler = "--handler '[ $SWIMRING_NAME = b ] && sleep 100; exit 3' --handler-timeout 1";
    let a = place.agent("a", handler);
    let _others = ["b", "c"].map(|name| place.agent(name, &format!("--join {}", a.addr())));
    a.wait_for("the handler of join: killed after 1.00 s");
    a.wait_for("the handler of join: exit status: 3");
}

#[test]
fn sighup_reloads_the_keys_and_a_bad_file_changes_nothing() {
    let place = Place::new();
    place.run("swimring keygen old && swimring keygen new && cp old keys").text();
    let agent = place.agent("a", "--key-file keys");
    let members = format!("swimring members {}", agent.addr());
    place.run("cat new old > keys").text();
    agent.signal(Signal::HUP);
    agent.wait_for("sending aes256-gcm, and accepting 1 other key");
    place.write("keys", &place.read("old")[..40]);
    agent.signal(Signal::HUP);
    agent.wait_for("kept the old keys: key file keys: line 1");
    place.run(&format!("SWIMRING_KEY=$(cat new) {members}")).text();
    place.run(&format!("{members} -k old -t 0.1")).fails_with("no answer");
    assert!(!agent.log().contains(&place.read("old")[11..30]));
}

#[test]
fn metrics_are_served_on_loopback_past_a_client_that_says_nothing() {
    let place = Place::new();
    let agent = place.agent("a", "--metrics 0");
    let addr = agent.wait_for("metrics at http://").replace("/metrics", "");
    assert!(addr.starts_with("127.0.0.1:"));
    let _mute = TcpStream::connect(&addr).unwrap();
    let response = agent.request("GET /metrics");
    assert!(
        response.contains("# TYPE swimring_members gauge\nswimring_members{status=\"alive\"} 1\n")
    );
    assert!(response.contains("# TYPE swimring_deaths_total counter\nswimring_deaths_total 0\n"));
    assert!(agent.request("GET /").starts_with("HTTP/1.1 404"));
}

#[test]
fn a_start_that_cannot_work_names_the_cause() {
    let place = Place::new();
    let agent = place.agent("a", "");
    let cases = [
        (format!("--bind {}", agent.addr()), "Address already in use"),
        ("--bind 0.0.0.0:0".into(), "give --bind a port"),
        (format!("--bind 0 --tag a={}", "x".repeat(1200)), "1200 fit"),
        ("--bind 0 --name 00000000-0000-4000-8000-00000000001".into(), "looks like a UUID"),
        ("--bind 0 --ack-timeout 0".into(), "ack_timeout must be above 0"),
        ("--bind 0 --name a --voters a,b".into(), "add --state-dir"),
        ("--bind 0 --voters a,b --state-dir dir".into(), "add --name or --uuid"),
        ("--bind 0 --name a --state-dir dir".into(), "needs --voters"),
        ("--bind 0 --voters a,none".into(), "stand alone"),
    ];
    for (flags, cause) in cases {
        place.run(&format!("timeout 30 swimring agent {flags}")).fails_with(cause);
    }
}

#[test]
fn sighup_names_each_change_that_it_does_not_apply() {
    let place = Place::new();
    place.write("a.toml", "voters = 'a'\nstate_dir = 'a'\nrank = 1\nlease = 2\nrings = ['x', 'y']");
    let agent = place.agent("a", "-c a.toml");
    let reload = |text: &str| {
        let seen = agent.log().len();
        place.write("a.toml", text);
        agent.signal(Signal::HUP);
        eventually(|| {
            let news = agent.log().split_off(seen);
            if news.contains(" reload ") { Ok(news) } else { Err(news) }
        })
    };
    let news = reload("voters = 'b'\nstate_dir = 'a'\nrank = 2\nbind = 9\nrings = ['y', 'x']");
    let changes: Vec<_> = news.lines().filter(|line| line.contains("has changed")).collect();
    let expected = [
        ("bind", "a flag or a variable overrides it"),
        ("voters", "run `swimring voters add b`, then `swimring voters remove a`"),
        ("rank", "restart the agent"),
        ("lease", "restart the agent"),
    ];
    let expected =
        expected.map(|(name, advice)| format!("{name} has changed, and is not applied: {advice}"));
    assert_eq!(changes.iter().map(|line| &line[33..]).collect::<Vec<_>>(), expected);
    assert!(reload("rnak = 2").contains("the next start will fail: config file a.toml: line 1"));
}

#[test]
fn it_works_under_a_parent_that_ignores_and_blocks_signals() {
    let place = Place::new();
    let line = "swimring agent --bind 0 --voters none --lease 0.2 --handler 'exit 3'";
    let mut agent = place.start("log", &format!("{BAD_SIGNALS} {line}"));
    agent.wait_for("the handler of leader: exit status: 3");
    agent.signal(Signal::TERM);
    assert!(agent.wait().success());
}

#[test]
fn an_agent_whose_log_is_full_serves_and_stops() {
    let place = Place::new();
    let seed = place.agent("seed", "");
    place.write("seeds", seed.addr());
    place.run("mkfifo pipe").text();
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pipe = rustix::fs::open(place.path("pipe"), flags, Mode::empty()).unwrap();
    while rustix::io::write(&pipe, &[0; 4096]).is_ok() {}
    let line = "swimring agent --name a --bind 0 --voters a --state-dir a --handler 'touch ran'";
    let mut agent = place.start("log", &format!("{line} > pipe"));
    eventually(|| place.path("ran").exists().then_some(()).ok_or(agent.log()));
    assert_eq!(place.run("swimring ticket -t 20").text(), "0\n");
    agent.signal(Signal::TERM);
    assert!(agent.wait().success());
    seed.wait_for(" leave   a ");
}
