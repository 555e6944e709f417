//! `decode`: a captured datagram as JSON.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use swimring::Codec;
use swimring::wire::{Dissection, Record};

use crate::{keys, payload, text};

#[derive(Args)]
pub struct Options {
    /// The data of one UDP datagram, as bytes or in hex [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    keys: keys::Source,
}

pub fn run(options: &Options) -> Result<()> {
    let input = match options.file.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => File::open(path)
            .map_err(Into::into)
            .and_then(text::read_bytes)
            .with_context(|| format!("read {}", path.display()))?,
        None => text::read_bytes(std::io::stdin()).context("read standard input")?,
    };
    let datagram = from_hex(&input)?.unwrap_or(input);
    ensure!(!datagram.is_empty(), "the input is empty");
    let (codecs, mut scratch) = (options.keys.codecs()?, Vec::new());
    for codec in codecs.iter().chain([&Codec::PLAIN]) {
        if let Some(Ok(packet)) = codec.open(&datagram, &mut scratch).map(Dissection::read) {
            return Ok(text::say(text::json(&describe(&packet, codec, datagram.len())))?);
        }
    }
    let cause =
        Dissection::read(&datagram).err().map(|cause| cause.to_string()).unwrap_or_default();
    let advice = match codecs.iter().any(|codec| codec.mode().is_some()) {
        true => "none of the keys opens it",
        false => "if it is encrypted, give the key with --key-file or SWIMRING_KEY",
    };
    bail!("not a swim packet ({cause}); {advice}. Leave out the IP and UDP headers")
}

/// `None` if the input is not text. A packet always holds bytes that text does not.
fn from_hex(input: &[u8]) -> Result<Option<Vec<u8>>> {
    let Ok(text) = str::from_utf8(input) else { return Ok(None) };
    let words = text.split(|c: char| c.is_whitespace() || ":,\u{feff}".contains(c));
    let digits: String = words.map(|word| word.trim_start_matches("0x")).collect();
    hex::decode(digits).map(Some).context("the input is text, but not hex as `xxd -p` prints it")
}

fn describe(packet: &Dissection, codec: &Codec, size: usize) -> Value {
    let Dissection { meta, body, extension, .. } = packet;
    let mut object = json!({
        "size": size,
        "cipher": codec.to_string(),
        "kind": if extension.is_some() { "native" } else { "stock" },
        "address": meta.source,
        "uuid": body.source,
        "records": body.records.iter().map(describe_record).collect::<Value>(),
    });
    if let Some(route) = meta.route {
        object["route"] = json!({ "origin": route.origin, "target": route.target });
    }
    if let Some(probe) = body.probe {
        object[if probe.is_ack { "ack" } else { "ping" }] = json!(probe.incarnation);
    }
    if let Some(incarnation) = body.quit {
        object["quit"] = json!(incarnation);
    }
    if let Some(extension) = extension {
        let option = |(kind, value)| json!({ "kind": kind, "value": hex::encode(value) });
        object["trailer"] = json!({
            "revision": extension.revision,
            "boot": format!("{:016x}", extension.boot),
            "cluster_hash": extension.cluster.map(|hash| format!("{hash:016x}")),
            "layer": extension.layer,
            "message": hex::encode(extension.message),
            "options": extension.options.map(option).collect::<Value>(),
        });
    }
    object
}

fn describe_record(record: &Record) -> Value {
    let mut object = json!({
        "section": if record.is_anti_entropy { "anti-entropy" } else { "dissemination" },
        "uuid": record.uuid,
        "address": record.addr,
        "status": record.status.name(),
        "incarnation": record.incarnation,
    });
    if let Some(bytes) = record.payload {
        object["payload"] = payload::decode(bytes);
    }
    object
}
