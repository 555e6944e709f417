//! `leader`, `voters`, `ticket` and `owner`.

use rustix::process::Signal;
use swimring::{Config, Node, Uuid};

use crate::support::*;

#[test]
fn a_voter_that_stops_hands_over_and_handlers_hear_of_it() {
    let place = Place::new();
    let handler = "--handler 'echo $SWIMRING_EVENT $SWIMRING_NAME $SWIMRING_IS_LEADER >> events'";
    let agents = place.voters(&["a", "b", "c"], &format!("--preempt-after 0.1 {handler}"));
    let leader = |name: &str| {
        eventually(|| {
            let leader = place.run("swimring leader --json").json();
            (leader["name"] == name).then(|| leader["term"].as_u64()).ok_or(leader.to_string())
        })
    };
    let first = leader("a");
    agents[0].signal(Signal::TERM);
    assert!(leader("b") > first);
    eventually(|| {
        let events = place.read("events");
        let has_both = events.contains("leader b true\n") && events.contains("leader b false\n");
        has_both.then_some(()).ok_or(events)
    });
}

#[test]
fn no_election_and_no_quorum_each_say_what_to_try() {
    let place = Place::new();
    let a = place.agent("a", "--voters a,b --state-dir a");
    place.write("a.toml", format!("join = '{}'\nvoters = 'a, b'", a.addr()));
    let cause = "the first term needs every voter, and these do not answer: b. Start any voter";
    eventually(|| {
        let said = place.run("swimring ticket -c a.toml -t 0.2").err;
        said.contains(cause).then_some(()).ok_or(said)
    });
    let voters = place.run("swimring voters -c a.toml --json").json();
    assert_eq!(column(&voters, "status"), "alive missing");
    let outcome = place.run("swimring lock -c a.toml --election other -t 0.5 job -- touch ran");
    assert_eq!(outcome.fails_with("Start agents with --voters").status.code(), Some(125));
    assert!(!place.path("ran").exists());
}

#[test]
fn voters_are_added_removed_and_recovered() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let b = place.agent("b", "--voters a --state-dir b");
    assert_eq!(place.run("swimring voters add B").text(), "b is now a voter\n");
    assert_eq!(column(&place.run("swimring voters list --json").json(), "name"), "a b");
    // The long timeout would outlast the test.
    place.run("timeout 20 swimring voters add c -t 1h").fails_with("no member is named c");
    place.run("swimring voters remove c").fails_with("no voter is named c: the voters are a, b");
    let c = place.agent("c", "");
    place.run("swimring voters add c -t 1").fails_with("c must be running, with this election");
    assert_eq!(place.run("swimring voters remove c").text(), "c was not a voter\n");
    let before: u64 = place.run("swimring ticket").text().trim().parse().unwrap();

    drop((agents, b, c));
    std::fs::remove_file(place.path("seeds")).unwrap();
    place.run("swimring voters recover a --state-dir b").fails_with("must include");
    place.run("swimring voters recover b --state-dir b").text();
    let _b = place.voters(&["b"], "");
    assert!(place.run("swimring ticket").text().trim().parse::<u64>().unwrap() > before);
    place.run("swimring voters remove b").fails_with("the last voter cannot be removed");
}

#[test]
fn commands_follow_an_election_that_has_no_voters() {
    let place = Place::new();
    let a = place.agent("a", "--voters None --lease 0.4");
    a.wait_for(" leader  ");
    place.write("seeds", a.addr());
    assert!(place.run("swimring leader").text().starts_with(&format!("a at {}, term", a.addr())));
    place.run("swimring voters").fails_with("--voters none");
}

#[test]
fn tickets_taken_side_by_side_have_no_repeat_and_no_gap() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--ring tickets --lease 5");
    let script = "for i in 1 2 3 4 5 6; do swimring ticket -n 2 -t 20 >> numbers & done; wait";
    place.run(script).text();
    let expected: String = (0..12).map(|number| format!("{number}\n")).collect();
    assert_eq!(place.run("sort -n numbers").text(), expected);
    assert_eq!(place.run("swimring ticket other").text(), "0\n");
}

