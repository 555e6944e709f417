//! `locks`, beside running `lock` commands.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const LIST: &str = "swimring locks --json";

#[test]
fn a_release_ends_the_holders_command_before_the_waiters_starts() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    assert_eq!(place.run(LIST).json(), json!([]));
    place.write("stubborn", "trap '' TERM; exec 9> file; flock 9; echo held; sleep 100");
    let mut holder = place.start("holder", "swimring lock job --ttl 1h --grace 0.3 -- sh stubborn");
    holder.wait_for("held");
    let mut waiter = place.start("waiter", "swimring lock job -- flock --nonblock file true");
    let row = &place.json_when(LIST, |rows| rows[0]["waiters"][0].is_object())[0];
    assert_eq!(
        [&row["name"], &row["state"], &row["fence"]],
        [&json!("job"), &json!("held"), &json!(1)]
    );
    let [from, other] =
        [&row["holder"], &row["waiters"][0]].map(|it| it["address"].as_str().unwrap());
    let table = place.run("swimring locks").text();
    assert!(table.contains(from) && table.ends_with(&format!("a client at {other}\n")), "{table}");

    place.run("swimring locks delete job").fails_with("has members");
    let said = place.run("swimring locks release job").text();
    assert_eq!(said, format!("a client at {from} no longer holds the lock \"job\"\n"));
    assert_eq!([holder.wait().code(), waiter.wait().code()], [Some(123), Some(0)]);
    assert!(
        holder.log().ends_with("an operator has released the lock \"job\"\n"),
        "{}",
        holder.log()
    );
    place.run("swimring locks release job").fails_with("nobody holds the lock \"job\"");
}

#[test]
fn the_release_of_a_holder_that_is_stopped_waits_until_its_command_is_gone() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "");
    let line = "swimring lock job --ttl 4 -- flock file sh -c 'echo held; sleep 100'";
    let holder = place.start("holder", line);
    holder.wait_for("held");
    holder.signal(Signal::STOP);
    assert_eq!(column(&place.run(LIST).json(), "state"), "unreachable");
    place.run("swimring locks release job && flock --nonblock file true").text();
}

#[test]
fn a_counter_is_listed_until_it_is_deleted_and_its_name_stays_text() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let name = "\"$(printf 'a\\033[2J')\"";
    place.run(&format!("swimring ticket {name} -n 5")).text();
    assert!(place.run("swimring locks").text().ends_with("a\\u001b[2J  free   yes\n"));
    assert!(!place.run(&format!("swimring locks delete {name}")).text().contains('\x1b'));
    assert_eq!(place.run(&format!("swimring locks; swimring ticket {name}")).text(), "0\n");
}
