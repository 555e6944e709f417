//! IPv6 on real sockets.

use std::net::SocketAddr;
use std::time::Duration;

use swimring::limits::MAX_PAYLOAD;
use swimring::{Algo, Codec, Config, Endpoint, Mode, Node, Status};

use crate::support::{PATIENCE, assert_fails, config, eventually, isolated, sh};

fn endpoint(text: &str) -> Endpoint {
    text.parse().unwrap()
}

/// No timeout passes during a test, so only a closed port can show a crash.
fn patient(id: u128, uri: &str) -> Config {
    config(id, uri).heartbeat_rate(Duration::from_millis(50)).ack_timeout(PATIENCE * 10)
}

fn start(config: Config, seed: &str) -> Node {
    Node::new(&config.seeds([endpoint(seed)])).unwrap()
}

fn expect_listed(node: &Node, other: &Node) {
    eventually(|| node.member(other.me().uuid) == Some(other.me()));
}

fn crash_and_expect_found(victim: Node, observer: &Node) {
    let uuid = victim.me().uuid;
    drop(victim);
    eventually(|| observer.member(uuid).is_none_or(|member| member.status == Status::Dead));
}

#[test]
fn a_node_on_the_ipv6_wildcard_serves_both_families() {
    isolated(|| {
        let dual_stack = patient(1, "[::]:3301").advertise_uri(endpoint("127.0.0.1:3301"));
        let both = Node::new(&dual_stack).unwrap();
        let ipv4 = start(patient(2, "[::ffff:127.0.0.1]:3302"), "127.0.0.1:3301");
        let ipv6 = start(patient(3, "[::1]:3303"), "[::1]:3301");
        let ipv6_with_ipv4_seed =
            start(patient(4, "[::]:3304").advertise_uri(endpoint("[::1]:3304")), "127.0.0.1:3301");
        assert_eq!(ipv4.me().addr.to_string(), "127.0.0.1:3302");
        for node in [&ipv4, &ipv6, &ipv6_with_ipv4_seed] {
            expect_listed(node, &both);
            expect_listed(&both, node);
        }
        expect_listed(&ipv6, &ipv6_with_ipv4_seed);
        assert_eq!([ipv4.size(), ipv6.size()], [2, 3]);
        crash_and_expect_found(ipv4, &both);
        crash_and_expect_found(ipv6_with_ipv4_seed, &both);
        crash_and_expect_found(both, &ipv6);
    });
}

#[test]
fn a_name_stands_for_the_addresses_that_the_node_can_reach() {
    isolated(|| {
        sh(r"ip address add fd00::1/128 dev lo nodad
            ip address add 10.9.0.1/32 dev lo
            hosts=$(mktemp)
            printf '%s\n' 'fd00::1 both six' '10.9.0.1 both' >$hosts
            mount --bind $hosts /etc/hosts
            rm $hosts");
        let advertising =
            |id, uri, name| Node::new(&patient(id, uri).advertise_uri(endpoint(name)));
        let first = advertising(1, "[fd00::1]:3301", "both:3301").unwrap();
        assert_eq!(first.me().addr.to_string(), "[fd00::1]:3301");
        assert!(advertising(2, "[::]:3302", "both:3302").unwrap().me().addr.is_ipv4());
        expect_listed(&start(patient(3, "[fd00::1]:0"), "both:3301"), &first);
        let ipv4 = start(patient(4, "10.9.0.1:0"), "six:3301");
        let failure = || ipv4.wait_joined(Duration::ZERO).unwrap_err().to_string();
        eventually(|| failure().contains("this node is bound to IPv4"));
    });
}

#[test]
fn an_address_that_cannot_work_is_refused() {
    isolated(|| {
        let new = |config: Config| Node::new(&config);
        let ipv6: SocketAddr = "[::1]:1".parse().unwrap();
        assert_fails(new(config(1, "[fe80::1%1]:0")), "link-local");
        assert_fails(new(config(1, "[::]:0")), "advertise_uri");
        assert_fails(new(config(1, "127.0.0.1:0").advertise_uri(ipv6.into())), "bound to IPv4");
        assert_fails(new(config(1, "127.0.0.1:0").seeds([ipv6.into()])), "bound to IPv4");
        assert_fails(new(config(1, "127.0.0.1:0")).unwrap().probe_member(ipv6), "bound to IPv4");
        assert_fails(new(config(1, "[::1]:0")).unwrap().broadcast(None), "no broadcast");
    });
}

#[test]
fn full_payloads_and_a_crash_cross_a_link_with_the_minimum_mtu() {
    isolated(|| {
        // The kernel would deliver between its own addresses over loopback. These rules put what is
        // sent locally on the link, and deliver it only when it comes out of the other end.
        sh("ip link add near mtu 1280 type veth peer name far mtu 1280
            ip address add fd00:1::1/128 dev near nodad
            ip address add fd00:1::2/128 dev far nodad
            ip link set near up
            ip link set far up
            ip -6 route add fd00:1::2 dev near table 7
            ip -6 route add fd00:1::1 dev far table 7
            ip -6 rule add priority 1 iif lo lookup 7
            ip -6 rule add priority 2 lookup local
            ip -6 rule delete priority 0");
        let key = Codec::new(Algo::Aes256, Mode::Gcm, &[7; 32]).unwrap();
        let near = Node::new(&patient(1, "[fd00:1::1]:3301").codec(key.clone())).unwrap();
        near.set_payload(&[1; MAX_PAYLOAD]).unwrap();
        let far = start(patient(2, "[fd00:1::2]:3301").codec(key), "[fd00:1::1]:3301");
        far.set_payload(&[2; MAX_PAYLOAD]).unwrap();
        expect_listed(&near, &far);
        expect_listed(&far, &near);
        sh(r#"awk '$1 == "Ip6FragCreates" { exit $2 != 0 }' /proc/net/snmp6
            awk '$1 == "Ip6InOctets" { exit $2 < 1200 }' /proc/net/dev_snmp6/far"#);
        crash_and_expect_found(far, &near);
    });
}
