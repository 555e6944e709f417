//! The bodies of the fuzz targets in `fuzz/`. They live here to reach private decoders.

mod calls;
mod data;
mod election;
mod membership;
mod ring;
mod router;
mod transport;

use std::net::{Ipv4Addr, SocketAddr};

pub use self::calls::calls;
pub use self::data::data;
pub use self::election::election;
pub use self::membership::membership;
pub use self::ring::ring;
pub use self::router::router;
pub use self::transport::transport;
use crate::Time;
use crate::Uuid;
use crate::transport::Io;

/// This target's body is in the link, whose private state it checks.
pub fn link(input: &[u8]) {
    crate::link::fuzz::run(&mut io(1), io(2).me(), steps(input));
}

/// The [`Io`] of node number `n`, the same on every run.
pub(crate) fn io(n: u8) -> Io {
    let addr = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), n.into());
    Io::new(Time::from_nanos(1), [n; 32], Uuid::from_u128(n.into()), addr)
}

/// Cuts the input into steps: an operation byte, a length byte and that many bytes.
pub(crate) fn steps(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[operation, len], rest) = input.split_first_chunk()?;
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(len.into()));
        Some((operation, bytes))
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_targets_hold_their_invariants_on_random_input() {
        let (mut rng, mut input) = (StdRng::seed_from_u64(1), [0; 2000]);
        for target in [link, calls, transport, membership, ring, router, election, data] {
            for _ in 0..200 {
                rng.fill_bytes(&mut input);
                target(&input);
            }
        }
    }
}
