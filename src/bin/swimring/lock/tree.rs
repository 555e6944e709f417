//! The processes below this one. A process group would not do: a command can leave its group, and
//! one that has a group of its own cannot read the terminal.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, set_child_subreaper, waitid,
};

const KILL_PAUSE: Duration = Duration::from_millis(2);

pub struct Tree {
    /// The children that a shell had when it replaced itself with this program.
    spared: Vec<Pid>,
}

struct Process {
    pid: Pid,
    parent: Pid,
    is_zombie: bool,
}

impl Tree {
    /// From now on, orphans among this process's descendants become its children.
    pub fn adopt() -> Result<Tree> {
        let is_own = fs::read_link("/proc/self").is_ok_and(|pid| *pid == *getpid().to_string());
        ensure!(is_own, "`lock` finds the command's processes in /proc, so mount that");
        set_child_subreaper(Some(getpid())).context("adopt the command's processes")?;
        let any = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let mut tree = Tree { spared: Vec::new() };
        if waitid(WaitId::All, any).is_ok() {
            tree.spared = tree.processes().iter().map(|process| process.pid).collect();
        }
        Ok(tree)
    }

    /// Returns whether any process was still running.
    pub fn signal(&self, signal: Signal) -> bool {
        let processes = self.processes();
        processes.iter().for_each(|process| _ = kill_process(process.pid, signal));
        processes.iter().any(|process| !process.is_zombie)
    }

    /// Returns when all are dead, including those that were forked meanwhile.
    pub fn kill(&self) {
        while self.signal(Signal::KILL) {
            std::thread::sleep(KILL_PAUSE);
        }
    }

    /// Parents come before their children.
    fn processes(&self) -> Vec<Process> {
        let mut children = HashMap::<Pid, Vec<Process>>::new();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| read_process(entry.file_name().to_str()?));
        for process in all.filter(|process| !self.spared.contains(&process.pid)) {
            children.entry(process.parent).or_default().push(process);
        }
        let (mut found, mut next) = (children.remove(&getpid()).unwrap_or_default(), 0);
        while let Some(process) = found.get(next) {
            found.extend(children.remove(&process.pid).unwrap_or_default());
            next += 1;
        }
        found
    }
}

fn read_process(pid: &str) -> Option<Process> {
    let parse = |text: &str| Pid::from_raw(text.parse().ok()?);
    let (pid, stat) = (parse(pid)?, fs::read(format!("/proc/{pid}/stat")).ok()?);
    // The fields follow the program's name, which is in brackets and may hold any byte.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some(Process { pid, is_zombie: fields.next()? == "Z", parent: parse(fields.next()?)? })
}
