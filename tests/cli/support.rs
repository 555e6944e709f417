//! Processes that end with their test.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_swimring");
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Runs a command as a careless parent would.
pub const BAD_SIGNALS: &str = "env --ignore-signal=CHLD,TERM --block-signal";
const IN_OWN_NETWORK: &str = "IN_TEST_NAMESPACE";

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(found) => return found,
            Err(why) if Instant::now() > deadline => panic!("{why}"),
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Runs the calling test again in a network namespace, where it has every port and 10.1.2.3 too.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(IN_OWN_NETWORK).is_some() {
        return test();
    }
    run_again(std::thread::current().name().unwrap(), 0);
}

/// The same for each case, all at once, since they spend their time waiting.
pub fn in_own_networks<T>(cases: &[T], test: impl FnOnce(&T)) {
    if let Ok(case) = std::env::var(IN_OWN_NETWORK) {
        return test(&cases[case.parse::<usize>().unwrap()]);
    }
    let thread = std::thread::current();
    let name = thread.name().unwrap();
    std::thread::scope(|scope| {
        (0..cases.len()).for_each(|n| _ = scope.spawn(move || run_again(name, n)))
    });
}

fn run_again(test: &str, case: usize) {
    // The shell stays as process 1, so orphans are reaped, and no process outlives the test.
    let setup =
        "PATH=$PATH:/usr/sbin; ip link set lo up && ip addr add 10.1.2.3 dev lo && \"$@\"; exit";
    let mut command = Command::new("unshare");
    command.args(["--net", "--pid", "--kill-child", "--mount-proc", "--map-root-user"]);
    command.args(["sh", "-c", setup, "sh"]).env(IN_OWN_NETWORK, case.to_string());
    let outcome =
        Outcome::of(command.arg(std::env::current_exe().unwrap()).args(["--exact", test]));
    assert!(outcome.out.contains("1 passed"), "{}{}", outcome.out, outcome.err);
}

/// A working directory, and shell commands in it.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Place {
        Place(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    fn shell(&self, line: &str) -> Command {
        let bin = Path::new(PROGRAM).parent().unwrap().display();
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.0).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        command.env("LANG", "C.UTF-8").env("TMPDIR", self.0.path());
        let seeds = self.read("seeds");
        command.envs((!seeds.is_empty()).then_some(("SWIMRING_JOIN", seeds)));
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.shell(line))
    }

    /// Runs a command until it prints JSON that is as `expected`, and returns that.
    #[track_caller]
    pub fn json_when(&self, line: &str, expected: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let Outcome { out, err, .. } = self.run(line);
            serde_json::from_str(&out).ok().filter(&expected).ok_or(out + &err)
        })
    }

    /// Starts a command whose output goes to the file `log`.
    pub fn start(&self, log: &str, line: &str) -> Process {
        let file = File::create(self.path(log)).unwrap();
        let mut command = self.shell(&format!("exec {line}"));
        command.stdout(file.try_clone().unwrap()).stderr(file).process_group(0);
        Process { child: command.spawn().unwrap(), log: self.path(log) }
    }

    /// An agent on a free port.
    pub fn agent(&self, name: &str, flags: &str) -> Process {
        let line = format!("swimring agent --name {name} --bind 0 {flags}");
        let agent = self.start(&format!("{name}.log"), &line);
        let joins = flags.contains("--join") || self.path("seeds").exists();
        agent.wait_for(if joins { "joined the cluster" } else { " start " });
        agent
    }

    /// Voters, best first, that have a leader. Later commands find them by themselves.
    pub fn voters(&self, names: &[&str], flags: &str) -> Vec<Process> {
        let mut agents = Vec::<Process>::new();
        for (rank, name) in names.iter().enumerate() {
            let voters = names.join(",");
            let flags = format!("--voters {voters} --state-dir {name} --rank {rank} {flags}");
            agents.push(self.agent(name, &flags));
            self.write("seeds", agents.iter().map(Process::addr).collect::<Vec<_>>().join(","));
        }
        agents.iter().for_each(|agent| _ = agent.wait_for(" leader  "));
        agents
    }
}

