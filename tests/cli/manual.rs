//! Runs the command lines of the manual. `tests/docs/run` runs its programs.

use std::fs;

use crate::session::*;
use crate::support::*;

/// The pages that need only one machine.
const PAGES: &[&str] = &[
    "README.md",
    "docs/agent.md",
    "docs/broadcast.md",
    "docs/cli.md",
    "docs/ipv6.md",
    "docs/settings.md",
];

#[test]
fn every_command_does_what_its_page_shows() {
    in_own_networks(PAGES, |path| Session::new().follow(&page(path)));
}

#[test]
fn no_page_with_commands_is_left_out() {
    let paths = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let paths = paths.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    for path in paths.filter(|path| page(path).contains("```console")) {
        // That of failover.md needs Tarantool, and is in tests/lua/failover.
        let has_own_test = ["docs/deploy.md", "docs/jobs.md", "docs/failover.md"].contains(&&*path);
        assert!(has_own_test || PAGES.contains(&&*path), "{path}");
    }
}

#[test]
fn jobs() {
    in_own_network(|| {
        let jobs = page("docs/jobs.md");
        let (on_one_machine, on_hosts) = jobs.split_once("\n## ").unwrap();
        Session::new().follow(on_one_machine);
        let mut session = Session::deployed();
        // Any program with a health page will do.
        let billing = "#!/bin/sh\n# /usr/local/bin/billing\nexec swimring agent -c /dev/null -b 0 --metrics 8080";
        session.follow(&format!("\n```sh\n{billing}\n```"));
        session.follow(on_hosts.split_once("\n## A virtual IP address").unwrap().0);
        eventually(|| {
            let serves = |host| session.run(Some(host), "curl -fs 127.0.0.1:8080/health").out;
            let answers = HOSTS.map(serves).concat();
            (answers == "healthy\n").then_some(()).ok_or(answers)
        });
    });
}

#[test]
fn a_job_runs_on_through_a_rolling_restart_and_a_key_rotation() {
    in_own_network(|| {
        let mut session = Session::deployed();
        let job = "sh -c 'echo start >>job; until [ -e done ]; do sleep 0.05; done'";
        session.place.write("run-job", format!("swimring lock job -- {job}; echo status $? >>job"));
        let shows = |session: &Session, text: &str| {
            let log = || session.place.read("job");
            eventually(|| {
                (log() == text).then_some(()).ok_or(log() + &session.place.read("job.log"))
            });
        };
        session.run(Some("db2"), "sh run-job >job.log 2>&1 &").text();
        shows(&session, "start\n");
        let old_key = session.place.read("cluster.key");
        session.follow(&section("docs/deploy.md", "Restart or upgrade"));
        session.follow(&section("docs/deploy.md", "Rotate the key"));
        assert_ne!(session.place.read("db3/etc/swimring/cluster.key"), old_key);
        let holder = session.run(Some("db3"), "swimring lock job --wait 0 -- true");
        assert_eq!(holder.status.code(), Some(124), "{}", holder.out);
        session.place.write("done", "");
        shows(&session, "start\nstatus 0\n");

        for host in HOSTS {
            session.run(Some(host), "systemctl stop swimring && rm /var/lib/swimring/*").text();
        }
        session.follow(&section("docs/deploy.md", "In containers"));
    });
}
