//! A terminal that tmux emulates.

use crate::support::*;

pub struct Terminal<'a>(pub &'a Place);

impl Terminal<'_> {
    pub fn tmux(&self, command: &str) -> Outcome {
        self.0.run(&format!("tmux -S socket -f /dev/null {command}"))
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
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
