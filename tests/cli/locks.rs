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

    let users =
        format!("held by a client at {from}, and awaited by a client at {other}. Stop them");
    place.run("swimring locks delete job").fails_with(&users);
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

#[test]
fn changes_are_reported_in_json_and_a_ring_that_is_only_open_names_its_member() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5 --ring open");
    let holder = place.start("holder", "swimring lock job -- sh -c 'echo held; sleep 100'");
    holder.wait_for("held");
    let released = place.run("swimring locks release job --json").json();
    assert!(released["name"] == "job" && released["holder"]["address"].is_string(), "{released}");
    assert_eq!(place.run("swimring locks delete unused --json").json()["deleted"], true);
    assert_eq!(place.run("swimring voters add a --json").json()["was_voter"], true);
    place.json_when(LIST, |rows| column(rows, "name").contains("open"));
    place.run("swimring locks delete open").fails_with("it is kept open by a at ");
}

#[test]
fn spaces_around_a_name_or_a_key_do_not_make_it_another() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let run = |line: &str| place.run(&format!("swimring {line}"));
    assert_eq!(run("lock 'job ' -- swimring lock ' job' -w 0 -- true").status.code(), Some(124));
    run("locks release 'job '").fails_with("nobody holds the lock \"job\"");
    for (line, printed) in [
        ("ticket ids", "0\n"),
        ("ticket 'ids ' --election ' default '", "1\n"),
        ("publish news one", "1\n"),
        ("publish 'news ' two", "2\n"),
        ("subscribe ' news' --from 2 -n 1", "two\n"),
        ("put 'flag ' ' on' --map 'settings ' >/dev/null", ""),
        ("get ' flag'", " on\n"),
        ("list ' fl'", "flag= on\n"),
        ("delete 'flag  '", "flag is deleted\n"),
    ] {
        assert_eq!(run(line).text(), printed, "{line}");
    }
}
