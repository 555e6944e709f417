//! The handlers of two leaders, whichever way the first gives up the lead.

use rustix::process::Signal;

use crate::support::*;

/// Takes an address at once, and gives it up only when the file `release` exists.
const HANDLER: &str = r#"
case "$SWIMRING_IS_LEADER" in
true) touch $1.up; echo up $1 >> address ;;
false) if [ -e $1.up ]; then
    touch releasing; until [ -e release ]; do sleep 0.02; done; rm $1.up; echo down $1 >> address
fi ;;
esac"#;

fn voter(place: &Place, name: &str, flags: &str) -> Process {
    let handler = format!("--handler 'exec sh handler {name}'");
    place.agent(name, &format!("--voters a --state-dir {name} --lease 2 {handler} {flags}"))
}

/// `a` leads, and `b` runs but is no voter yet.
fn cluster(place: &Place, flags_of_a: &str, flags_of_b: &str) -> [Process; 2] {
    place.write("handler", HANDLER);
    let a = voter(place, "a", flags_of_a);
    place.write("seeds", a.addr());
    expect(place, "up a\n");
    let b = voter(place, "b", flags_of_b);
    b.wait_for(" leader  a ");
    [a, b]
}

#[track_caller]
fn expect(place: &Place, history: &str) {
    eventually(|| (place.read("address") == history).then_some(()).ok_or(place.read("address")));
}

/// Gives `b` the time to take the address too soon, and then lets `a` give it up.
fn expect_orderly_handover(place: &Place) {
    eventually(|| place.path("releasing").exists().then_some(()).ok_or("it was not told".into()));
    place.run("sleep 0.5; touch release").text();
    expect(place, "up a\ndown a\nup b\n");
}

#[test]
fn a_leader_that_is_told_to_stop_keeps_the_lead_until_its_handler_has_finished() {
    let place = Place::new();
    let [mut a, b] = cluster(&place, "--rank 0", "");
    let _c = voter(&place, "c", "--rank 2");
    place.run("swimring voters add b -t 20 && swimring voters add c -t 20").text();
    a.signal(Signal::TERM);
    a.wait_for("waiting for the handler");
    a.signal(Signal::TERM);
    assert_eq!(place.run("swimring leader --json").json()["name"], "a");
    assert!(!b.log().contains(" leader  b "));
    expect_orderly_handover(&place);
    assert!(a.wait().success());
}

#[test]
fn a_leader_that_is_preempted_finishes_first() {
    let place = Place::new();
    let [_a, b] = cluster(&place, "--preempt-after 0.1", "--rank 0");
    place.run("swimring voters add b -t 20").text();
    b.wait_for(" leader  b ");
    expect_orderly_handover(&place);
}

#[test]
fn a_leader_that_is_removed_finishes_first() {
    let place = Place::new();
    let [_a, b] = cluster(&place, "--rank 0", "");
    place.run("swimring voters add b -t 20 && swimring voters remove a -t 20").text();
    b.wait_for(" leader  b ");
    expect_orderly_handover(&place);
}

#[test]
fn a_handler_that_hangs_delays_neither_its_successor_nor_a_stop_for_ever() {
    let place = Place::new();
    let [mut a, mut b] = cluster(&place, "--rank 0", "--handler-timeout 1");
    place.run("swimring voters add b -t 20 && swimring voters remove a -t 20").text();
    b.wait_for("gave up waiting for the handler of a at");
    expect(&place, "up a\nup b\n");
    b.signal(Signal::TERM);
    assert!(b.wait().success());
    b.wait_for("the handler of vacancy: killed after 1.00 s");
    place.write("release", "");
    a.signal(Signal::TERM);
    assert!(a.wait().success());
}
