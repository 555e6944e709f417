//! The algorithms and modes, and what every cipher has in common.

use std::str::FromStr;

use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

use crate::{Error, Result};

pub(super) const SALT_SIZE: usize = 16;

/// A block cipher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algo {
    /// AES with a 16-byte key.
    Aes128,
    /// AES with a 24-byte key.
    Aes192,
    /// AES with a 32-byte key.
    Aes256,
    /// Single DES with an 8-byte key. It is broken, and here because Tarantool has it.
    Des,
}

/// How a cipher is applied to a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Electronic codebook: equal blocks stay equal.
    Ecb,
    /// Cipher block chaining, Tarantool's default.
    #[default]
    Cbc,
    /// Cipher feedback.
    Cfb,
    /// Output feedback.
    Ofb,
    /// Authenticated encryption. Stock members cannot read it.
    Gcm,
}

impl Algo {
    /// Every algorithm.
    pub const ALL: [Algo; 4] = [Algo::Aes128, Algo::Aes192, Algo::Aes256, Algo::Des];

    /// The size of its key, in bytes.
    pub fn key_size(self) -> usize {
        [16, 24, 32, 8][self as usize]
    }

    /// Tarantool's name for it.
    pub fn name(self) -> &'static str {
        ["aes128", "aes192", "aes256", "des"][self as usize]
    }
}

impl Mode {
    /// Every mode.
    pub const ALL: [Mode; 5] = [Mode::Ecb, Mode::Cbc, Mode::Cfb, Mode::Ofb, Mode::Gcm];

    /// Tarantool's name for it.
    pub fn name(self) -> &'static str {
        ["ecb", "cbc", "cfb", "ofb", "gcm"][self as usize]
    }
}

fn by_name<T: Copy>(what: &str, all: &[T], name: fn(T) -> &'static str, text: &str) -> Result<T> {
    all.iter().copied().find(|&one| name(one).eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        Error::invalid(format!("unknown {what}: expected one of {}", names.join(", ")))
    })
}

impl FromStr for Algo {
    type Err = Error;

    fn from_str(text: &str) -> Result<Algo> {
        by_name("crypto algorithm", &Algo::ALL, Algo::name, text)
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Mode> {
        by_name("crypto algorithm mode", &Mode::ALL, Mode::name, text)
    }
}

pub(super) trait Cipher: Send + Sync {
    /// The most that a datagram is longer than its plaintext.
    fn overhead(&self) -> usize;
    /// Appends the datagram to `out`.
    fn seal(&self, plaintext: &[u8], nonces: &mut Nonces, out: &mut Vec<u8>);
    /// Decrypts in place and returns the plaintext.
    fn open<'a>(&self, datagram: &'a mut [u8]) -> Option<&'a [u8]>;
}

/// The values that must differ from packet to packet. A forked child needs its own.
pub(crate) struct Nonces {
    ivs: StdRng,
    pub(super) salt: [u8; SALT_SIZE],
    pub(super) counter: u64,
}

impl Nonces {
    pub fn new(rng: &mut StdRng) -> Nonces {
        Nonces { ivs: StdRng::from_rng(rng), salt: rng.random(), counter: 0 }
    }

    pub(super) fn fill_iv(&mut self, iv: &mut [u8]) {
        self.ivs.fill_bytes(iv);
    }
}
