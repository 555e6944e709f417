//! Does what a page of the manual says, in order and in one directory.
//!
//! - A block that starts with `# NAME`, after any `#!` line, is saved as that file. One with an
//!   absolute path goes to every host, and cron's jobs in it are run.
//! - In a `console` block each command must print what follows it, but for times, terms and absolute
//!   paths. The prompt `$` is the test's own machine, `db1$` one of three hosts, and `each$` all three.
//!
//! The hosts are namespaces on one bridge. `stand-ins/` has their `ssh`, `systemctl` and `docker`.

use std::cell::OnceCell;

use crate::support::*;

pub const HOSTS: [&str; 3] = ["db1", "db2", "db3"];
const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/{path}")).unwrap()
}

pub fn section(path: &str, heading: &str) -> String {
    let page = page(path);
    let (_, rest) = page.split_once(&format!("\n## {heading}\n")).expect(heading);
    rest.split("\n## ").next().unwrap().into()
}

pub struct Session {
    hosts: OnceCell<[Host; 3]>,
    running: Vec<Process>,
    exports: String,
    pub place: Place,
}

impl Session {
    pub fn new() -> Session {
        Session { hosts: OnceCell::new(), running: vec![], exports: "".into(), place: Place::new() }
    }

    /// Three hosts on which the agents run as `deploy.md` sets them up.
    pub fn deployed() -> Session {
        let mut session = Session::new();
        session.follow(&section("docs/deploy.md", "On systemd"));
        session
    }

    pub fn follow(&mut self, text: &str) {
        for block in text.split("\n```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            let title = body.lines().find(|line| !line.starts_with("#!")).unwrap_or_default();
            match title.strip_prefix("# ").filter(|name| !name.contains(' ')) {
                _ if language == "console" => self.type_in(body),
                Some(name) => self.save(name, &format!("{body}\n")),
                None => {}
            }
        }
    }

    /// Runs a command on a host, or without one on the test's own machine.
    pub fn run(&self, host: Option<&str>, command: &str) -> Outcome {
        let script = format!("{}{{ {command}\n}} 2>&1", self.exports);
        let Some(host) = host else { return self.place.run(&script) };
        self.hosts.get_or_init(|| self.boot_hosts());
        let script =
            format!("PATH=/usr/local/bin:$PATH:/usr/sbin\n{script}").replace('\'', r"'\''");
        self.place.run(&format!("'{CHECKOUT}/tests/cli/stand-ins/ssh' {host} '{script}'"))
    }

    fn boot_hosts(&self) -> [Host; 3] {
        let hosts = Host::lan(&self.place);
        for (host, name) in hosts.iter().zip(HOSTS) {
            let boot = format!("'{CHECKOUT}/tests/cli/boot-host' {name} '{CHECKOUT}' '{PROGRAM}'");
            self.place.run(&host.command(&boot)).text();
            self.place.write(&format!("{name}/pid"), host.pid().to_string());
        }
        hosts
    }

    fn save(&self, name: &str, body: &str) {
        if !name.starts_with('/') {
            return self.place.write(name, body);
        }
        let mode = if body.starts_with("#!") { 755 } else { 644 };
        for host in HOSTS {
            self.place.write("file", body.replace(r#"name = "db1""#, &format!("name = {host:?}")));
            self.run(Some(host), &format!("install -D -m {mode} file {name}")).text();
        }
        if name.starts_with("/etc/cron.d/") {
            self.run_cron_job(body);
        }
    }

    /// The job must print on one host, and nothing on the others.
    fn run_cron_job(&self, table: &str) {
        let variables = table.lines().find(|line| line.contains('=')).unwrap();
        let command = table.split_once(" root ").unwrap().1.trim();
        let line = format!("env -i PATH=/usr/bin:/bin {variables} {command}");
        let printed = HOSTS.map(|host| self.run(Some(host), &line).text());
        assert_eq!(printed.iter().filter(|text| !text.is_empty()).count(), 1, "{printed:?}");
    }

    fn type_in(&mut self, block: &str) {
        let mut lines = block.lines().peekable();
        while let Some(line) = lines.next() {
            let (hosts, command) = split_prompt(line).expect("a block starts with a command");
            let output = std::iter::from_fn(|| lines.next_if(|line| split_prompt(line).is_none()));
            let expected = output.collect::<Vec<_>>().join("\n");
            if command.starts_with("export ") {
                self.exports += &format!("{command}\n");
            } else if let Some(command) = command.strip_suffix(" &") {
                let script = format!("background-{}", self.running.len());
                self.place.write(&script, format!("{}exec {command}", self.exports));
                self.running
                    .push(self.place.start(&format!("{script}.log"), &format!("sh {script}")));
            } else {
                hosts.into_iter().for_each(|host| self.check(host, command, &expected));
            }
        }
    }

    fn check(&self, host: Option<&str>, command: &str, expected: &str) {
        // Agents that were just started need a moment to find each other.
        eventually(|| {
            let Outcome { status, out, err } = self.run(host, command);
            let is_right = shape(&out) == shape(expected)
                && status.success() != expected.starts_with("swimring: ");
            let prompt = host.unwrap_or_default();
            is_right.then_some(()).ok_or(format!("{prompt}$ {command}\n{out}{err}{status}"))
        });
    }
}

fn split_prompt(line: &str) -> Option<(Vec<Option<&str>>, &str)> {
    let (prompt, command) = line.split_once("$ ")?;
    let hosts = match prompt {
        "" => vec![None],
        "each" => HOSTS.map(Some).into(),
        host if HOSTS.contains(&host) => vec![Some(host)],
        _ => return None,
    };
    Some((hosts, command))
}

fn shape(text: &str) -> Vec<Vec<&str>> {
    let is_unit = |word: &str| ["ms", "s"].contains(&word.trim_end_matches(','));
    let line = |line| {
        let words: Vec<_> =
            [""].into_iter().chain(str::split_whitespace(line)).chain([""]).collect();
        let varies = |&[before, word, after]: &[&str; 3]| {
            let is_time = is_unit(word) || is_unit(after) || word.ends_with('Z');
            is_time || before.trim_matches(['"', ':']) == "term" || word.starts_with("\"/")
        };
        words.array_windows().map(|three| if varies(three) { "#" } else { three[1] }).collect()
    };
    text.trim().lines().map(line).collect()
}
