//! Hosts with IPv6 addresses.

use std::net::{Ipv6Addr, SocketAddr};

use super::cluster::Cluster;

/// The IPv6 address of node 0. Each further node has the next one.
const FIRST_IP: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1);

impl Cluster {
    /// The IPv6 address of node `id`, whether it has one or not.
    pub fn ipv6_addr(id: usize) -> SocketAddr {
        let ip = Ipv6Addr::from_bits(FIRST_IP.to_bits() + id as u128);
        SocketAddr::new(ip.into(), Cluster::addr(id).port())
    }

    /// Starts a node that has only an IPv6 address.
    pub fn add_ipv6(&mut self, seed: SocketAddr) -> usize {
        self.add_at(Cluster::ipv6_addr(self.hosts.len()), |config| config.seeds([seed.into()]))
    }

    /// Starts a node that advertises its IPv4 address and serves both families.
    pub fn add_dual_stack(&mut self, seed: SocketAddr) -> usize {
        let id = self.add_with(|config| config.seeds([seed.into()]));
        self.bind_dual_stack(id);
        id
    }

    /// Gives a node its address of the other family too, in this run and all later ones.
    pub fn bind_dual_stack(&mut self, id: usize) {
        let is_ipv6 = self.addr_of(id).is_ipv6();
        let second = if is_ipv6 { Cluster::addr(id) } else { Cluster::ipv6_addr(id) };
        self.hosts[id].second_addr = Some(second);
        self.ids.insert(second, id);
        self.with(id, |node| node.set_dual_stack(true));
    }
}
