//! Commands behind masquerading NAT, in network namespaces that end with the test.

use crate::support::*;

/// A host at 192.168.0.2, which reaches the test's own network through a router at 10.2.N.2.
struct PrivateNetwork {
    router: Host,
    host: Host,
}

impl PrivateNetwork {
    fn new(place: &Place, n: u8) -> PrivateNetwork {
        let [router, host] = ["router", "host"].map(|it| Host::new(place, &format!("{it}{n}")));
        let (router_pid, host_pid) = (router.pid(), host.pid());
        let uplink = format!(
            "PATH=$PATH:/usr/sbin; ip link add nat{n} up type veth peer name wan netns {router_pid} \
             && ip addr add 10.2.{n}.1/24 dev nat{n}"
        );
        place.run(&uplink).text();
        let routing = format!(
            "ip link add lan up type veth peer name eth netns {host_pid}
             ip addr add 192.168.0.1/24 dev lan
             ip link set wan up; ip addr add 10.2.{n}.2/24 dev wan
             ip route add default via 10.2.{n}.1
             echo 1 >/proc/sys/net/ipv4/ip_forward
             nft 'add table ip nat; add chain ip nat out {{ type nat hook postrouting priority 0; }}'
             nft add rule ip nat out oifname wan masquerade random"
        );
        router.configure(place, &routing);
        host.configure(
            place,
            "ip link set lo up; ip link set eth up; ip addr add 192.168.0.2/24 dev eth
             ip route add default via 192.168.0.1",
        );
        PrivateNetwork { router, host }
    }
}

#[test]
fn commands_behind_two_nats_hand_a_lock_over_and_fire_no_trigger() {
    in_own_network(|| {
        let place = Place::new();
        let [one, two] = [1, 2].map(|n| PrivateNetwork::new(&place, n));
        place.run("swimring keygen key").text();
        let flags = "-k key --cluster shop -j 10.1.2.3:3301";
        let agents = [("a", 3301), ("b", 3302)].map(|(name, port)| {
            let role = format!("--voters a,b --state-dir {name} --lease 3 --points");
            let line = format!("swimring agent {flags} --name {name} -b 10.1.2.3:{port} {role}");
            place.start(&format!("{name}.log"), &line)
        });
        agents.iter().for_each(|agent| _ = agent.wait_for(" leader  "));
        let run = |line: &str| place.run(&one.host.command(&format!("swimring {line} {flags}")));
        assert_eq!(column(&run("members --json").json(), "name"), "a b");
        assert_eq!(column(&run("voters --json").json(), "status"), "alive alive");
        assert_eq!(run("owner key -n 2").text().lines().count(), 2);
        assert!(run("leader").text().contains(" at 10.1.2.3:330"));
        assert_eq!(run("ticket").text(), "0\n");

        let lock = |network: &PrivateNetwork, log: &str, script: &str| {
            let line = format!(
                "swimring lock job {flags} -- sh -c 'echo fence $SWIMRING_FENCE; {script}'"
            );
            place.start(log, &network.host.command(&line))
        };
        let mut first = lock(&one, "first.log", "until [ -e done ]; do sleep 0.05; done");
        assert_eq!(first.wait_for("fence "), "1");
        let mut second = lock(&two, "second.log", "true");
        // The kernel forgets an address's mappings with the address.
        let renumber = "ip addr flush dev wan; ip addr add 10.2.1.3/24 dev wan
                        ip route add default via 10.2.1.1";
        one.router.configure(&place, renumber);
        let busy = place.run(&two.host.command(&format!("swimring lock job -w 0 {flags} -- true")));
        busy.fails_with("is busy: a client at 10.2.1.");
        place.write("done", "");
        assert_eq!(second.wait_for("fence "), "2");
        assert!(first.wait().success() && second.wait().success());
        for log in agents.map(|agent| agent.log()) {
            assert_eq!(
                (log.matches(" join  ").count(), log.contains(" leave ")),
                (1, false),
                "{log}"
            );
        }
    });
}

#[test]
fn a_command_reaches_the_agent_in_its_own_container() {
    in_own_network(|| {
        let place = Place::new();
        let container = PrivateNetwork::new(&place, 1);
        let run = |line: &str| place.run(&container.host.command(line));
        // The router does not send what comes from inside back in.
        let line = "swimring agent --name a -b 0.0.0.0:3301 --advertise 10.2.1.2:3301 --voters a \
                    --state-dir a";
        let agent = place.start("a.log", &container.host.command(line));
        agent.wait_for(" leader  ");
        assert_eq!(run("swimring leader").text(), "a at 10.2.1.2:3301, term 1\n");
        assert_eq!(run("swimring lock job -- swimring ticket").text(), "0\n");
        assert!(run("swimring members --json").json()[0]["round_trip_ms"].is_f64());
    });
}
