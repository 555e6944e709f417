//! Key files: one key a line, of which the first sends and the rest are only accepted.
//!
//! No message quotes a line, since any part of one may be a key.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use swimring::{Algo, Codec, Keyring, Mode};
use zeroize::Zeroizing;

use crate::text;

const VARIABLE: &str = "SWIMRING_KEY";
const EXAMPLE: &str = "aes256-gcm:HEX, aes128-cbc:\"TEXT\" or none";

#[derive(Args)]
pub struct Source {
    /// File of keys, as `keygen` writes them; without it, SWIMRING_KEY may hold the same text
    #[arg(short, long, env = "SWIMRING_KEY_FILE", value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

impl Source {
    /// At least one codec: plain text if no key is given.
    pub fn codecs(&self) -> Result<Vec<Codec>> {
        match (&self.key_file, std::env::var_os(VARIABLE)) {
            (Some(path), _) => text::read_file(path)
                .and_then(|text| parse(&Zeroizing::new(text)))
                .with_context(|| format!("key file {}", path.display())),
            (None, Some(text)) => parse(&text.to_string_lossy()).context(VARIABLE),
            (None, None) => Ok(vec![Codec::PLAIN]),
        }
    }
}

pub fn keyring(codecs: &[Codec]) -> Result<Keyring> {
    Ok(codecs[1..].iter().cloned().try_fold(codecs[0].clone().into(), Keyring::accept)?)
}

fn parse(text: &str) -> Result<Vec<Codec>> {
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
    let codecs = lines
        .filter(|(_, line)| !is_comment(line))
        .map(|(number, line)| parse_line(line).with_context(|| format!("line {number}")))
        .collect::<Result<Vec<_>>>()?;
    ensure!(!codecs.is_empty(), "it holds no key; `swimring keygen` makes one");
    keyring(&codecs)?;
    Ok(codecs)
}

fn is_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn parse_line(line: &str) -> Result<Codec> {
    let is_separator = |c: char| c == ':' || c.is_whitespace();
    let (cipher, key) = line.split_once(is_separator).unwrap_or((line, ""));
    let key = key.trim_start_matches(is_separator);
    if cipher.eq_ignore_ascii_case("none") && is_comment(key) {
        return Ok(Codec::PLAIN);
    }
    ensure!(!is_comment(key), "expected a cipher and a key, such as {EXAMPLE}");
    let (algo, mode) = parse_cipher(cipher)?;
    let (key, size) = (parse_key(key)?, algo.key_size());
    ensure!(
        key.len() == size,
        "{} takes a key of {size} bytes, as {} hex digits or as text in quotes, and this has {}",
        algo.name(),
        size * 2,
        key.len()
    );
    Ok(Codec::new(algo, mode, &key)?)
}

fn parse_key(text: &str) -> Result<Zeroizing<Vec<u8>>> {
    if let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        return match text[1..].split_once(quote) {
            Some((key, rest)) if is_comment(rest) => Ok(Zeroizing::new(key.into())),
            _ => bail!("a key in quotes must end at its second quote"),
        };
    }
    let digits = text.split('#').next().unwrap_or_default().trim();
    let key = hex::decode(digits).ok().map(Zeroizing::new);
    key.context("the key is not pairs of hex digits; put a key that is text in straight quotes")
}

/// Without a mode it is CBC, as in Tarantool.
fn parse_cipher(text: &str) -> Result<(Algo, Mode)> {
    // OpenSSL's spelling has one more hyphen.
    let text = text.to_ascii_lowercase().replacen("aes-", "aes", 1);
    let (algo, mode) = text.split_once('-').unwrap_or((&text, Mode::default().name()));
    Ok((algo.parse()?, mode.parse()?))
}

#[derive(Args)]
pub struct KeygenOptions {
    /// A new file to write, which only its owner can read [default: standard output]
    file: Option<PathBuf>,
    /// The cipher. Stock Tarantool members cannot read gcm: use aes256-cbc with them
    #[arg(long, default_value = "aes256-gcm", value_parser = parse_cipher)]
    cipher: (Algo, Mode),
}

pub fn generate(options: &KeygenOptions) -> Result<()> {
    let (algo, mode) = options.cipher;
    let mut key = vec![0; algo.key_size()];
    getrandom::fill(&mut key)?;
    let line = format!("{}:{}", Codec::new(algo, mode, &key)?, hex::encode(key));
    let Some(path) = &options.file else { return Ok(text::say(line)?) };
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| writeln!(file, "{line}").and_then(|()| file.sync_all()));
    written.with_context(|| format!("create {}", path.display()))
}
