//! The agent as a service: its addresses, its variables, its probes and its notices to systemd.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use crate::support::*;

#[track_caller]
fn lists(place: &Place, host: &Host, seed: &str, addresses: &str) {
    eventually(|| {
        let members = place.run(&host.command(&format!("swimring members --json -j {seed}")));
        let listed = column(&members.json(), "address");
        (listed == addresses).then_some(()).ok_or(listed)
    });
}

#[test]
fn an_agent_binds_to_an_interface_a_name_or_an_address_without_a_port() {
    in_own_network(|| {
        let place = Place::new();
        let [host] = Host::lan(&place);
        host.configure(&place, "ip addr add fd00::1/64 dev eth0 nodad");
        place.write("hosts", "10.0.0.1 db1\n127.0.1.1 debian\n");
        place.write("nsswitch.conf", "hosts: files\n");
        let line = |flags: &str| {
            let mounts =
                "mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf";
            host.command(&format!("unshare -m sh -ec '{mounts}; exec swimring agent {flags}'"))
        };
        for (flags, addr) in [
            ("-b eth0", "10.0.0.1:3301"),
            ("-b ETH0:3302", "10.0.0.1:3302"),
            ("-b lo", "127.0.0.1:3301"),
            ("-b DB1", "10.0.0.1:3301"),
            ("-b debian:3303 -j 10.0.0.2", "10.0.0.1:3303"),
            ("-b 10.0.0.1", "10.0.0.1:3301"),
            ("-b fd00::1", "[fd00::1]:3301"),
            ("-b [fd00::1]", "[fd00::1]:3301"),
            ("-b 0.0.0.0:3304 --advertise db1", "10.0.0.1:3304"),
        ] {
            assert_eq!(place.start("log", &line(flags)).addr(), addr, "{flags}");
        }
        for (flags, cause) in [
            ("-b eth9", "eth9 is not an interface with an address (eth0, lo), nor a host name"),
            ("-b debian", "debian is a loopback address here"),
            ("-b eth0:http", "expected a port"),
            ("-b 10.0.0.256", "expected a port"),
            ("-b 70000", "expected a port"),
        ] {
            place.run(&format!("timeout 30 {}", line(flags))).fails_with(cause);
        }
    });
}

#[test]
fn an_agent_on_every_address_advertises_the_one_on_its_route_to_the_seeds() {
    in_own_network(|| {
        let place = Place::new();
        let [one, two, three] = Host::lan(&place);
        for host in [&one, &two, &three] {
            host.configure(&place, "ip addr add 172.17.0.1/16 dev lo");
        }
        let start = |host: &Host, name: &str, flags: &str| {
            place.start(name, &host.command(&format!("swimring agent --name {name} {flags}")))
        };
        let _agents = [
            start(&one, "a", "-b 0.0.0.0"),
            start(&two, "b", "-b 0.0.0.0:3302 -j 10.0.0.1,10.0.0.2:3302"),
            start(&three, "c", "-b [::] -j 10.0.0.1"),
        ]
        .map(|agent| (agent.wait_for(" join  "), agent));
        lists(&place, &three, "10.0.0.1", "10.0.0.1:3301 10.0.0.2:3302 10.0.0.3:3301");

        one.configure(&place, "ip addr add fd00::1/64 dev eth0 nodad");
        two.configure(&place, "ip addr add fd00::2/64 dev eth0 nodad");
        let flags = "-b [::]:3306 -j [fd00::1]:3306";
        let agents = [start(&one, "d", flags), start(&two, "e", flags)];
        agents[1].wait_for("advertises [fd00::2]:3306");
        lists(&place, &two, "[fd00::1]:3306", "[fd00::1]:3306 [fd00::2]:3306");
    });
}

