//! Key files: one key a line, of which the first sends and the rest are only accepted.
//!
//! No message quotes a line, since any part of one may be a key.

use std::str::FromStr;

use zeroize::Zeroizing;

use super::{Algo, Codec, Keyring, Mode};
use crate::{Error, Result};

const EXAMPLE: &str = "aes256-gcm:HEX, aes128-cbc:\"TEXT\" or none";

/// Reads the text of a key file, as `swimring keygen` writes it.
///
/// ```
/// let keyring: swimring::Keyring = "aes128-gcm:000102030405060708090a0b0c0d0e0f\nnone".parse()?;
/// assert_eq!(keyring.codecs().len(), 2);
/// # Ok::<(), swimring::Error>(())
/// ```
impl FromStr for Keyring {
    type Err = Error;

    fn from_str(text: &str) -> Result<Keyring> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let lines = (1..).zip(lines.map(str::trim)).filter(|(_, line)| !is_comment(line));
        let mut codecs = lines.map(|(number, line)| {
            parse_line(line).map_err(|error| Error::invalid(format!("line {number}: {error}")))
        });
        let empty = || Error::invalid("it holds no key; `swimring keygen` makes one");
        let sending = codecs.next().ok_or_else(empty)??;
        codecs.try_fold(sending.into(), |keyring: Keyring, codec| keyring.accept(codec?))
    }
}

fn is_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn parse_line(line: &str) -> Result<Codec> {
    let is_separator = |c: char| c == ':' || c.is_whitespace();
    let (cipher, key) = line.split_once(is_separator).unwrap_or((line, ""));
    let key = key.trim_start_matches(is_separator);
    if is_comment(key) {
        let refusal = || Error::invalid(format!("expected a cipher and a key, such as {EXAMPLE}"));
        return cipher.eq_ignore_ascii_case("none").then_some(Codec::PLAIN).ok_or_else(refusal);
    }
    let (algo, mode) = Codec::parse_name(cipher)?;
    let (key, size) = (parse_key(key)?, algo.key_size());
    if key.len() != size {
        return Err(Error::invalid(format!(
            "{} takes a key of {size} bytes, as {} hex digits or as text in quotes, and this has {}",
            algo.name(),
            size * 2,
            key.len()
        )));
    }
    Codec::new(algo, mode, &key)
}

fn parse_key(text: &str) -> Result<Zeroizing<Vec<u8>>> {
    if let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        return match text[1..].split_once(quote) {
            Some((key, rest)) if is_comment(rest) => Ok(Zeroizing::new(key.into())),
            _ => Err(Error::invalid("a key in quotes must end at its second quote")),
        };
    }
    let digits = text.split('#').next().unwrap_or_default().trim();
    hex::decode(digits).map(Zeroizing::new).map_err(|_| {
        Error::invalid(
            "the key is not pairs of hex digits; put a key that is text in straight quotes",
        )
    })
}

impl Codec {
    /// Reads a name such as `aes256-gcm`. Without a mode it is CBC, as in Tarantool.
    pub fn parse_name(text: &str) -> Result<(Algo, Mode)> {
        // OpenSSL's spelling has one more hyphen.
        let text = text.to_ascii_lowercase().replacen("aes-", "aes", 1);
        let (algo, mode) = text.split_once('-').unwrap_or((&text, Mode::default().name()));
        Ok((algo.parse()?, mode.parse()?))
    }
}
