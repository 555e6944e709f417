//! The codecs of one node.

use super::Codec;
use crate::limits::MAX_ACCEPTED_CODECS;
use crate::{Error, Result};

/// The codec that sends, and further ones that only receive while a cluster changes keys.
///
/// ```
/// use swimring::{Algo, Codec, Keyring, Mode};
///
/// let new = Codec::new(Algo::Aes256, Mode::Gcm, &[7; 32])?;
/// let keyring = Keyring::from(new).accept(Codec::PLAIN)?;
/// # Ok::<(), swimring::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Keyring(Vec<Codec>);

impl Keyring {
    /// Also accepts packets under `codec`.
    pub fn accept(mut self, codec: Codec) -> Result<Keyring> {
        if self.0.len() > MAX_ACCEPTED_CODECS {
            return Err(Error::Full { what: "the accept list", limit: MAX_ACCEPTED_CODECS });
        }
        self.0.push(codec);
        Ok(self)
    }

    pub(crate) fn sending(&self) -> &Codec {
        &self.0[0]
    }

    /// The one that sends, and then the others: the order in which they are tried.
    pub fn codecs(&self) -> &[Codec] {
        &self.0
    }
}

impl From<Codec> for Keyring {
    fn from(sending: Codec) -> Keyring {
        Keyring(vec![sending])
    }
}

impl Default for Keyring {
    fn default() -> Keyring {
        Codec::PLAIN.into()
    }
}
