//! Tarantool's ciphers: a random IV in the clear, then the ciphertext. Nothing is authenticated.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::common::InnerInit;
use aes::cipher::typenum::Unsigned;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit,
    KeyInit, StreamCipherCore,
};

use super::cipher::{Algo, Cipher, Mode, Nonces};

pub(super) fn new(algo: Algo, mode: Mode, key: &[u8]) -> Box<dyn Cipher> {
    fn boxed<C: Block + 'static>(mode: Mode, key: &[u8]) -> Box<dyn Cipher> {
        Box::new(Stock { mode, block: C::new_from_slice(key).expect("the key size was checked") })
    }
    match algo {
        Algo::Aes128 => boxed::<aes::Aes128>(mode, key),
        Algo::Aes192 => boxed::<aes::Aes192>(mode, key),
        Algo::Aes256 => boxed::<aes::Aes256>(mode, key),
        Algo::Des => boxed::<des::Des>(mode, key),
    }
}

trait Block: BlockCipherEncrypt + BlockCipherDecrypt + KeyInit + Send + Sync {}
impl<C: BlockCipherEncrypt + BlockCipherDecrypt + KeyInit + Send + Sync> Block for C {}

/// The key is expanded once; each packet borrows it.
struct Stock<C> {
    mode: Mode,
    block: C,
}

impl<C: Block> Stock<C> {
    fn iv_size(&self) -> usize {
        if self.mode == Mode::Ecb { 0 } else { C::BlockSize::USIZE }
    }

    fn is_padded(&self) -> bool {
        matches!(self.mode, Mode::Ecb | Mode::Cbc)
    }

    fn apply_ofb(&self, iv: &[u8], text: &mut [u8]) {
        with_iv::<ofb::OfbCore<_>>(&self.block, iv).apply_keystream_partial(text.into());
    }
}

fn with_iv<M: InnerIvInit>(block: M::Inner, iv: &[u8]) -> M {
    M::inner_iv_slice_init(block, iv).expect("the IV is one block")
}

impl<C: Block> Cipher for Stock<C> {
    fn overhead(&self) -> usize {
        self.iv_size() + if self.is_padded() { C::BlockSize::USIZE } else { 0 }
    }

    fn seal(&self, plaintext: &[u8], nonces: &mut Nonces, out: &mut Vec<u8>) {
        let (start, len, block) = (out.len(), plaintext.len(), &self.block);
        let padded = (len + 1).next_multiple_of(C::BlockSize::USIZE);
        out.resize(start + self.iv_size() + if self.is_padded() { padded } else { len }, 0);
        let (iv, text) = out[start..].split_at_mut(self.iv_size());
        nonces.fill_iv(iv);
        text[..len].copy_from_slice(plaintext);
        let room = "there is room for the padding";
        match self.mode {
            Mode::Ecb => {
                ecb::Encryptor::inner_init(block).encrypt_padded::<Pkcs7>(text, len).expect(room);
            }
            Mode::Cbc => {
                with_iv::<cbc::Encryptor<_>>(block, iv)
                    .encrypt_padded::<Pkcs7>(text, len)
                    .expect(room);
            }
            Mode::Cfb => with_iv::<cfb_mode::Encryptor<_>>(block, iv).encrypt(text),
            _ => self.apply_ofb(iv, text),
        }
    }

    fn open<'a>(&self, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (iv, text) = datagram.split_at_mut_checked(self.iv_size())?;
        let block = &self.block;
        match self.mode {
            Mode::Ecb => {
                return ecb::Decryptor::inner_init(block).decrypt_padded::<Pkcs7>(text).ok();
            }
            Mode::Cbc => {
                return with_iv::<cbc::Decryptor<_>>(block, iv).decrypt_padded::<Pkcs7>(text).ok();
            }
            Mode::Cfb => with_iv::<cfb_mode::Decryptor<_>>(block, iv).decrypt(text),
            _ => self.apply_ofb(iv, text),
        }
        Some(text)
    }
}
