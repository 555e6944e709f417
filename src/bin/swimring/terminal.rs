//! The terminal on standard output.

use std::io::{self, IsTerminal, Write, stdin, stdout};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// The alternate screen, with no cursor and no wrapping.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

/// Columns and rows. A pipe has no limit.
pub fn size() -> (usize, usize) {
    let size = tcgetwinsize(stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or((usize::MAX, usize::MAX), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// Whether it is a terminal that takes escape codes.
pub fn is_capable() -> bool {
    stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn has_color() -> bool {
    is_capable() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The whole terminal, until this is dropped.
pub struct Screen {
    /// How the keyboard was set, if standard input is one.
    keyboard: Option<Termios>,
}

impl Screen {
    pub fn open() -> io::Result<Screen> {
        let screen = Screen { keyboard: tcgetattr(stdin()).ok() };
        if let Some(mut modes) = screen.keyboard.clone() {
            // Ctrl-C arrives as a key, and Ctrl-Z cannot leave the shell on this screen.
            modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
            tcsetattr(stdin(), OptionalActions::Now, &modes)?;
        }
        send(ENTER).map(|()| screen)
    }

    /// Overwrites the last frame in one write, which does not flicker.
    pub fn draw(&self, lines: &[String]) -> io::Result<()> {
        let lines: Vec<_> = lines.iter().map(|line| format!("\x1b[K{line}")).collect();
        send(&format!("\x1b[H{}\x1b[J", lines.join("\r\n")))
    }

    /// What is typed within `timeout`.
    pub fn read_keys(&self, timeout: Duration) -> Vec<u8> {
        let (input, mut keys) = (stdin(), [0; 64]);
        let mut fds = [PollFd::new(&input, PollFlags::IN)];
        let watched = &mut fds[..usize::from(self.keyboard.is_some())];
        let is_ready = poll(watched, timeout.try_into().ok().as_ref()) == Ok(1);
        let count = if is_ready { rustix::io::read(&input, &mut keys).unwrap_or(0) } else { 0 };
        keys[..count].to_vec()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = send(LEAVE);
        if let Some(modes) = &self.keyboard {
            _ = tcsetattr(stdin(), OptionalActions::Now, modes);
        }
    }
}

fn send(text: &str) -> io::Result<()> {
    let mut out = stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
