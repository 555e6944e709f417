//! `--bind` as an operator writes it: an address, an interface or a host name, with or without a port.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use swimring::Endpoint;

use crate::seeds;

/// The port of an address that is given without one.
pub const DEFAULT_PORT: u16 = 3301;

#[derive(Clone)]
pub enum Bind {
    Addr(SocketAddr),
    /// An interface or a host name, and a port. It is looked up when it is used, since a config file
    /// may be read on a host that has neither.
    Name(String, u16),
}

impl FromStr for Bind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Bind> {
        let text = with_port(text, DEFAULT_PORT);
        match swimring::parse_uri(&text) {
            Err(swimring::Error::InvalidUri(_)) => {}
            parsed => return Ok(Bind::Addr(parsed?)),
        }
        let is_name = |name: &str| {
            name.contains(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let parts = text.rsplit_once(':').filter(|(name, _)| is_name(name));
        parts.and_then(|(name, port)| Some(Bind::Name(name.into(), port.parse().ok()?))).context(
            "expected a port, or an IP address, an interface or a host name with an optional \
             port, such as 10.0.0.1:3301, [fd00::1]:3301 or eth0",
        )
    }
}

impl Bind {
    /// It blocks for as long as the resolver takes.
    pub fn resolve(&self, seeds: &[Endpoint]) -> Result<SocketAddr> {
        let (name, port) = match self {
            Bind::Addr(addr) => return Ok(*addr),
            Bind::Name(name, port) => (name, *port),
        };
        // A sandbox may forbid netlink, and a host name does not need it.
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let named = interfaces.iter().filter(|one| one.name.eq_ignore_ascii_case(name));
        if let Some(interface) = named.min_by_key(|one| one.ip().is_ipv6()) {
            return Ok(SocketAddr::new(interface.ip(), port));
        }
        let addrs = Endpoint::Name(name.clone(), DEFAULT_PORT).resolve().map_err(|error| {
            let mut names: Vec<_> = interfaces.iter().map(|one| one.name.as_str()).collect();
            names.sort();
            names.dedup();
            let names = names.join(", ");
            anyhow!(
                "{name} is not an interface with an address ({names}), nor a host name: {error}"
            )
        })?;
        let public = addrs.iter().map(SocketAddr::ip).filter(|ip| !ip.is_loopback());
        let ip = public.min_by_key(IpAddr::is_ipv6).map_or_else(|| own_ip(name, seeds), Ok)?;
        Ok(SocketAddr::new(ip, port))
    }
}

/// Debian gives the host's own name a loopback address. Whoever binds to that name means the
/// address that other hosts know it by.
fn own_ip(name: &str, seeds: &[Endpoint]) -> Result<IpAddr> {
    let seeds: Vec<_> = seeds.iter().flat_map(Endpoint::resolve).flatten().collect();
    let ip = seeds::source_for(&seeds).map_or(Ipv4Addr::LOCALHOST.into(), |source| source.ip());
    ensure!(
        !ip.is_loopback(),
        "{name} is a loopback address here, which other hosts cannot reach: bind to an interface, \
         or give --join a member on another host"
    );
    Ok(ip)
}

/// Adds `port` to a host that has none. A bare number is a port already.
pub fn with_port(text: &str, port: u16) -> String {
    let text = text.trim().to_lowercase();
    if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return SocketAddr::new(ip, port).to_string();
    }
    let has_port = text.contains(':') || text.bytes().all(|byte| byte.is_ascii_digit());
    if has_port { text } else { format!("{text}:{port}") }
}
