//! AES-GCM under a subkey per run of a node.
//!
//! GCM fails completely if a nonce repeats under one key, and random 96-bit nonces are safe for only
//! about 2^32 packets. So each run draws a 128-bit salt, derives its own key from it, and counts.

use std::marker::PhantomData;

use aes_gcm::aead::consts::{U12, U16};
use aes_gcm::{AeadInOut, Aes128Gcm, Aes256Gcm, AesGcm, KeyInit};
use zeroize::Zeroizing;

use super::cipher::{Algo, Cipher, Nonces, SALT_SIZE};
use crate::{Error, Result};

const HEADER_SIZE: usize = SALT_SIZE + 8;
const TAG_SIZE: usize = 16;

pub(super) fn new(algo: Algo, key: &[u8]) -> Result<Box<dyn Cipher>> {
    let master = Zeroizing::new(blake3::derive_key("swimring 1 gcm subkeys", key));
    Ok(match algo {
        Algo::Aes128 => Box::new(Gcm::<Aes128Gcm>(master, PhantomData)),
        Algo::Aes192 => Box::new(Gcm::<AesGcm<aes::Aes192, U12>>(master, PhantomData)),
        Algo::Aes256 => Box::new(Gcm::<Aes256Gcm>(master, PhantomData)),
        Algo::Des => {
            return Err(Error::invalid("mode gcm needs aes128, aes192 or aes256, not des"));
        }
    })
}

struct Gcm<A>(Zeroizing<[u8; 32]>, PhantomData<A>);

impl<A: KeyInit> Gcm<A> {
    /// Deriving costs one hash block and a key schedule, too little to be worth a cache of peers.
    fn cipher_and_nonce(&self, header: &[u8]) -> (A, [u8; 12]) {
        let (salt, counter) = header.split_at(SALT_SIZE);
        let subkey = Zeroizing::new(blake3::keyed_hash(&self.0, salt));
        let cipher = A::new_from_slice(&subkey.as_bytes()[..A::key_size()]);
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(counter);
        (cipher.expect("the slice has the key's size"), nonce)
    }
}

impl<A> Cipher for Gcm<A>
where
    A: KeyInit + AeadInOut<NonceSize = U12, TagSize = U16> + Send + Sync,
{
    fn overhead(&self) -> usize {
        HEADER_SIZE + TAG_SIZE
    }

    fn seal(&self, plaintext: &[u8], nonces: &mut Nonces, out: &mut Vec<u8>) {
        let start = out.len();
        nonces.counter += 1;
        out.extend(nonces.salt);
        out.extend(nonces.counter.to_be_bytes());
        out.extend_from_slice(plaintext);
        let (header, text) = out[start..].split_at_mut(HEADER_SIZE);
        let (cipher, nonce) = self.cipher_and_nonce(header);
        let tag = cipher.encrypt_inout_detached(&nonce.into(), &[], text.into());
        out.extend(tag.expect("a datagram is far below GCM's length limit"));
    }

    fn open<'a>(&self, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, rest) = datagram.split_at_mut_checked(HEADER_SIZE)?;
        let (text, tag) = rest.split_last_chunk_mut::<TAG_SIZE>()?;
        let (cipher, nonce) = self.cipher_and_nonce(header);
        cipher.decrypt_inout_detached(&nonce.into(), &[], text.into(), &(*tag).into()).ok()?;
        Some(text)
    }
}
