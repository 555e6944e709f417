//! The manual's recipe for a virtual IP address, on three hosts and through faults.

use std::fs;
use std::time::{Duration, Instant};

use swimring::{ElectionOptions, Voters};

use crate::session::*;
use crate::support::*;

#[test]
fn it_follows_the_leader_and_is_never_on_two_hosts() {
    let faults: [fn(&Session); 3] = [cut_off, crash, kill_the_script_and_move_the_lead];
    in_own_networks(&faults, |fault| {
        let mut session = Session::deployed();
        // This leaves the address on db2.
        session.follow(&section("docs/jobs.md", "A virtual IP address"));
        fault(&session);
    });
}

#[test]
fn it_stays_put_when_another_voter_restarts() {
    in_own_network(|| {
        let mut session = Session::deployed();
        session.follow(&section("docs/jobs.md", "A virtual IP address"));
        // Of the three, db3 has the lowest UUID.
        session.run(Some("db3"), "systemctl restart swimring").text();
        let leader = || session.run(Some("db2"), "swimring leader").text();
        let before = leader();
        let preempt_after = ElectionOptions::new(Voters::None).preempt_after.unwrap();
        std::thread::sleep(preempt_after + Duration::from_secs(3));
        assert!(before.starts_with("db2") && leader().starts_with("db2"), "{before}{}", leader());
        wait_for_address(&session, |host| host == "db2");
    });
}

#[test]
fn the_script_says_that_it_cannot_reach_the_cluster() {
    in_own_network(|| {
        let (place, recipe) = (Place::new(), section("docs/jobs.md", "A virtual IP address"));
        place.write("script", recipe.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0);
        place.start("log", "sh -e script 10.0.0.100 lo").wait_for("nothing listens on UDP");
    });
}

fn cut_off(session: &Session) {
    let chain = "add chain ip cut in { type filter hook input priority 0; policy drop; }";
    session.run(Some("db2"), &format!("nft 'add table ip cut; {chain}'")).text();
    address_moves(session, |host| host != "db2");
}

fn crash(session: &Session) {
    kill_on_db2(session, &["virtual-ip", "agent"]);
    address_moves(session, |host| host != "db2");
}

/// The lock is then free at once, while the address is still there.
fn kill_the_script_and_move_the_lead(session: &Session) {
    kill_on_db2(session, &["/bin/sh\0-e\0", "arping"]);
    session.run(Some("db1"), "swimring leader transfer db3").text();
    address_moves(session, |host| host == "db3");
}

/// Waits until `wanted` says yes to the one host that has the virtual address, and returns that.
/// It fails as soon as two hosts have it.
fn wait_for_address(session: &Session, wanted: impl Fn(&str) -> bool) -> &'static str {
    let has_it = |host: &&str| {
        let pid = session.place.read(&format!("{host}/pid"));
        fs::read_to_string(format!("/proc/{pid}/net/fib_trie")).unwrap().contains("10.0.0.100")
    };
    let deadline = Instant::now() + 2 * PATIENCE;
    while Instant::now() < deadline {
        match HOSTS.into_iter().filter(has_it).collect::<Vec<_>>()[..] {
            [host] if wanted(host) => return host,
            [] | [_] => std::thread::sleep(Duration::from_millis(10)),
            ref hosts => panic!("{hosts:?} have the address at once"),
        }
    }
    panic!("{:#?}", HOSTS.map(|host| session.place.read(&format!("{host}/run/virtual-ip.log"))));
}

/// The address must reach the leader, and a neighbour must be told where it is.
fn address_moves(session: &Session, wanted: fn(&str) -> bool) {
    let neighbour = |line: &str| {
        session.place.run(&format!("PATH=$PATH:/usr/sbin; ip neighbour {line}")).text()
    };
    neighbour("replace 10.0.0.100 dev lan lladdr 02:00:00:00:00:01 nud stale");
    let holder = wait_for_address(session, wanted);
    assert!(session.run(Some(holder), "swimring leader").text().starts_with(holder));
    let link = session.run(Some(holder), "ip -brief link show eth0").text();
    let hardware = link.split_whitespace().nth(2).unwrap();
    eventually(|| {
        let entry = neighbour("show 10.0.0.100");
        entry.contains(hardware).then_some(()).ok_or(entry)
    });
}

/// Kills the processes on db2 whose command line has one of `words`, all before any can clean up.
fn kill_on_db2(session: &Session, words: &[&str]) {
    let namespace = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/uts")).ok();
    let host = namespace(&session.place.read("db2/pid"));
    let is_meant = |pid: &String| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        namespace(pid) == host && words.iter().any(|word| line.contains(word))
    };
    let pids = fs::read_dir("/proc")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string());
    let pids = pids.filter(is_meant).collect::<Vec<_>>().join(" ");
    assert!(!pids.is_empty());
    session.place.run(&format!("kill -STOP {pids}; kill -KILL {pids}"));
}
