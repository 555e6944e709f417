//! Codecs: Tarantool's ciphers, our authenticated mode, and the keys derived for them.
//! `docs/security.md` says what each protects against.

mod gcm;
mod key_file;
mod keyring;
mod stock;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use zeroize::Zeroizing;

pub(crate) use gcm::Nonces;
pub use keyring::Keyring;

use crate::wire::trailer::MAC_SIZE;
use crate::{Error, Result};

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

/// One way to encrypt packets, or plain text. Key material is wiped when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Codec(Option<Arc<Keyed>>);

struct Keyed {
    algo: Algo,
    mode: Mode,
    cipher: Box<dyn Cipher>,
    mac_key: Zeroizing<[u8; 32]>,
}

trait Cipher: Send + Sync {
    /// The most that a datagram is longer than its plaintext.
    fn overhead(&self) -> usize;
    /// Appends the datagram to `out`.
    fn seal(&self, plaintext: &[u8], nonces: &mut Nonces, out: &mut Vec<u8>);
    /// Decrypts in place and returns the plaintext.
    fn open<'a>(&self, datagram: &'a mut [u8]) -> Option<&'a [u8]>;
}

impl Codec {
    /// No encryption.
    pub const PLAIN: Codec = Codec(None);

    /// A codec with a key of exactly [`Algo::key_size`] bytes.
    pub fn new(algo: Algo, mode: Mode, key: &[u8]) -> Result<Codec> {
        if key.len() != algo.key_size() {
            return Err(Error::KeySize { expected: algo.key_size(), got: key.len() });
        }
        let cipher = match mode {
            Mode::Gcm => gcm::new(algo, key)?,
            _ => stock::new(algo, mode, key),
        };
        let mac_key = Zeroizing::new(blake3::derive_key("swimring 1 trailer mac", key));
        Ok(Codec(Some(Arc::new(Keyed { algo, mode, cipher, mac_key }))))
    }

    /// The mode; `None` for plain text.
    pub fn mode(&self) -> Option<Mode> {
        self.0.as_ref().map(|keyed| keyed.mode)
    }

    /// Returns the plaintext of a datagram, using `scratch` where it must be decrypted.
    /// Only GCM detects a wrong key for certain; the other modes may return garbage.
    pub fn open<'a>(&self, datagram: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let Some(keyed) = &self.0 else { return Some(datagram) };
        scratch.clear();
        scratch.extend_from_slice(datagram);
        keyed.cipher.open(scratch)
    }

    pub(crate) fn seal(&self, plaintext: &[u8], nonces: &mut Nonces, out: &mut Vec<u8>) {
        match &self.0 {
            Some(keyed) => keyed.cipher.seal(plaintext, nonces, out),
            None => out.extend_from_slice(plaintext),
        }
    }

    pub(crate) fn overhead(&self) -> usize {
        self.0.as_ref().map_or(0, |keyed| keyed.cipher.overhead())
    }

    /// The MAC of `parts` joined; `None` without a key.
    pub(crate) fn mac(&self, parts: [&[u8]; 2]) -> Option<u128> {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_keyed(&self.0.as_ref()?.mac_key));
        let hash = hasher.update(parts[0]).update(parts[1]).finalize();
        hash.as_bytes().first_chunk::<MAC_SIZE>().copied().map(u128::from_be_bytes)
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(keyed) => write!(f, "{}-{}", keyed.algo.name(), keyed.mode.name()),
            None => f.write_str("none"),
        }
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Codec({self})")
    }
}
