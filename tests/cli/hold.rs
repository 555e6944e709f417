//! `lock --hold`.

use crate::support::*;

const JOB: &str = "swimring lock job --hold 1h -- sh -c 'echo ran >> runs'";

#[test]
fn a_short_job_runs_once_even_across_a_restart_of_the_cluster_and_the_others_are_quiet() {
    let place = Place::new();
    let agents = place.voters(&["a"], "--lease 2");
    let outcome = place.run(&format!("for i in 1 2 3 4; do ({JOB}; echo $?) & done; wait; {JOB}"));
    assert_eq!(
        (&*outcome.out, &*outcome.err, outcome.status.code()),
        ("0\n0\n0\n0\n", "", Some(0))
    );
    drop(agents);
    std::fs::remove_file(place.path("seeds")).unwrap();
    let _agents = place.voters(&["a"], "--lease 2");
    assert_eq!(place.run(&format!("{JOB} && cat runs")).text(), "ran\n");

    assert!(place.run("swimring locks --json").json()[0]["hold_until"].is_string());
    assert_eq!(place.run("swimring locks release job").text(), "the hold on \"job\" has ended\n");
    assert_eq!(place.run(&format!("{JOB} && cat runs")).text(), "ran\nran\n");
    assert_eq!(place.run("swimring locks delete job >&2; swimring locks").text(), "");
}

#[test]
fn a_hold_counts_from_the_start_and_a_run_that_outlasts_it_still_keeps_others_out() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let script = "sleep 0.3; echo late; until [ -e done ]; do sleep 0.05; done; exit 7";
    let mut slow = place.start("log", &format!("swimring lock job --hold 0.2 -- sh -c '{script}'"));
    slow.wait_for("late");
    let next = "swimring lock job --hold 0.2 -- echo ran 2>&1";
    assert_eq!(place.run(next).text(), "");
    place.write("done", "");
    assert_eq!(slow.wait().code(), Some(7));
    assert_eq!(place.run(next).text(), "ran\n");
}

#[test]
fn a_killed_holder_is_not_waited_for_during_its_hold() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "");
    let line = "swimring lock job --hold 1h --ttl 1h -- sh -c 'echo held; sleep 100'";
    place.start("log", line).wait_for("held");
    assert_eq!(place.run(&format!("timeout 20 {line}")).text(), "");
}

#[test]
fn a_hold_from_a_clock_that_was_far_ahead_is_not_obeyed_in_silence() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.run("swimring put --map swimring.holds job 2999-01-01T00:00:00Z").text();
    assert_eq!(place.run(JOB).fails_with("on hold until 2999-01-01").status.code(), Some(125));
}
