//! The live view.

use crate::support::*;
use crate::terminal::Terminal;

#[test]
fn the_view_follows_the_cluster_and_the_window_and_puts_the_screen_back() {
    let place = Place::new();
    let a = place.agent("a", "--tag role=a-rather-long-description");
    let terminal = Terminal(&place);
    let line = format!("echo before; swimring watch {}; echo status $?; read line", a.addr());
    terminal.tmux(&format!("new-session -d -x 130 -y 20 sh -c '{line}'")).text();
    terminal.wait_for("role=a-rather-long-description");
    let b = place.agent("b", &format!("--join {}", a.addr()));
    terminal.wait_for("2 members: 2 alive");
    terminal.wait_for(&format!("join    b at {}", b.addr()));

    terminal.tmux("resize-window -x 32 -y 6").text();
    let narrow = terminal.wait_for("1-1 of 2");
    assert!(narrow.contains(&format!("{}  alive\n", a.addr())), "{narrow}");
    terminal.tmux("send-keys Down").text();
    terminal.wait_for(&format!("{}  alive\n", b.addr()));
    terminal.tmux("send-keys q").text();
    terminal.wait_for("before\nstatus 0");
}

#[test]
fn without_a_terminal_each_change_is_a_line() {
    let place = Place::new();
    let a = place.agent("a", "");
    let watch = place.start("watch.log", &format!("swimring watch {}", a.addr()));
    watch.wait_for("join    a at");
    drop(a);
    watch.wait_for("fail    a at");
}

#[test]
fn the_leader_and_the_token_are_shown() {
    let place = Place::new();
    let agents = place.voters(&["a"], "");
    let terminal = Terminal(&place);
    terminal.tmux("new-session -d -x 80 -y 20 swimring watch --ring job").text();
    let piped = place.start("watch.log", "swimring watch --ring job");
    terminal.wait_for(&format!("leader  a at {}, term 1\ntoken   job: nobody", agents[0].addr()));
    let _holder = place.start("lock.log", "swimring lock job -- sleep 100");
    terminal.wait_for("token   job: a client at 127.0.0.1:");
    piped.wait_for("token   job: a client at ");
    drop(agents);
    terminal.wait_for("leader  none: 1 of 1 voters are needed, and these do not answer: a");
    piped.wait_for("vacancy there is no leader");
}
