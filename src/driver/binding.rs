//! The sockets of one node, and the addresses that go with them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use if_addrs::{IfAddr, Ifv4Addr};

use super::socket::{Sharing, Socket};
use crate::{Error, Result};

pub(crate) struct Binding {
    pub(super) main: Socket,
    /// A socket bound to one address does not hear its subnet's broadcasts, so this one does.
    broadcast: Option<Socket>,
    pub bound: SocketAddr,
}

impl Binding {
    pub fn bind(addr: SocketAddr) -> Result<Binding> {
        Binding::open(addr, false).map_err(bind_error(addr))
    }

    /// Binds `addr` while these sockets stay open, so that a failure leaves the node where it was.
    /// A wildcard conflicts with every address on its port, unless both sockets allow reuse.
    pub fn rebind(&self, addr: SocketAddr) -> Result<Binding> {
        let has_wildcard = addr.ip().is_unspecified() || self.bound.ip().is_unspecified();
        let overlaps = has_wildcard && addr.port() == self.bound.port();
        let new = self.main.set_shared(overlaps).and_then(|()| Binding::open(addr, overlaps));
        self.main.set_shared(false).and(new).map_err(bind_error(addr))
    }

    fn open(addr: SocketAddr, overlaps: bool) -> io::Result<Binding> {
        let main = Socket::bind(addr, if overlaps { Sharing::DuringBind } else { Sharing::Never })?;
        let bound = main.local_addr()?;
        let listen = |ip: Ipv4Addr| {
            Socket::bind(SocketAddr::new(ip.into(), bound.port()), Sharing::Broadcast)
        };
        let broadcast = subnet_broadcast(addr.ip()).map(listen).transpose()?;
        Ok(Binding { main, broadcast, bound })
    }

    pub(super) fn sockets(&self) -> impl Iterator<Item = &Socket> {
        [&self.main].into_iter().chain(&self.broadcast)
    }
}

const BIND_ACTION: &str = "bind to ";

fn bind_error(addr: SocketAddr) -> impl FnOnce(io::Error) -> Error {
    Error::system(format!("{BIND_ACTION}{addr}"))
}

/// Whether [`bind_error`] made this. It has no variant of its own, since programs match `System`.
pub(crate) fn is_bind_error(error: &Error) -> bool {
    matches!(error, Error::System { action, .. } if action.starts_with(BIND_ACTION))
}

/// `None` also where the interfaces cannot be listed: that takes netlink, which sandboxes forbid.
fn subnet_broadcast(own: IpAddr) -> Option<Ipv4Addr> {
    if own.is_ipv6() || own.is_loopback() || own.is_unspecified() {
        return None;
    }
    let interface = interfaces().ok()?.into_iter().find(|interface| interface.ip == own)?;
    interface.broadcast.filter(|&ip| ip != own)
}

/// As in Tarantool: each interface's broadcast address, or its own where it has none.
pub(crate) fn broadcast_addresses(bound: IpAddr) -> Result<Vec<IpAddr>> {
    // The kernel lets nothing from a loopback address leave the machine.
    let is_usable = |interface: &Ifv4Addr| interface.ip.is_loopback() || !bound.is_loopback();
    let usable = interfaces()?.into_iter().filter(is_usable);
    Ok(usable.map(|interface| interface.broadcast.unwrap_or(interface.ip).into()).collect())
}

fn interfaces() -> Result<Vec<Ifv4Addr>> {
    let all = if_addrs::get_if_addrs().map_err(Error::system("list the network interfaces"))?;
    let ipv4 = |interface: if_addrs::Interface| match interface.addr {
        IfAddr::V4(addr) => {
            Some(Ifv4Addr { broadcast: addr.broadcast.filter(|ip| !ip.is_unspecified()), ..addr })
        }
        IfAddr::V6(_) => None,
    };
    Ok(all.into_iter().filter_map(ipv4).collect())
}
