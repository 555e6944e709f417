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
