//! How a node reaches clients, which have no address that anyone can send to.
//!
//! The layers above know a client by a random *client address*, which lasts as long as the client
//! does, whatever its NAT does. Here that becomes the UDP source of its packets, or else a member
//! that forwards to it. A source is used only once it has returned a cookie, as in DTLS, so a forged
//! one draws no traffic.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::limits::MAX_CLIENTS;

/// Client addresses are in 225.0.0.0/8. It is reserved multicast space, so no member is there.
const CLIENT_NETWORK: u8 = 225;
/// A path is forgotten after this long without a hello, and a cookie lasts no longer.
pub(super) const PATH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Cookie = u64;

#[inline]
pub(crate) fn is_client_address(addr: SocketAddr) -> bool {
    matches!(addr.ip(), IpAddr::V4(ip) if ip.octets()[0] == CLIENT_NETWORK)
}

pub(super) fn random_client_address(rng: &mut StdRng) -> SocketAddr {
    let [a, b, c] = rng.random();
    SocketAddr::from(([CLIENT_NETWORK, a, b, c], rng.random_range(1024..=u16::MAX)))
}

#[derive(Clone, Copy)]
struct Path {
    uuid: Uuid,
    source: SocketAddr,
    /// The cookie that opened it.
    cookie: Cookie,
}

/// What a hello has achieved.
pub(super) enum Admission {
    Open,
    NeedsCookie(Cookie),
    Full,
}

/// Both maps are keyed by client address.
pub(super) struct Paths {
    cookie_key: [u8; 32],
    direct: DeadlineMap<SocketAddr, Path>,
    proxies: DeadlineMap<SocketAddr, SocketAddr>,
}

impl Paths {
    pub fn new(rng: &mut StdRng) -> Paths {
        let (direct, proxies) = Default::default();
        Paths { cookie_key: rng.random(), direct, proxies }
    }

    pub fn len(&self) -> usize {
        self.direct.len()
    }

    pub fn source(&self, client: SocketAddr) -> Option<SocketAddr> {
        self.direct.get(client).map(|path| path.source)
    }

    pub fn clients(&self) -> impl Iterator<Item = (Uuid, SocketAddr)> {
        self.direct.iter().map(|(client, path)| (path.uuid, client))
    }

    pub fn source_of(&self, uuid: Uuid) -> Option<SocketAddr> {
        self.direct.iter().find(|(_, path)| path.uuid == uuid).map(|(_, path)| path.source)
    }

    /// The member to send through, unless the client has a path to this node.
    pub fn proxy(&self, client: SocketAddr) -> Option<SocketAddr> {
        self.proxies.get(client).copied().filter(|_| self.source(client).is_none())
    }

    pub fn set_proxy(&mut self, now: Time, client: SocketAddr, proxy: SocketAddr) {
        if self.proxies.len() < MAX_CLIENTS || self.proxies.get(client).is_some() {
            self.proxies.insert(client, now + PATH_TIMEOUT, proxy);
        }
    }

    /// Opens, moves or prolongs a client's path.
    pub fn handle_hello(
        &mut self,
        now: Time,
        (uuid, client): (Uuid, SocketAddr),
        source: SocketAddr,
        cookie: Cookie,
    ) -> Admission {
        let old = self.direct.get(client).copied();
        if old.is_none() && self.len() >= MAX_CLIENTS {
            return Admission::Full;
        }
        let path = match old.filter(|old| old.source == source) {
            Some(path) => path,
            None => match self.cookie(now, client, source, old) {
                expected if expected == cookie => Path { uuid, source, cookie },
                expected => return Admission::NeedsCookie(expected),
            },
        };
        self.direct.insert(client, now + PATH_TIMEOUT, path);
        Admission::Open
    }

    /// It covers the path that it would replace, so a replayed hello cannot move a client back.
    fn cookie(
        &self,
        now: Time,
        client: SocketAddr,
        source: SocketAddr,
        old: Option<Path>,
    ) -> Cookie {
        let period = (now - Time::ZERO).as_secs() / PATH_TIMEOUT.as_secs();
        let input = (client, source, old.map(|old| old.cookie), period);
        let hash = blake3::keyed_hash(&self.cookie_key, &crate::wire::codec::encode(&input));
        Cookie::from_be_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }

    /// Makes the path expire now.
    pub fn handle_close(&mut self, now: Time, client: SocketAddr, cookie: Cookie) {
        if let Some(&path) = self.direct.get(client).filter(|path| path.cookie == cookie) {
            self.direct.insert(client, now, path);
        }
    }

    pub fn deadline(&self) -> Time {
        self.direct.deadline().min(self.proxies.deadline())
    }

    /// Forgets one client that has gone, and returns it. Its UUID is known if it had a path.
    pub fn pop_expired(&mut self, now: Time) -> Option<(SocketAddr, Option<Uuid>)> {
        while let Some((client, _)) = self.proxies.pop_expired(now) {
            if self.source(client).is_none() {
                return Some((client, None));
            }
        }
        self.direct.pop_expired(now).map(|(client, path)| (client, Some(path.uuid)))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn open(paths: &mut Paths, client: SocketAddr, source: SocketAddr) -> Option<Cookie> {
        let mut hello =
            |cookie| paths.handle_hello(Time::ZERO, (Uuid::max(), client), source, cookie);
        let Admission::NeedsCookie(cookie) = hello(0) else { return None };
        matches!(hello(cookie), Admission::Open).then_some(cookie)
    }

    #[test]
    fn a_replayed_hello_does_not_move_a_client_back() {
        let rng = &mut StdRng::seed_from_u64(1);
        let (mut paths, client) = (Paths::new(rng), random_client_address(rng));
        let [old, new] = ["10.0.0.1:1", "10.0.0.1:2"].map(|addr| addr.parse().unwrap());
        let cookie = open(&mut paths, client, old).unwrap();
        open(&mut paths, client, new).unwrap();
        paths.handle_hello(Time::ZERO, (Uuid::max(), client), old, cookie);
        paths.handle_close(Time::ZERO, client, cookie);
        assert_eq!((paths.pop_expired(Time::ZERO), paths.source(client)), (None, Some(new)));
    }

    #[test]
    fn a_full_table_refuses_new_clients_and_lets_the_others_move() {
        let rng = &mut StdRng::seed_from_u64(1);
        let [old, new] = ["10.0.0.1:1", "10.0.0.1:2"].map(|addr| addr.parse().unwrap());
        let mut paths = Paths::new(rng);
        let clients: Vec<_> = (0..=MAX_CLIENTS).map(|_| random_client_address(rng)).collect();
        let opened = clients.iter().filter_map(|&client| open(&mut paths, client, old)).count();
        assert_eq!(opened, MAX_CLIENTS);
        assert!(open(&mut paths, clients[0], new).is_some());
    }
}
