//! Codecs: Tarantool's ciphers, our authenticated mode, and the keys derived for them.
//! `docs/security.md` says what each protects against.

mod cipher;
mod gcm;
mod key_file;
mod keyring;
mod stock;

use std::fmt;
use std::sync::Arc;

use zeroize::Zeroizing;

use cipher::Cipher;
pub(crate) use cipher::Nonces;
pub use cipher::{Algo, Mode};
pub use keyring::Keyring;

use crate::{Error, Result};

/// Enough to tell a cluster's few keys apart, and short enough to compare by eye.
const FINGERPRINT_SIZE: usize = 4;

/// One way to encrypt packets, or plain text. Key material is wiped when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Codec(Option<Arc<Keyed>>);

struct Keyed {
    algo: Algo,
    mode: Mode,
    cipher: Box<dyn Cipher>,
    mac_key: Zeroizing<[u8; 32]>,
    fingerprint: [u8; FINGERPRINT_SIZE],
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
        let hash = blake3::derive_key("swimring 1 key fingerprint", key);
        let fingerprint = std::array::from_fn(|at| hash[at]);
        Ok(Codec(Some(Arc::new(Keyed { algo, mode, cipher, mac_key, fingerprint }))))
    }

    /// Names the cipher and the key without giving the key away, such as `aes256-gcm/5e1c09ab`, or
    /// `none`. A member gives its own to whoever calls its [`KEYS_SERVICE`](crate::KEYS_SERVICE).
    pub fn fingerprint(&self) -> String {
        match &self.0 {
            Some(keyed) => format!("{self}/{}", hex::encode(keyed.fingerprint)),
            None => self.to_string(),
        }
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
        hash.as_bytes().first_chunk().copied().map(u128::from_be_bytes)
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