/// Network, mount and UTS namespaces, which last as long as their one process.
pub struct Host(Process);

impl Host {
    pub fn new(place: &Place, name: &str) -> Host {
        let host =
            place.start(name, "unshare --net --mount --uts sh -c 'echo ready; exec sleep 600'");
        host.wait_for("ready");
        Host(host)
    }

    /// Hosts on one bridge, whose `eth0` have 10.0.0.1 and up. The test itself is 10.0.0.254.
    pub fn lan<const N: usize>(place: &Place) -> [Host; N] {
        let ip = |line: &str| place.run(&format!("PATH=$PATH:/usr/sbin; ip {line}")).text();
        ip("link add lan up type bridge && ip addr add 10.0.0.254/24 dev lan");
        std::array::from_fn(|index| {
            let (n, host) = (index + 1, Host::new(place, &format!("host{index}")));
            ip(&format!("link add port{n} up master lan type veth peer eth0 netns {}", host.pid()));
            let address = format!("ip addr add 10.0.0.{n}/24 dev eth0");
            host.configure(place, &format!("ip link set lo up; ip link set eth0 up; {address}"));
            host
        })
    }

    pub fn pid(&self) -> i32 {
        self.0.pid().as_raw_pid()
    }

    pub fn command(&self, line: &str) -> String {
        format!("nsenter -t {} --net --mount --uts --wd {line}", self.pid())
    }

    pub fn configure(&self, place: &Place, script: &str) {
        place.write("script", format!("PATH=$PATH:/usr/sbin\n{script}"));
        place.run(&self.command("sh -e script")).text();
    }
}

pub struct Outcome {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Outcome { status: output.status, out, err }
    }

    #[track_caller]
    pub fn text(self) -> String {
        assert!(self.status.success(), "{}: {}{}", self.status, self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn fails_with(self, cause: &str) -> Outcome {
        assert!(!self.status.success() && self.err.contains(cause), "{}{}", self.out, self.err);
        self
    }
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// What follows the first `text` on its line.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        eventually(|| {
            let log = self.log();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            rest.map(|(line, _)| line.to_owned()).ok_or(format!("no {text:?} in:\n{log}"))
        })
    }

    pub fn addr(&self) -> String {
        self.wait_for(" at ").split(',').next().unwrap().to_owned()
    }

    /// The whole answer of an agent with `--metrics` to a request such as `GET /ready`.
    pub fn request(&self, request: &str) -> String {
        let addr = self.wait_for("metrics at http://").replace("/metrics", "");
        let (mut client, mut response) = (TcpStream::connect(&addr).unwrap(), String::new());
        write!(client, "{request} HTTP/1.1\r\nHost: {addr}\r\n\r\n").unwrap();
        client.read_to_string(&mut response).unwrap();
        response
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
        if signal == Signal::STOP {
            // Its other threads run on until the one that got the signal has had the CPU.
            let tasks = format!("/proc/{}/task", self.child.id());
            let is_stopped = |task: std::io::Result<std::fs::DirEntry>| {
                std::fs::read_to_string(task.unwrap().path().join("status"))
                    .map_or(true, |it| it.contains("State:\tT"))
            };
            eventually(|| {
                std::fs::read_dir(&tasks)
                    .unwrap()
                    .all(is_stopped)
                    .then_some(())
                    .ok_or("it runs on".into())
            });
        }
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap().ok_or(format!("it runs on:\n{}", self.log())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            _ = self.child.wait();
        }
    }
}

/// One field of each object in a JSON array, joined by spaces.
pub fn column(rows: &Value, field: &str) -> String {
    let cells = rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap_or("-"));
    cells.collect::<Vec<_>>().join(" ")
}
