//! Which address a node takes, and where it starts, on a host with a subnet of its own.

use std::iter;
use std::net::SocketAddr;

use swimring::{Config, Endpoint, Event, Node, Uuid};

use crate::support::{PATIENCE, assert_fails, config, eventually, isolated, sh};

/// On the subnet, where nobody has it.
const REMOTE: &str = "10.9.0.7:3301";

fn on_a_subnet(test: impl FnOnce()) {
    isolated(|| {
        sh(r"ip link add lan type veth peer name lan-end
            ip address add 10.9.0.1/24 broadcast + dev lan
            ip address add 10.9.0.2/24 broadcast + dev lan
            ip link set lan-end up
            ip link set lan up
            hosts=$(mktemp)
            printf '%s\n' '127.0.1.1 debian' '127.0.0.2 suse' '10.9.0.2 peer' '10.9.0.7 remote' \
                >$hosts
            mount --bind $hosts /etc/hosts
            rm $hosts");
        test();
    });
}

fn addr(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn endpoint(text: &str) -> Endpoint {
    text.parse().unwrap()
}

fn advertising(id: u128, uri: &str, advertised: &str) -> Node {
    Node::new(&config(id, uri).advertise_uri(endpoint(advertised))).unwrap()
}

fn assert_logs(node: &Node, words: &str) {
    let mut events = iter::from_fn(|| node.inbox().poll(PATIENCE));
    let has_words = |event| matches!(event, Event::Log { text, .. } if text.contains(words));
    assert!(events.find_map(|(_, event)| has_words(event).then_some(())).is_some());
}

#[test]
fn the_hosts_own_name_gives_way_to_the_route_however_a_peer_is_met() {
    let meetings: [fn(&Node, &Node) -> swimring::Result<()>; 4] = [
        |node, _| node.configure(&Config::new().seeds([endpoint("peer:3302")])),
        |node, peer| node.probe_member(peer.me().addr),
        |node, peer| node.add_member(peer.me().uuid, peer.me().addr),
        |_, peer| peer.probe_member(addr("10.9.0.1:3301")),
    ];
    on_a_subnet(|| {
        for name in ["debian:3301", "suse:3301", "127.0.1.1:3301"] {
            for meet in meetings {
                let node = advertising(1, "0.0.0.0:3301", name);
                let peer = Node::new(&config(2, "10.9.0.2:3302")).unwrap();
                meet(&node, &peer).unwrap();
                eventually(|| peer.size() == 2);
                assert_eq!(peer.member(Uuid::from_u128(1)).unwrap().addr, addr("10.9.0.1:3301"));
                node.configure(&Config::new().advertise_uri(endpoint(name))).unwrap();
                assert_eq!(node.me().addr, addr("10.9.0.1:3301"));
            }
        }
    });
}

#[test]
fn the_hosts_own_name_stands_for_the_bound_address() {
    on_a_subnet(|| {
        for uri in ["10.9.0.2:3301", "127.0.0.1:3301"] {
            assert_eq!(advertising(1, uri, "debian:3301").me().addr, addr(uri));
        }
    });
}

#[test]
fn loopback_stays_in_a_local_cluster_and_where_it_was_spelled_out() {
    on_a_subnet(|| {
        let named = advertising(1, "0.0.0.0:3301", "debian:3301");
        let local = Node::new(&config(2, "127.0.0.1:0").seeds([endpoint("debian:3301")])).unwrap();
        local.wait_joined(PATIENCE).unwrap();
        assert_eq!(named.me().addr, addr("127.0.1.1:3301"));

        let literal = advertising(3, "0.0.0.0:3303", "127.0.0.1:3303");
        let peer = Node::new(&config(4, "10.9.0.2:0").seeds([endpoint("10.9.0.1:3303")])).unwrap();
        peer.wait_joined(PATIENCE).unwrap();
        assert_eq!(literal.me().addr, addr("127.0.0.1:3303"));
    });
}

#[test]
fn a_loopback_bind_refuses_seeds_that_are_all_on_other_hosts() {
    on_a_subnet(|| {
        let cause = "bound to the loopback address 127.0.0.1";
        assert_fails(Node::new(&config(1, "127.0.0.1:0").seeds([endpoint(REMOTE)])), cause);
        let node = Node::new(&config(1, "127.0.0.1:0")).unwrap();
        assert_fails(node.configure(&Config::new().seeds([endpoint(REMOTE)])), cause);

        let peer = Node::new(&config(2, "10.9.0.2:0")).unwrap();
        node.configure(&Config::new().seeds([endpoint(REMOTE), peer.me().addr.into()])).unwrap();
        node.wait_joined(PATIENCE).unwrap();
    });
}

#[test]
fn a_loopback_bind_is_named_when_a_remote_address_comes_later() {
    on_a_subnet(|| {
        let cause = "bound to the loopback address";
        let seeded = Node::new(&config(1, "127.0.0.1:0").seeds([endpoint("remote:1")])).unwrap();
        assert_logs(&seeded, cause);
        assert_fails(seeded.wait_joined(Default::default()), cause);

        let probing = Node::new(&config(2, "127.0.0.1:0")).unwrap();
        probing.probe_member(addr(REMOTE)).unwrap();
        assert_logs(&probing, cause);
    });
}

#[test]
fn a_node_starts_while_its_interface_is_down() {
    on_a_subnet(|| {
        sh("ip link set lan down");
        let node = Node::new(&config(1, "10.9.0.1:3301").seeds([endpoint("peer:3301")])).unwrap();
        sh("ip link set lan up");
        let _peer = Node::new(&config(2, "10.9.0.2:3301")).unwrap();
        node.wait_joined(PATIENCE).unwrap();
    });
}

/// As systemd's `RestrictAddressFamilies` does, for this thread and those that it starts.
#[allow(unsafe_code)]
fn forbid_netlink() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
    use std::mem::offset_of;

    let step = |code: u32, k: u32, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_socket as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(seccomp_data, args) as u32, 0),
        step(BPF_JMP | BPF_JEQ, libc::AF_NETLINK as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EAFNOSUPPORT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel only reads the filter and its steps, which outlive the call.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) };
    assert_eq!(status, 0);
}