#[test]
fn variables_alone_configure_an_agent_and_the_commands_beside_it() {
    in_own_network(|| {
        let place = Place::new();
        let help = place.run("SWIMRING_HANDLER=secret swimring agent --help").text();
        let is_flag = |line: &&str| line.trim_start().starts_with('-') && line.find('-') < Some(7);
        let flags = help.lines().filter(is_flag).filter(|line| !line.contains("--help"));
        assert_eq!(help.matches("[env:").count(), flags.count(), "{help}");
        assert!(!help.contains("secret"));

        let variables = "env SWIMRING_NAME=a SWIMRING_BIND=lo:3307 SWIMRING_VOTERS=a \
                         SWIMRING_STATE_DIR=a SWIMRING_FOUND=yes SWIMRING_JOIN=10.1.2.3:9 \
                         'SWIMRING_TAGS=zone=b, role=web' SWIMRING_KEY=$(cat key)";
        place.run("swimring keygen key").text();
        let agent = place.start("log", &format!("{variables} swimring agent"));
        agent.wait_for(" leader  a at 127.0.0.1:3307");
        let table = place.run(&format!("{variables} swimring members")).text();
        assert!(table.ends_with(" role=web zone=b\n"), "{table}");
    });
}

#[test]
fn an_agent_is_ready_while_it_knows_a_leader_and_healthy_without_one() {
    let place = Place::new();
    let a = place.agent("a", "--voters a,b --state-dir a --rank 0 --metrics 0");
    let answers = |path: &str, status: &str, text: &str| {
        eventually(|| {
            let response = a.request(&format!("GET {path}"));
            let is_right = response[9..].starts_with(status) && response.contains(text);
            is_right.then_some(()).ok_or(response)
        });
    };
    answers("/ready", "503", "there is no leader: ");
    let b = place.agent("b", &format!("--voters a,b --state-dir b --join {}", a.addr()));
    answers("/ready", "200", "ready; a at ");
    drop(b);
    answers("/ready", "503", "do not answer: b");
    answers("/health", "200", "healthy");
    assert!(a.request("HEAD /health").ends_with("\r\n\r\n"));
}

#[test]
fn an_agent_without_an_election_is_ready_once_it_has_joined() {
    in_own_network(|| {
        let place = Place::new();
        let agent = place.start("log", "swimring agent --bind 3302 --join 3301 --metrics 0");
        assert!(agent.request("GET /ready").starts_with("HTTP/1.1 503"));
        let seed = place.start("seed", "swimring agent --metrics 0");
        assert!(seed.request("GET /ready").starts_with("HTTP/1.1 200"));
        agent.wait_for("joined the cluster");
        assert!(agent.request("GET /ready").starts_with("HTTP/1.1 200"));
    });
}

#[test]
fn systemd_hears_of_the_start_the_watchdog_a_reload_and_the_stop() {
    let place = Place::new();
    let systemd = UnixDatagram::bind(place.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let next_with = |text: &str| {
        eventually(|| {
            let mut buffer = [0; 1024];
            let size = systemd.recv(&mut buffer).unwrap();
            let notice = String::from_utf8_lossy(&buffer[..size]).into_owned();
            if notice.contains(text) { Ok(notice) } else { Err(notice) }
        })
    };
    let handler =
        "echo \"[$NOTIFY_SOCKET]\"; until $SWIMRING_IS_LEADER || [ -e go ]; do sleep 0.05; done";
    let line = format!(
        "env NOTIFY_SOCKET=notify WATCHDOG_USEC=400000 swimring agent --name a --bind 0 \
         --voters a --state-dir a --metrics 0 --handler-timeout 40 --handler '{handler}'"
    );
    let mut agent = place.start("log", &line);
    assert_eq!(next_with(""), "READY=1\n");
    next_with("WATCHDOG=1\nSTATUS=ready; a at ");
    agent.wait_for("[]");

    agent.signal(Signal::HUP);
    next_with("RELOADING=1\nMONOTONIC_USEC=");
    next_with("READY=1");

    agent.signal(Signal::TERM);
    next_with("STOPPING=1\nEXTEND_TIMEOUT_USEC=85000000\n");
    assert!(agent.request("GET /ready").ends_with("the agent is stopping\n"));
    place.write("go", "");
    assert!(agent.wait().success());
}

#[test]
fn an_agent_whose_protocol_thread_hangs_is_not_healthy() {
    let place = Place::new();
    let agent = place.agent("a", "--metrics 0");
    let answers = |status: &str| {
        eventually(|| {
            let response = agent.request("GET /health");
            response[9..].starts_with(status).then_some(()).ok_or(response)
        });
    };
    // Only that thread waits in epoll.
    let pid = agent.pid().as_raw_pid();
    let stall = format!("strace -f -p {pid} -e inject=/^epoll_p?wait:delay_enter=60s");
    let tracer = place.start("strace.log", &stall);
    answers("503");
    drop(tracer);
    answers("200");
}
