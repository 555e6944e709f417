use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_status_is_zero_exactly_while_a_majority_answers() {
    let place = Place::new();
    let agents = place.voters(&["a", "b", "c"], "");
    assert!(place.run("swimring status").text().ends_with("and 3 of 3 voters answer\n"));
    let follower = |name: &&str| place.run("swimring leader --json").json()["name"] != *name;
    let followers: Vec<_> = ["a", "b", "c"].into_iter().filter(follower).collect();
    let stop = |name: &str| agents[usize::from(name.as_bytes()[0] - b'a')].signal(Signal::STOP);
    stop(followers[0]);
    let line = place.run("swimring status").text();
    assert!(line.contains(&format!("2 of 3 voters answer; {} is ", followers[0])), "{line}");
    stop(followers[1]);
    let has_no_quorum = |it: &str| it.contains("2 of 3 voters are needed");
    // It does not wait out a long timeout for an election that cannot end.
    let line = "timeout 20 swimring status --json -t 1h";
    let report = place.json_when(line, |it| it["reason"].as_str().is_some_and(has_no_quorum));
    assert!(report["healthy"] == false && report["leader"].is_null(), "{report}");
    place.run("swimring status").fails_with("there is no leader: 2 of 3 voters are needed");
}

#[test]
fn a_cluster_that_cannot_be_reached_is_reported_in_json_too() {
    in_own_network(|| {
        let outcome = Place::new().run("swimring status --json -t 0.1");
        assert_eq!(outcome.status.code(), Some(1));
        assert!(outcome.out.contains("\"reason\": \"nothing listens on UDP"), "{}", outcome.out);
    });
}

#[test]
fn voters_that_have_just_stopped_are_not_said_to_be_running() {
    let place = Place::new();
    let agents = place.voters(&["a", "b", "c"], "--ack-timeout 1h");
    place.run("swimring ticket").text();
    agents[1..].iter().for_each(|agent| agent.signal(Signal::STOP));
    let has_no_quorum = |it: &str| it.contains("2 of 3 voters are needed");
    let report = place
        .json_when("swimring status --json", |it| it["reason"].as_str().is_some_and(has_no_quorum));
    let reason = report["reason"].as_str().unwrap();
    assert!(
        reason.contains("Start any voter that is down") && !reason.contains("is running"),
        "{reason}"
    );
}

#[test]
fn a_voter_that_has_never_started_is_shown_by_name() {
    let place = Place::new();
    let agent = place.agent("a", "--voters a,absent --state-dir a");
    place.write("seeds", agent.addr());
    let names_it = |it: &str| it.contains("these do not answer: absent");
    let report =
        place.json_when("swimring status --json", |it| it["reason"].as_str().is_some_and(names_it));
    assert_eq!(column(&report["voters"], "name"), "a absent");
    place.run("swimring failover status -t 2").fails_with("these do not answer: absent");
}

#[test]
fn failover_says_that_instances_may_still_be_starting() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.run("swimring failover status").fails_with("may still be starting");
}