#[test]
fn a_node_starts_where_netlink_is_forbidden() {
    on_a_subnet(|| {
        forbid_netlink();
        let first = advertising(1, "0.0.0.0:3301", "debian:3301");
        let second = config(2, "10.9.0.2:0").seeds([endpoint("10.9.0.1:3301")]);
        Node::new(&second).unwrap().wait_joined(PATIENCE).unwrap();
        assert_fails(first.broadcast(None), "list the network interfaces");
    });
}

#[test]
fn a_node_moves_between_the_wildcard_and_an_address_on_its_port() {
    on_a_subnet(|| {
        let node = advertising(1, "0.0.0.0:3301", "10.9.0.1:3301");
        for (id, uri) in [(2, "10.9.0.1:3301"), (3, "0.0.0.0:3301")] {
            node.configure(&Config::new().uri(addr(uri))).unwrap();
            let peer = config(id, "10.9.0.2:0").seeds([endpoint("10.9.0.1:3301")]);
            Node::new(&peer).unwrap().wait_joined(PATIENCE).unwrap();
            assert_port_is_exclusive(uri);
        }
    });
}

#[test]
fn a_move_to_the_wildcard_fails_whole_if_another_node_has_the_port() {
    on_a_subnet(|| {
        let node = advertising(1, "10.9.0.1:3301", "10.9.0.1:3301");
        let other = Node::new(&config(2, "10.9.0.2:3301")).unwrap();
        assert_fails(node.configure(&Config::new().uri(addr("0.0.0.0:3301"))), "in use");
        assert_port_is_exclusive("10.9.0.1:3301");
        other.probe_member(addr("10.9.0.1:3301")).unwrap();
        other.wait_joined(PATIENCE).unwrap();
    });
}

/// Even a socket that asks to share the address is refused.
fn assert_port_is_exclusive(uri: &str) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    assert!(socket.bind(&addr(uri).into()).is_err());
}

#[test]
fn a_config_with_defaults_takes_back_the_options_that_it_leaves_out() {
    on_a_subnet(|| {
        let options = config(1, "10.9.0.1:3301").advertise_uri(endpoint("10.9.0.2:3301"));
        let node = Node::new(&options.max_packet_size(512)).unwrap();
        assert_fails(node.set_payload(&[0; 1000]), "max_packet_size");
        node.configure(&Config::new().with_defaults()).unwrap();
        node.set_payload(&[0; 1000]).unwrap();
        assert_eq!(node.me().addr, addr("10.9.0.1:3301"));
    });
}
