//! Addresses as people and Tarantool's `swim` spell them, and as messages carry them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use crate::{Error, Result};

/// Parses `host:port`, `[IPv6 address]:port` or a bare port, which means 127.0.0.1. No name but
/// `localhost` is resolved. As in Tarantool, a scheme, credentials and a path are accepted and ignored.
///
/// ```
/// assert_eq!(swimring::parse_uri("3301")?, swimring::parse_uri("udp://localhost:3301")?);
/// # Ok::<(), swimring::Error>(())
/// ```
pub fn parse_uri(uri: &str) -> Result<SocketAddr> {
    if uri.starts_with(['/', '.']) || uri.starts_with("unix/:") {
        return Err(Error::invalid("only IP sockets are supported"));
    }
    let invalid = || Error::InvalidUri(uri.to_owned());
    let (host, port) = split(uri).ok_or_else(invalid)?;
    let ip = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(host) if host.contains('%') => return Err(link_local_error(host)),
        Some(host) => host.parse::<Ipv6Addr>().ok().map(IpAddr::from),
        None => parse_ipv4(host).map(IpAddr::from),
    };
    unicast(SocketAddr::new(ip.ok_or_else(invalid)?, port))
}

/// The one form in which an address is kept and compared: `::ffff:a.b.c.d` is IPv4, and there is no
/// scope or flow label.
pub(crate) fn canonical(addr: SocketAddr) -> SocketAddr {
    SocketAddr::new(addr.ip().to_canonical(), addr.port())
}

/// Refuses the IPv6 addresses that no member can have, and returns the canonical form.
pub(crate) fn unicast(addr: SocketAddr) -> Result<SocketAddr> {
    match addr.ip() {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Err(link_local_error(ip)),
        IpAddr::V6(ip) if ip.is_multicast() => {
            Err(Error::invalid(format!("{ip} is a multicast address, which no member can have")))
        }
        _ => Ok(canonical(addr)),
    }
}

fn link_local_error(host: impl fmt::Display) -> Error {
    Error::invalid(format!(
        "{host} is link-local or has a scope, and so means nothing to members on other hosts; use \
         a global or unique local (fd00::/8) address"
    ))
}

/// Whether a socket that is bound to `bound` serves both families.
pub(crate) fn is_dual_stack(bound: SocketAddr) -> bool {
    bound.ip() == Ipv6Addr::UNSPECIFIED
}

/// Whether a socket that is bound to `bound` sends and receives in the family of `addr`.
pub(crate) fn serves(bound: SocketAddr, addr: SocketAddr) -> bool {
    is_dual_stack(bound) || bound.is_ipv6() == addr.is_ipv6()
}

/// Says that the node's socket does not serve the family of `addr`, and what to do.
pub(crate) fn family_advice(addr: SocketAddr) -> String {
    let [theirs, ours] = if addr.is_ipv6() { ["IPv6", "IPv4"] } else { ["IPv4", "IPv6"] };
    format!("{addr} is an {theirs} address, and this node is bound to {ours}; [::] serves both")
}

/// Checks that packets can be sent to `addr`, and returns its canonical form.
pub(crate) fn reachable(addr: SocketAddr) -> Result<SocketAddr> {
    let addr = unicast(addr)?;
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
    let mut bytes = Vec::with_capacity(18);
    append(&mut bytes, addr);
    bytes
}

pub(crate) fn append(out: &mut Vec<u8>, addr: SocketAddr) {
    match addr.ip() {
        IpAddr::V4(ip) => out.extend(ip.octets()),
        IpAddr::V6(ip) => out.extend(ip.octets()),
    }
    out.extend(addr.port().to_be_bytes());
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
    let (host, port) = authority.rsplit_once(':').unwrap_or(("localhost", authority));
    Some((host, u16::try_from(parse_digits(port, 10)?).ok()?))
}

fn parse_digits(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// Follows `inet_addr`: up to four decimal, octal or hex parts, of which the last fills the rest.
fn parse_ipv4(host: &str) -> Option<Ipv4Addr> {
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
        match parse_uri(&clean) {
            Ok(addr) => return reachable(addr).map(Endpoint::Addr),
            Err(Error::InvalidUri(_)) => {}
            Err(unusable) if clean.contains('[') => return Err(unusable),
            Err(_) => {}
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
                "invalid address {text:?}: expected a host name or an IP address, and a port, \
                 such as db1.example:3301, 10.0.0.2:3301 or [fd00::2]:3301"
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
        let hosts = ["::1:1", "256.1:1", "1.2.3.256:1", "1.2.3.4.5:1", "255.255.255.255:1", "a:1"];
        for uri in ports.into_iter().chain(hosts) {
            assert!(matches!(parse_uri(uri), Err(Error::InvalidUri(_))), "{uri}");
        }
    }

    #[test]
    fn an_ipv6_address_has_one_form_and_an_unusable_one_is_explained() {
        let parse = |text: &str| match text.parse::<Endpoint>() {
            Ok(endpoint) => endpoint.to_string(),
            Err(error) => error.to_string(),
        };
        for (text, outcome) in [
            (" [FD00:0::02]:3301\r\n", "[fd00::2]:3301"),
            ("udp://user:pw@[::1]:3301/path", "[::1]:3301"),
            ("[::ffff:10.0.0.1]:3301", "10.0.0.1:3301"),
            ("[fe80::1%eth0]:3301", "link-local"),
            ("[fe80::1]:3301", "link-local"),
            ("[ff02::1]:3301", "multicast"),
            ("[::]:3301", "INADDR_ANY"),
            ("fd00::3:3301", "or [fd00::2]:3301"),
            ("[fd00::3]", "or [fd00::2]:3301"),
        ] {
            assert!(parse(text).contains(outcome), "{text}: {}", parse(text));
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
