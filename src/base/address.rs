//! Addresses as Tarantool's `swim` spells them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use crate::{Error, Result};

/// Parses `host:port` or a bare port, which means 127.0.0.1. No name but `localhost` is resolved.
/// As in Tarantool, a scheme, credentials and a path are accepted and ignored.
///
/// ```
/// assert_eq!(swimring::parse_uri("3301")?, swimring::parse_uri("udp://localhost:3301")?);
/// # Ok::<(), swimring::Error>(())
/// ```
pub fn parse_uri(uri: &str) -> Result<SocketAddr> {
    if uri.starts_with(['/', '.']) || uri.starts_with("unix/:") {
        return Err(Error::invalid("only IP sockets are supported"));
    }
    split(uri)
        .and_then(|(host, port)| Some(SocketAddr::new(parse_host(host)?.into(), port)))
        .ok_or_else(|| Error::InvalidUri(uri.to_owned()))
}

/// Checks that packets can be sent to `addr`.
pub(crate) fn reachable(addr: SocketAddr) -> Result<SocketAddr> {
    if addr.ip().is_unspecified() {
        Err(Error::invalid("INADDR_ANY is not supported"))
    } else if addr.port() == 0 {
        Err(Error::invalid(format!("{addr} cannot be reached: the port must not be 0")))
    } else {
        Ok(addr)
    }
}

/// The IP's 4 or 16 bytes and then the port's 2, in network order.
pub(crate) fn to_bytes(addr: SocketAddr) -> Vec<u8> {
    let port = addr.port().to_be_bytes();
    match addr.ip() {
        IpAddr::V4(ip) => [&ip.octets()[..], &port].concat(),
        IpAddr::V6(ip) => [&ip.octets()[..], &port].concat(),
    }
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Option<SocketAddr> {
    let (ip, port) = bytes.split_last_chunk()?;
    Some(SocketAddr::new(ip_from_octets(ip)?, u16::from_be_bytes(*port)))
}

fn ip_from_octets(octets: &[u8]) -> Option<IpAddr> {
    let ipv6 = || <[u8; 16]>::try_from(octets).map(|octets| IpAddr::from(octets).to_canonical());
    <[u8; 4]>::try_from(octets).map(IpAddr::from).or_else(|_| ipv6()).ok()
}

/// An address in a message or on disk: `[[a, b, c, d], port]`, or `[16 bytes, port]`. Every such
/// field takes `#[serde(with = "address::encoding")]`, since serde's own form differs from what
/// 0.1.0 sent and saved.
pub(crate) mod encoding {
    use std::net::{IpAddr, SocketAddr};

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_bytes::{ByteBuf, Bytes};

    pub fn serialize<S: Serializer>(addr: &SocketAddr, to: S) -> Result<S::Ok, S::Error> {
        match addr.ip() {
            IpAddr::V4(ip) => (ip.octets(), addr.port()).serialize(to),
            IpAddr::V6(ip) => (Bytes::new(&ip.octets()), addr.port()).serialize(to),
        }
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<SocketAddr, D::Error> {
        // A `ByteBuf` reads an array of numbers too.
        let (octets, port) = <(ByteBuf, u16)>::deserialize(from)?;
        let ip = super::ip_from_octets(&octets).ok_or_else(|| D::Error::custom("not an IP"))?;
        Ok(SocketAddr::new(ip, port))
    }
}

fn split(uri: &str) -> Option<(&str, u16)> {
    let rest = uri.split_once("://").map_or(uri, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let (host, port) = authority.split_once(':').unwrap_or(("localhost", authority));
    Some((host, u16::try_from(parse_digits(port, 10)?).ok()?))
}

fn parse_digits(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// Follows `inet_addr`: up to four decimal, octal or hex parts, of which the last fills the rest.
fn parse_host(host: &str) -> Option<Ipv4Addr> {
    if host == "localhost" {
        return Some(Ipv4Addr::LOCALHOST);
    }
    let number = |part: &str| match part.strip_prefix("0x").or(part.strip_prefix("0X")) {
        Some(hex) => parse_digits(hex, 16),
        None => parse_digits(part, if part.starts_with('0') { 8 } else { 10 }),
    };
    let parts = host.split('.').map(number).collect::<Option<Vec<u32>>>()?;
    let (last, leading) = parts.split_last()?;
    if leading.len() > 3 || last.leading_zeros() < 8 * leading.len() as u32 {
        return None;
    }
    let mut octets = last.to_be_bytes();
    for (octet, &part) in octets.iter_mut().zip(leading) {
        *octet = u8::try_from(part).ok()?;
    }
    Some(Ipv4Addr::from(octets)).filter(|ip| !ip.is_broadcast())
}

/// An address, or a host name that stands for some: the form of seeds and of `advertise_uri`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Needs no lookup.
    Addr(SocketAddr),
    /// A host name in lower case, and a port.
    Name(String, u16),
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Endpoint> {
        let clean = text.trim().to_ascii_lowercase();
        if let Ok(addr) = parse_uri(&clean) {
            return reachable(addr).map(Endpoint::Addr);
        }
        let is_name = |host: &str| {
            host.len() <= 253
                && host.contains(|c: char| c.is_ascii_alphabetic())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        match split(&clean) {
            Some((host, port)) if port != 0 && is_name(host) => {
                Ok(Endpoint::Name(host.into(), port))
            }
            _ => Err(Error::invalid(format!(
                "invalid address {text:?}: expected a host name or an IPv4 address, and a port, \
                 such as db1.example:3301"
            ))),
        }
    }
}

impl<A: Into<SocketAddr>> From<A> for Endpoint {
    fn from(addr: A) -> Endpoint {
        Endpoint::Addr(addr.into())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::Addr(addr) => addr.fmt(f),
            Endpoint::Name(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_tarantool_means_the_same_address() {
        let hosts = ["", "localhost:", "127.1:", "2130706433:", "0x7f.1:", "0177.0.0.01:"];
        let uris = hosts.map(|host| format!("{host}3333")).into_iter();
        for uri in uris.chain(["udp://user:pw@127.0.0.1:3333/path?x=1".into()]) {
            assert_eq!(parse_uri(&uri).unwrap().to_string(), "127.0.0.1:3333", "{uri}");
        }
    }

    #[test]
    fn what_is_not_an_address_is_refused() {
        let ports = ["", "70000", "-1", "+1", "1.5", " 3333", ":3333", "127.0.0.1", "127.1:http"];
        let hosts =
            ["[::1]:1", "256.1:1", "1.2.3.256:1", "1.2.3.4.5:1", "255.255.255.255:1", "a:1"];
        for uri in ports.into_iter().chain(hosts) {
            assert!(matches!(parse_uri(uri), Err(Error::InvalidUri(_))), "{uri}");
        }
    }

    #[test]
    fn an_endpoint_ignores_case_and_surrounding_space() {
        let parse = |text: &str| text.parse::<Endpoint>().map(|endpoint| endpoint.to_string()).ok();
        assert_eq!(parse(" DB1.Example:3301\r\n").unwrap(), "db1.example:3301");
        assert_eq!(parse("LOCALHOST:1 ").unwrap(), "127.0.0.1:1");
        for bad in ["db1", "db1:0", "0.0.0.0:1", "1.2.3.256:1", "a b:1"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
