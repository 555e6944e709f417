//! Where keys come from, and making new ones.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use swimring::{Algo, Codec, Config, Keyring, Mode, Node};
use zeroize::Zeroizing;

use crate::text;

const VARIABLE: &str = "SWIMRING_KEY";
/// How often a running command reads its key file.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A file that is being written is wrong for a moment, so only this many reads in a row are reported.
const FAILURES_TO_REPORT: u64 = 10;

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

    /// Keeps a command's keys the same as the file's. Commands take SIGHUP for a hangup, and nobody
    /// who rotates a key knows which of them are running.
    pub fn follow(&self, node: Arc<Node>) {
        // A pipe can be read only once.
        let Some(path) = self.key_file.clone().filter(|path| path.is_file()) else { return };
        std::thread::spawn(move || {
            let (mut applied, mut failures) = (None, 0);
            loop {
                std::thread::sleep(POLL_INTERVAL);
                let Err(error) = apply_if_changed(&path, &node, &mut applied) else {
                    failures = 0;
                    continue;
                };
                failures += 1;
                if failures == FAILURES_TO_REPORT {
                    let path = path.display();
                    text::complain(format_args!("kept the old keys: key file {path}: {error:#}"));
                }
            }
        });
    }
}

fn apply_if_changed(
    path: &Path,
    node: &Node,
    applied: &mut Option<Zeroizing<String>>,
) -> Result<()> {
    let text = Zeroizing::new(text::read_file(path)?);
    if applied.as_ref() != Some(&text) {
        let keyring: Keyring = text.parse()?;
        // This fails only once the command has left the cluster.
        _ = node.configure(&Config::new().codec(keyring));
        *applied = Some(text);
    }
    Ok(())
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
