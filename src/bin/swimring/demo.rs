//! `demo`: a guided tour. Every step runs this program as a user would, on loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use crate::table::Style;
use crate::{signals, terminal, text};

const NAMES: [&str; 3] = ["ant", "bee", "cow"];
const ACK_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// Run on ::1, and not on 127.0.0.1
    #[arg(short = '6', long)]
    ipv6: bool,
}

struct Demo {
    /// The agents' `--bind`.
    bind: &'static str,
    program: PathBuf,
    /// Removed when the demo ends, after its agents.
    dir: tempfile::TempDir,
    agents: Vec<Agent>,
}

struct Agent {
    process: Child,
    addr: String,
}

pub fn run(options: &Options) -> Result<()> {
    let dir = tempfile::tempdir().context("make a temporary directory")?;
    let path = dir.path().to_owned();
    signals::on_ending(move |signal| {
        _ = fs::remove_dir_all(&path);
        signals::die_of(signal);
    })?;
    let bind = if options.ipv6 { "[::1]:0" } else { "0" };
    let mut demo = Demo { bind, program: std::env::current_exe()?, dir, agents: Vec::new() };

    tell("Three agents form an encrypted cluster on this machine. Each is a voter and owns keys.")?;
    demo.show(&["keygen", "key"])?;
    NAMES.iter().try_for_each(|name| demo.start(name))?;
    demo.show(&["members"])?;

    tell("\nThey elect a leader.")?;
    demo.show(&["leader"])?;

    tell("\nAny process can take numbers that never repeat, hold a lock, or find a key's owner.")?;
    let lock = ["lock", "backup", "--", "printenv", "SWIMRING_FENCE"];
    for step in [&["ticket"][..], &["ticket"], &lock, &["owner", "user:7"]] {
        demo.show(step)?;
    }

    let victim = demo.leader()?;
    tell(&format!("\nThe leader, {}, is killed with SIGKILL.", NAMES[victim]))?;
    demo.agents[victim].process.kill()?;
    let killed_at = Instant::now();
    wait_for("a new leader", || demo.leader().ok().filter(|&leader| leader != victim))?;
    let took = text::span(killed_at.elapsed());
    tell(&format!("After {took} another leads, and the numbers go on."))?;
    for step in [&["leader"][..], &["ticket"], &lock] {
        demo.show(step)?;
    }
    tell("\nThe agents stop. `swimring help agent` says how to start your own.")
}

fn tell(story: &str) -> Result<()> {
    Ok(text::say(Style::Bold.paint(story, terminal::has_color()))?)
}

fn wait_for<T>(goal: &str, mut attempt: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + ACK_TIMEOUT;
    loop {
        if let Some(found) = attempt() {
            return Ok(found);
        }
        ensure!(Instant::now() < deadline, "gave up waiting for {goal}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Demo {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        // The user's own variables would lead it to a real cluster.
        let theirs = std::env::vars_os().map(|(name, _)| name);
        for name in theirs.filter(|name| name.as_encoded_bytes().starts_with(b"SWIMRING_")) {
            command.env_remove(name);
        }
        let addrs: Vec<_> = self.agents.iter().map(|agent| agent.addr.as_str()).collect();
        command.envs((!addrs.is_empty()).then(|| ("SWIMRING_JOIN", addrs.join(","))));
        command.env("SWIMRING_KEY_FILE", "key").current_dir(&self.dir).stdin(Stdio::null());
        signals::tied(command.args(args));
        command
    }

    fn show(&self, args: &[&str]) -> Result<()> {
        text::say(format_args!("$ swimring {}", args.join(" ")))?;
        let status = self.command(args).status()?;
        ensure!(status.success(), "that step failed: {status}");
        Ok(())
    }

    fn start(&mut self, name: &str) -> Result<()> {
        let (voters, bind) = (NAMES.join(","), self.bind);
        let line = format!(
            "agent --name {name} --bind {bind} --voters {voters} --state-dir {name} --points"
        );
        text::say(format_args!("$ swimring {line} &"))?;
        let log = self.dir.path().join(name).with_extension("log");
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        let process = command.stdout(File::create(&log)?).spawn()?;
        let is_first = self.agents.is_empty();
        let addr = wait_for(name, || address_in(&log, is_first))?;
        self.agents.push(Agent { process, addr });
        Ok(())
    }

    /// Its place among the agents.
    fn leader(&self) -> Result<usize> {
        let output = self.command(&["leader", "--json"]).output()?;
        let leader: Value = serde_json::from_slice(&output.stdout).context("there is no leader")?;
        NAMES.iter().position(|name| leader["name"] == *name).context("a stranger leads")
    }
}

/// The address on the first line of an agent's log, once the agent is in the cluster.
fn address_in(log: &Path, is_first: bool) -> Option<String> {
    let log = fs::read_to_string(log).ok().filter(|log| is_first || log.contains("joined"))?;
    Some(log.split_once(" at ")?.1.split_once(',')?.0.to_owned())
}

impl Drop for Demo {
    fn drop(&mut self) {
        for Agent { process, .. } in &mut self.agents {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}
