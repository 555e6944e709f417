//! `lock`, and what becomes of its command.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::*;
use crate::terminal::Terminal;

/// Ignores SIGTERM, and has a child in another session that does too. Both hold a file lock.
const STUBBORN: &str = "trap '' TERM; exec 9> file; flock 9; (setsid sleep 100 &)
                        echo warden $PPID; sleep 100";
/// Fails if any process of that command is left.
const SUCCESSOR: &str = "swimring lock job -w 20 -- flock --nonblock file true";

fn hold(place: &Place, script: &str) -> (Process, Pid) {
    place.write("script", script);
    let holder = place.start("lock.log", "swimring lock job -- sh script");
    let warden = Pid::from_raw(holder.wait_for("warden ").parse().unwrap()).unwrap();
    (holder, warden)
}

#[test]
fn the_command_gets_its_input_and_a_fence_and_its_status_is_returned() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let show = "echo text | swimring lock job -- sh -c 'cat; echo $SWIMRING_LOCK $SWIMRING_FENCE'";
    assert_eq!(place.run(&format!("{show}; {show}")).text(), "text\njob 1\ntext\njob 2\n");
    let status = |command| place.run(&format!("swimring lock job -- {command}")).status.code();
    let commands = ["sh -c 'exit 7'", "sh -c 'kill -9 $$'", "./missing", "./seeds"];
    assert_eq!(commands.map(status), [7, 137, 127, 126].map(Some));
    let descriptors = "ls /proc/self/fd";
    let locked = place.run(&format!("swimring lock job -- {descriptors}")).text();
    assert_eq!(locked, place.run(descriptors).text());
}

#[test]
fn holders_take_turns_and_what_a_command_leaves_running_keeps_the_lock() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.write("script", "echo in >> turns; (sleep 0.05; echo out >> turns) &");
    place.run("for i in 1 2 3 4; do swimring lock job -- sh script & done; wait").text();
    assert_eq!(place.read("turns"), "in\nout\n".repeat(4));
}

#[test]
fn a_busy_lock_is_given_up_and_a_signal_reaches_the_command() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let (mut holder, _) = hold(&place, "trap 'exit 9' TERM; sleep 100 & echo warden $PPID; wait");
    let outcome = place.run("swimring lock job --wait 0 -- touch ran");
    let outcome = outcome.fails_with("is busy; the token is with `swimring lock job` at");
    assert_eq!(outcome.status.code(), Some(124));
    holder.signal(Signal::TERM);
    assert_eq!(holder.wait().code(), Some(9));
    assert!(!place.path("ran").exists());
}

#[test]
fn the_command_is_gone_before_the_next_holder_runs_whatever_is_killed_or_stopped() {
    type Blow = fn(Pid, Pid) -> rustix::io::Result<()>;
    let blows: [(&str, Blow); 5] = [
        ("kill lock", |lock, _| kill_process(lock, Signal::KILL)),
        ("kill its group", |lock, _| kill_process_group(lock, Signal::KILL)),
        ("kill the warden", |_, warden| kill_process(warden, Signal::KILL)),
        ("stop lock", |lock, _| kill_process(lock, Signal::STOP)),
        ("stop its group", |lock, _| kill_process_group(lock, Signal::STOP)),
    ];
    std::thread::scope(|scope| {
        for (name, blow) in blows {
            scope.spawn(move || {
                let place = Place::new();
                let _agents = place.voters(&["a"], "--lease 2");
                let (holder, warden) = hold(&place, STUBBORN);
                blow(holder.pid(), warden).unwrap();
                assert_eq!(place.run(SUCCESSOR).status.code(), Some(0), "{name}");
            });
        }
    });
}

#[test]
fn a_lost_cluster_ends_the_command_with_sigterm_and_then_sigkill() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let script = "trap 'echo got TERM' TERM; echo warden $PPID; while :; do sleep 1; done";
    let (mut holder, _) = hold(&place, script);
    drop(agents);
    assert_eq!(holder.wait().code(), Some(123));
    assert!(holder.log().contains("got TERM\n"), "{}", holder.log());
    holder.wait_for("ended the command, since the lock \"job\" could not be kept");
}

#[test]
fn a_stopped_warden_does_not_keep_the_command_alive() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let (mut holder, warden) = hold(&place, STUBBORN);
    kill_process(warden, Signal::STOP).unwrap();
    drop(agents);
    assert_eq!(holder.wait().code(), Some(123));
    place.run("flock --nonblock file true").text();
}

#[test]
fn the_command_outlasts_a_leader_that_stops_cleanly_and_a_hangup_under_nohup() {
    let place = Place::new();
    let agents = place.voters(&["a", "b", "c"], "--lease 2");
    let mut holder = place.start("log", "nohup swimring lock job -- sh -c 'echo held; sleep 2.2'");
    holder.wait_for("held");
    let leader = place.run("swimring leader").text().as_bytes()[0] - b'a';
    agents[usize::from(leader)].signal(Signal::TERM);
    holder.signal(Signal::HUP);
    assert_eq!(holder.wait().code(), Some(0), "{}", holder.log());
}

#[test]
fn the_command_reads_the_terminal_and_gets_one_interrupt() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let script = "trap 'echo interrupted' INT; echo ready; read line; echo got $line
                  sleep 100; sleep 0.3; echo finished";
    place.write("script", script);
    let terminal = Terminal(&place);
    let line = "trap : INT; swimring lock job -- sh script; echo status $?; read line";
    terminal.tmux(&format!("new-session -d sh -c '{line}'")).text();
    terminal.wait_for("ready");
    terminal.tmux("send-keys word Enter").text();
    terminal.wait_for("got word");
    terminal.tmux("send-keys C-c").text();
    terminal.wait_for("got word\n^Cinterrupted\nfinished\nstatus 0");
}