#[test]
fn owner_agrees_with_the_library_and_agents_own_nothing_unless_told_to() {
    let place = Place::new();
    let plain = place.agent("plain", "");
    place.write("seeds", plain.addr());
    place.run("swimring owner key").fails_with("Start agents with --points");
    let _owners = ["a", "b", "c"].map(|name| place.agent(name, "--points"));
    let config = Config::new().uuid(Uuid::from_u128(1)).uri("127.0.0.1:0".parse().unwrap());
    let node = Node::new(&config.seeds([plain.addr().parse().unwrap()])).unwrap();
    let router = node.router(0).unwrap();
    for key in ["user:1", "user:2", "Zürich", ""] {
        let owners = router.owners(key.as_bytes(), 9, PATIENCE).unwrap();
        let uuids: Vec<_> = owners.iter().map(|owner| owner.uuid.to_string()).collect();
        let printed = place.run(&format!("swimring owner '{key}' -n 9 --json")).json();
        assert_eq!((uuids.len(), column(&printed, "uuid")), (3, uuids.join(" ")));
    }
}

#[test]
fn an_agent_that_lists_only_itself_joins_the_group_that_exists() {
    let place = Place::new();
    let _agents = place.voters(&["a", "b", "c"], "");
    let newcomer = place.agent("d", "--voters d --state-dir d");
    newcomer.wait_for("the voters option lists d, but has no effect");
    let ticket = |line: &str| place.run(line).text().trim().parse::<u64>().unwrap();
    let first = ticket("swimring ticket");
    assert!(ticket(&format!("swimring ticket --join {}", newcomer.addr())) > first);
    assert!(!place.path("d/default.election").exists());
}

#[test]
fn the_only_voter_waits_for_a_silent_seed_unless_it_is_told_to_found() {
    let (place, silent) = (Place::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let seed = silent.local_addr().unwrap();
    let start = |name: &str, flags: &str| {
        let line =
            format!("--name {name} --voters {name} --state-dir {name} --join {seed} {flags}");
        place.start(
            &format!("{name}.log"),
            &format!("swimring agent --bind 127.0.0.1:0 --lease 0.2 {line}"),
        )
    };
    start("a", "").wait_for(&format!("It waits for {seed}"));
    start("b", "--found").wait_for("term 1");
}

#[test]
fn a_command_with_a_cluster_name_refuses_an_unnamed_cluster() {
    let place = Place::new();
    let agent = place.agent("a", "");
    // The first must leave the cluster without a name, or the second would get no answer.
    for name in ["prod", "other"] {
        let line = format!("swimring members {} --cluster {name} -t 2", agent.addr());
        place.run(&line).fails_with("has no cluster name");
    }
}

#[test]
fn recovery_is_not_advised_while_a_majority_of_the_voters_runs() {
    let place = Place::new();
    let mut agents = place.voters(&["a", "b", "c"], "");
    place.run("swimring ticket").text();
    agents.truncate(1);
    // Like members of another release, these do not answer for the election.
    let others = ["b", "c"].map(|name| place.agent(name, ""));
    let expect_advice = |advice: &str| {
        eventually(|| {
            let text = place.run("swimring leader -t 2").err;
            text.contains(advice).then_some(()).ok_or(text)
        })
    };
    // Gossip says the same of voters that have just been killed, so the advice covers both.
    expect_advice("Start any voter that is down. If they are running, upgrade any");
    drop(others);
    expect_advice("voters recover");
}

#[test]
fn the_lead_moves_to_the_best_other_voter_or_to_a_named_one_and_stays_there() {
    let place = Place::new();
    let _agents = place.voters(&["a", "b", "c"], "--preempt-after 0.1 --lease 2");
    place.json_when("swimring leader --json", |leader| leader["name"] == "a");
    assert_eq!(place.run("swimring leader transfer --json").json()["name"], "b");
    assert!(place.run("swimring leader transfer C").text().starts_with("c at "));
    assert!(place.run("sleep 1; swimring leader").text().starts_with("c at "));
    place.run("swimring leader transfer d").fails_with("d is not a voter: the voters are a, b, c");
}

#[test]
fn flags_work_before_between_and_after_the_subcommands() {
    let place = Place::new();
    let a = place.agent("a", "--voters a --state-dir a");
    place.write("voters", format!("join = '{}'", a.addr()));
    for line in [
        "-c voters voters add a",
        "--config=voters -t 9 voters add a",
        "voters -cvoters add a --timeout 9",
        "-t9 voters --config voters add a",
    ] {
        assert_eq!(place.run(&format!("swimring {line}")).text(), "a was a voter already\n");
    }
    assert_eq!(place.run("swimring -c voters lock job -- echo -c x").text(), "-c x\n");
    assert_eq!(place.run("swimring --json -c voters leader").json()["name"], "a");
    place.run("swimring --nonsense leader").fails_with("unexpected argument '--nonsense'");
}
