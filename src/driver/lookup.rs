//! Turns host names into addresses.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use super::threads;
use crate::Endpoint;
use crate::base::address::reachable;

impl Endpoint {
    /// Its addresses of both families, of which there is at least one. It blocks for as long as the
    /// resolver takes.
    pub fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        let usable = |addr| reachable(addr).ok();
        let addrs: Vec<_> = self.to_string().to_socket_addrs()?.filter_map(usable).collect();
        if addrs.is_empty() { Err(io::Error::other("it has no usable address")) } else { Ok(addrs) }
    }
}

/// Each DNS lookup runs on its own thread, so a slow resolver delays no packet.
pub(super) fn start(
    name: Endpoint,
    finish: impl FnOnce(&Endpoint, Result<Vec<SocketAddr>, String>) + Send + 'static,
) -> io::Result<()> {
    let work = move || finish(&name, name.resolve().map_err(|error| error.to_string()));
    threads::spawn("swimring-lookup", work).map(drop)
}
