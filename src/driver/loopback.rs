//! Keeps a loopback address from cutting a node off from other hosts unnoticed.
//!
//! Many systems resolve the host's own name to a loopback address. As `advertise_uri`, such a name
//! means "this host". The node then advertises the address that it is bound to. On a wildcard it keeps
//! the loopback address until it first sends to another, and then takes the source of that route.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::socket;
use crate::base::address::{family_advice, serves, unicast};
use crate::base::event_queue::Topic;
use crate::node::Machine;
use crate::{Config, Endpoint, Error, Result};

/// What Debian gives the host's own name. A host that looks names up itself passes it as a number.
const DEBIAN_HOST_IP: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);

/// What `advertise_uri` stands for.
#[derive(Clone, Copy)]
pub(super) enum Advertised {
    Fixed(SocketAddr),
    /// The host's own name, and the source of the route to its peers once that is known.
    ThisHost {
        loopback: SocketAddr,
        route_source: Option<IpAddr>,
    },
}

impl Advertised {
    /// It blocks for as long as the resolver takes. A node on `[::]` prefers a name's IPv4 address,
    /// with which members of both families list it.
    pub fn look_up(endpoint: &Endpoint, bound: SocketAddr) -> Result<Advertised> {
        let failure = Error::system(format!("look up advertise_uri {endpoint}"));
        let mut addrs = endpoint.resolve().map_err(failure)?;
        addrs.sort_by_key(|&addr| (!serves(bound, addr), addr.ip().is_loopback(), addr.is_ipv6()));
        let addr = addrs[0];
        let is_this_host = match endpoint {
            Endpoint::Name(..) => addr.ip().is_loopback(),
            // Any other may be meant: a port that a container publishes there, for example.
            Endpoint::Addr(_) => addr.ip() == DEBIAN_HOST_IP,
        };
        Ok(match is_this_host {
            true => Advertised::ThisHost { loopback: addr, route_source: None },
            false => Advertised::Fixed(addr),
        })
    }

    /// Keeps what `old` has learned, so that a reload does not move the node back to loopback.
    pub fn replacing(self, old: Option<Advertised>) -> Advertised {
        use Advertised::ThisHost;
        match (self, old) {
            (ThisHost { loopback, .. }, Some(ThisHost { route_source, .. })) => {
                ThisHost { loopback, route_source }
            }
            _ => self,
        }
    }
}

/// The address that peers are given for a node that is bound to `bound`.
pub(super) fn own_addr(advertised: Option<Advertised>, bound: SocketAddr) -> SocketAddr {
    match advertised {
        None => bound,
        Some(Advertised::Fixed(addr)) => addr,
        Some(Advertised::ThisHost { loopback, route_source }) => {
            let ip = Some(bound.ip()).filter(|ip| !ip.is_unspecified()).or(route_source);
            ip.map_or(loopback, |ip| SocketAddr::new(ip, loopback.port()))
        }
    }
}

impl Advertised {
    /// Moves the node off its loopback address if the outbox holds a datagram for another host.
    #[inline]
    pub fn leave_loopback(&mut self, bound: SocketAddr, machine: &mut Machine) {
        if let Advertised::ThisHost { loopback, route_source: None } = *self
            && bound.ip().is_unspecified()
        {
            self.advertise_route_source(bound, loopback, machine);
        }
    }

    fn advertise_route_source(
        &mut self,
        bound: SocketAddr,
        loopback: SocketAddr,
        machine: &mut Machine,
    ) {
        let destinations = machine.io.transport.outbox.iter().map(|(to, _)| to);
        let remote: Vec<_> = destinations.filter(|to| !to.ip().is_loopback()).collect();
        let source = |&to| route_source(bound.ip(), to).ok();
        let Some(ip) = remote.iter().find_map(source) else { return };
        let addr = SocketAddr::new(ip, loopback.port());
        // These datagrams would have their receivers answer to the loopback address.
        machine.io.transport.outbox.clear();
        machine.configure(&Config::new(), addr).expect("no option changes");
        remote.into_iter().for_each(|to| _ = machine.probe_member(to));
        *self = Advertised::ThisHost { loopback, route_source: Some(ip) };
        let line =
            format_args!("this node advertises {addr}, its address on the route to its peers");
        machine.io.log(Topic::Change, line);
    }
}

/// Asks the kernel which address a datagram to `to` would come from. Nothing is sent.
fn route_source(bound: IpAddr, to: SocketAddr) -> io::Result<IpAddr> {
    let local = SocketAddr::new(bound, 0);
    let socket = socket::open(local)?;
    socket.bind(&local.into())?;
    socket.connect(&to.into())?;
    Ok(socket.local_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?.ip().to_canonical())
}

/// The kernel lets nothing from a loopback address leave the host, and says only EINVAL.
fn is_loopback_error(bound: SocketAddr, error: &io::Error) -> bool {
    bound.ip().is_loopback() && error.kind() == ErrorKind::InvalidInput
}

fn loopback_advice(bound: SocketAddr) -> String {
    format!(
        "this node is bound to the loopback address {}, which reaches no other host; bind it to \
         an address on their network",
        bound.ip()
    )
}

/// The cause of a failed send, in words that say what to do.
pub(super) fn explain(bound: SocketAddr, error: &io::Error) -> String {
    if is_loopback_error(bound, error) { loopback_advice(bound) } else { error.to_string() }
}

/// Why `seed` is out of reach, if the bound address is the cause: it is of the other family, or it is
/// loopback and the seed is on another host.
pub(crate) fn explain_seed(bound: SocketAddr, seed: SocketAddr) -> Option<String> {
    if !serves(bound, seed) {
        return Some(format!("cannot reach a seed: {}", family_advice(seed)));
    }
    let is_suspect = bound.ip().is_loopback() && !seed.ip().is_loopback();
    let is_remote = match is_suspect.then(|| route_source(bound.ip(), seed))? {
        Err(error) => is_loopback_error(bound, &error),
        // IPv6 sends such a datagram, and its receiver drops it.
        Ok(_) => seed.is_ipv6() && route_source(seed.ip(), seed).is_err(),
    };
    is_remote.then(|| format!("cannot reach seed {seed}: {}", loopback_advice(bound)))
}

/// Refuses a list of seeds of which none can ever be reached.
pub(super) fn check_seeds(bound: SocketAddr, config: &Config) -> Result<()> {
    let fault = |seed: &Endpoint| match seed {
        Endpoint::Addr(addr) => explain_seed(bound, unicast(*addr).ok()?),
        Endpoint::Name(..) => None,
    };
    let faults: Option<Vec<_>> = config.seeds.iter().flatten().map(fault).collect();
    faults.into_iter().flatten().next().map_or(Ok(()), |fault| Err(Error::invalid(fault)))
}

pub(super) fn check_advertisable(advertised: Option<Advertised>, bound: SocketAddr) -> Result<()> {
    let addr = own_addr(advertised, unicast(bound)?);
    if !serves(bound, addr) {
        return Err(Error::invalid(format!("advertise_uri {}", family_advice(addr))));
    }
    // The first words are Tarantool's, which programs may match.
    let refusal = || Error::invalid("INADDR_ANY is not supported without advertise_uri");
    (!addr.ip().is_unspecified()).then_some(()).ok_or_else(refusal)
}
