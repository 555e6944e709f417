//! `lock --restart` and `lock --check`.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_service_moves_when_its_check_fails_or_it_ends_and_never_runs_twice() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.write("service", "exec 9> file; flock --nonblock 9 || touch overlap
        trap 'echo reloaded' HUP; echo serving $SWIMRING_FENCE; until rm $1.end 2>&-; do sleep 0.1; done");
    let start = |name: &str| {
        let check =
            format!("--check '! rm {name}.sick 2>&-' --check-interval 0.5 --check-failures 1");
        place.start(name, &format!("swimring lock job --restart {check} -- sh service {name}"))
    };
    let mut first = start("first");
    first.wait_for("serving 1");
    let mut second = start("second");
    place.json_when("swimring locks --json", |rows| rows[0]["waiters"][0].is_object());
    first.signal(Signal::HUP);
    first.wait_for("reloaded");
    place.write("first.sick", "");
    first.wait_for("since the check failed 1 time in a row (exit status: 1)");
    second.wait_for("serving 2");
    place.write("second.end", "");
    second.wait_for("ended with status 0; asking for the lock \"job\" again in 1s");
    first.wait_for("serving 3");
    for process in [&mut second, &mut first] {
        process.signal(Signal::TERM);
        assert!(!process.wait().success());
    }
    assert!(!place.path("overlap").exists());
}

#[test]
fn a_service_comes_back_with_its_cluster() {
    let place = Place::new();
    let agents = place.voters(&["a"], "--lease 0.5");
    let line = "swimring lock job --restart --ttl 2 -- sh -c 'echo serving; sleep 100'";
    let service = place.start("log", line);
    service.wait_for("serving");
    agents[0].signal(Signal::STOP);
    service.wait_for("ended with status 123");
    agents[0].signal(Signal::CONT);
    eventually(|| {
        (service.log().matches("serving").count() > 1).then_some(()).ok_or(service.log())
    });
}

#[test]
fn only_failures_in_a_row_count_and_a_check_that_hangs_fails_and_is_killed() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let lock = |name: &str, flags: &str| {
        place.start(name, &format!("swimring lock {name} --check-interval 0.3 {flags}"))
    };
    let mut hung = lock("hung", "--check 'flock file sleep 100' -- sleep 100");
    let mut flapping = lock("flapping", "--check 'rm flag || ! touch flag' -- sleep 2.5");
    let mut slow = lock("slow", "--check false --check-start 1m -- sleep 2");
    let statuses = [&mut hung, &mut flapping, &mut slow].map(|it| it.wait().code());
    assert_eq!(statuses, [122, 0, 0].map(Some));
    hung.wait_for("failed 3 times in a row (it took longer than --check-interval)");
    place.run("flock --nonblock file true").text();
    place.run("swimring lock job --check ' ' -- true").fails_with("it is empty");
}
