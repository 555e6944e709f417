//! Where keys come from, and making new ones.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use swimring::{Algo, Codec, Keyring, Mode};
use zeroize::Zeroizing;

use crate::text;

const VARIABLE: &str = "SWIMRING_KEY";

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
    Ok(text.parse::<Keyring>()?.codecs().to_vec())
}

#[derive(Args)]
pub struct KeygenOptions {
    /// A new file to write, which only its owner can read [default: standard output]
    file: Option<PathBuf>,
    /// The cipher. Stock Tarantool members cannot read gcm: use aes256-cbc with them
    #[arg(long, default_value = "aes256-gcm", value_parser = Codec::parse_name)]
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
