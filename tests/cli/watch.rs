//! The live view, in a terminal that tmux emulates.

use crate::support::*;

struct Terminal<'a>(&'a Place);

impl Terminal<'_> {
    fn tmux(&self, command: &str) -> Outcome {
        self.0.run(&format!("tmux -S socket -f /dev/null {command}"))
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> String {
        eventually(|| {
            let screen = self.tmux("capture-pane -p").text();
            if screen.contains(text) { Ok(screen) } else { Err(screen) }
        })
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux("kill-server");
    }
}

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

    terminal.tmux("resize-window -x 32 -y 8").text();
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
