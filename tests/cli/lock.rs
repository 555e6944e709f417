//! `lock`, and what becomes of its command.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::*;
use crate::terminal::Terminal;

/// Ignores SIGTERM, and has a child in another session that does too. Both hold a file lock.
const STUBBORN: &str = "trap '' TERM; exec 9> file; flock 9; (setsid sleep 100 &)
                        echo supervisor $PPID; sleep 100";
/// Fails if any process of that command is left.
const SUCCESSOR: &str = "swimring lock job -w 20 -- flock --nonblock file true";

fn hold(place: &Place, script: &str) -> (Process, Pid) {
    place.write("script", script);
    let holder = place.start("lock.log", "swimring lock job --ttl 3 -- sh script");
    let supervisor = Pid::from_raw(holder.wait_for("supervisor ").parse().unwrap()).unwrap();
    (holder, supervisor)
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
    let (mut holder, _) =
        hold(&place, "trap 'exit 9' TERM; sleep 100 & echo supervisor $PPID; wait");
    let outcome = place.run("swimring lock job --wait 0 -- touch ran");
    let outcome = outcome.fails_with("is busy: a client at 127.0.0.1:");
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
        ("kill the supervisor", |_, supervisor| kill_process(supervisor, Signal::KILL)),
        ("stop lock", |lock, _| kill_process(lock, Signal::STOP)),
        ("stop its group", |lock, _| kill_process_group(lock, Signal::STOP)),
    ];
    std::thread::scope(|scope| {
        for (name, blow) in blows {
            scope.spawn(move || {
                let place = Place::new();
                let _agents = place.voters(&["a"], "--lease 2");
                let (holder, supervisor) = hold(&place, STUBBORN);
                blow(holder.pid(), supervisor).unwrap();
                assert_eq!(place.run(SUCCESSOR).status.code(), Some(0), "{name}");
            });
        }
    });
}

#[test]
fn a_lost_cluster_ends_the_command_with_sigterm_and_then_sigkill() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let script = "trap 'echo got TERM' TERM; echo supervisor $PPID; while :; do sleep 1; done";
    let (mut holder, _) = hold(&place, script);
    drop(agents);
    assert_eq!(holder.wait().code(), Some(123));
    assert!(holder.log().contains("got TERM\n"), "{}", holder.log());
    holder.wait_for("ended the command, since the lock \"job\" could not be kept");
}

#[test]
fn a_stopped_supervisor_does_not_keep_the_command_alive() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let (mut holder, supervisor) = hold(&place, STUBBORN);
    kill_process(supervisor, Signal::STOP).unwrap();
    drop(agents);
    assert_eq!(holder.wait().code(), Some(123));
    place.run("flock --nonblock file true").text();
}

#[test]
fn the_command_has_its_grace_and_no_more_even_if_the_cluster_comes_back() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    place.write(
        "script",
        "trap 'sleep 0.5; echo cleaned up' TERM; echo held; while :; do sleep 1; done",
    );
    let mut holder = place.start("log", "swimring lock job --ttl 5 --grace 2 -- sh script");
    holder.wait_for("held");
    agents[0].signal(Signal::STOP);
    holder.wait_for("Terminated");
    agents[0].signal(Signal::CONT);
    assert_eq!(holder.wait().code(), Some(123));
    assert!(holder.log().contains("cleaned up"), "{}", holder.log());
    place.run("swimring lock job --grace 5 -- true").fails_with("--grace can be at most 4.0s");
    place.run("swimring lock job --ttl 0.1 -- true").fails_with("--ttl must be from 1s to 3600s");
}

#[test]
fn on_the_defaults_the_command_outlasts_a_killed_leader() {
    let place = Place::new();
    let agents = place.voters(&["a", "b", "c"], "");
    let script = "echo held; until [ -e done ]; do sleep 0.1; done";
    let mut holder = place.start("log", &format!("swimring lock job -- sh -c '{script}'"));
    holder.wait_for("held");
    let leader = place.run("swimring leader").text().as_bytes()[0] - b'a';
    agents[usize::from(leader)].signal(Signal::KILL);
    assert_eq!(place.run("swimring lock job --wait 8 -- true").status.code(), Some(124));
    place.write("done", "");
    assert_eq!(holder.wait().code(), Some(0), "{}", holder.log());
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

#[test]
fn a_lock_that_nobody_holds_is_never_called_busy() {
    let place = Place::new();
    let agents = place.voters(&["a"], "--lease 20");
    let member = place.agent("b", "--ring job");
    let line = "timeout 0.5 swimring watch --ring job | grep 'job: b at'";
    eventually(|| place.run(line).status.success().then_some(()).ok_or(agents[0].log()));
    place.run("swimring lock other --wait 0 -t 20 -- true").text();
    // The token is now out of reach for a lease.
    member.signal(Signal::STOP);
    let outcome = place.run("swimring lock job --wait 0 -t 1 --ttl 1 -- true");
    let outcome = outcome.fails_with("could not get the lock \"job\": timed out: ");
    assert_eq!(outcome.status.code(), Some(125));
}

#[test]
fn a_lock_whose_holder_was_killed_is_waited_for_even_with_no_wait() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 2");
    drop(hold(&place, "echo supervisor $PPID; sleep 100"));
    place.run("swimring lock job --wait 0 -t 20 -- true").text();
}

#[test]
fn it_works_under_a_parent_that_ignores_and_blocks_signals() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    let lock = format!("{BAD_SIGNALS} swimring lock job --");
    assert_eq!(place.run(&format!("{lock} sh -c 'exit 7'")).status.code(), Some(7));
    let mut holder = place.start("log", &format!("{lock} sh -c 'echo held; exec sleep 100'"));
    holder.wait_for("held");
    holder.signal(Signal::TERM);
    assert_eq!(holder.wait().code(), Some(143));
}

#[test]
fn running_commands_follow_their_key_file_through_a_rotation() {
    let place = Place::new();
    place.run("swimring keygen old && swimring keygen new && cp old keys").text();
    let agents = place.voters(&["a"], "--lease 2 -k keys");
    let script = "echo held; until [ -e done ]; do sleep 0.1; done";
    let mut holder = place.start("log", &format!("swimring lock job -k keys -- sh -c '{script}'"));
    let watch = place.start("watch.log", "swimring watch -k keys");
    holder.wait_for("held");
    watch.wait_for(" leader ");
    place.write("keys", "half a line");
    holder.wait_for("kept the old keys: key file keys: line 1");
    for keys in ["old new", "new old", "new"] {
        place.run(&format!("cat {keys} > keys")).text();
        agents[0].signal(Signal::HUP);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    agents[0].wait_for("accepting 0 other keys");
    let outcome = place.run("swimring lock job -k new --wait 2 -- true");
    assert_eq!(outcome.status.code(), Some(124), "{}", holder.log());
    let _newcomer = place.agent("b", "-k new");
    watch.wait_for(" b at ");
    place.write("done", "");
    assert!(holder.wait().success(), "{}", holder.log());
}

#[test]
fn a_key_that_comes_through_a_pipe_is_read_once() {
    let place = Place::new();
    place.run("swimring keygen key").text();
    let _agents = place.voters(&["a"], "--lease 5 -k key");
    let outcome = place.run("cat key | swimring lock job -k /dev/stdin -- sleep 1.5");
    assert_eq!((outcome.status.code(), &*outcome.err), (Some(0), ""));
}
