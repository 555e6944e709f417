//! `agent`: a member that runs until it is told to leave.

mod handler;
mod metrics;
mod options;
mod roles;

use std::fmt::Display;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::SIGHUP;
use swimring::{Codec, Config, Event, LogLevel, Node, Notice};

pub use options::Options;

use crate::happening::Narrator;
use crate::names::Names;
use crate::{keys, signals, text};
use handler::Handler;

/// How long an agent may be alone before its log says why.
const JOIN_PATIENCE: Duration = Duration::from_secs(5);

pub fn run(options: &Options) -> Result<()> {
    let (sender, signals) = mpsc::channel();
    signals::on_ending_or_reload(move |signal| _ = sender.send(signal))?;
    // Whatever can fail comes before the first packet, so that a bad start disturbs nobody.
    let codecs = read_keys(&options.cluster.keys)?;
    let node = Arc::new(Node::new(&options.config(&codecs)?)?);
    node.set_payload(&options.payload()?)?;
    let metrics = options.metrics.map(|addr| metrics::serve(addr, node.clone())).transpose()?;
    let _roles = options.roles.take(&node, &options.cluster.base.election)?;
    node.configure(&Config::new().seeds(options.cluster.join.clone()))?;

    let me = node.me();
    log("start", format_args!("{} at {}, cipher {}", me.uuid, me.addr, codecs[0]));
    if let Some(addr) = metrics {
        log("start", format_args!("metrics at http://{addr}/metrics"));
    }
    let handler = options.handler.clone().map(|line| Handler::start(line, options.handler_timeout));
    report_events(Names { node: node.clone(), listed: options.roles.voters.clone() }, handler);
    if !options.cluster.join.is_empty() {
        report_solitude(node.clone());
    }
    obey(&signals, &node, &options.cluster.keys);
    node.quit();
    log("stop", "left the cluster");
    Ok(())
}

/// A log that cannot be written is no reason to leave the cluster.
fn log(word: &str, line: impl Display) {
    _ = text::say(format_args!(
        "{} {word:<7} {}",
        text::timestamp(),
        text::printable(&line.to_string())
    ));
}

fn read_keys(source: &keys::Source) -> Result<Vec<Codec>> {
    let codecs = source.codecs()?;
    if let Some(path) = &source.key_file
        && path.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
    {
        log("warning", format_args!("every user can read {}; chmod 600 it", path.display()));
    }
    Ok(codecs)
}

/// Returns at the first signal that is not SIGHUP.
fn obey(signals: &Receiver<i32>, node: &Node, source: &keys::Source) {
    while signals.recv() == Ok(SIGHUP) {
        let reloaded = read_keys(source).and_then(|codecs| {
            node.configure(&Config::new().codec(keys::keyring(&codecs)?))?;
            Ok(codecs)
        });
        match reloaded {
            Ok(codecs) => {
                let accepted = text::count(codecs.len() - 1, "other key");
                log("reload", format_args!("sending {}, and accepting {accepted}", codecs[0]));
            }
            Err(error) => log("warning", format_args!("kept the old keys: {error:#}")),
        }
    }
}

fn report_events(names: Names, handler: Option<Handler>) {
    let node = names.node.clone();
    let (me, mut narrator) = (node.me().uuid, Narrator::new(names.clone()));
    let mut report = move |event: Event| match &event {
        Event::Member { member, .. } if member.uuid == me => {}
        // The narrator says the same, with names.
        Event::Log { text, .. } if text.starts_with("member ") || text.contains(" leads in ") => {}
        Event::Log { level: LogLevel::Warn, text } => log("warning", names.fill_in(text)),
        Event::Log { level: LogLevel::Info, text } => log("info", names.fill_in(text)),
        Event::Call(call) => _ = names.node.decline(call.id),
        Event::Notice(Notice::Joined) => log("info", "joined the cluster"),
        _ => {
            if let Some(happening) = narrator.tell(&event) {
                _ = text::say(format_args!("{} {happening}", text::timestamp()));
                if let Some(handler) = &handler {
                    handler.submit(happening);
                }
            }
        }
    };
    std::thread::spawn(move || {
        loop {
            node.inbox().poll(Duration::MAX).into_iter().for_each(|(_, event)| report(event));
        }
    });
}

fn report_solitude(node: Arc<Node>) {
    std::thread::spawn(move || {
        if let Err(error @ swimring::Error::NotJoined(_)) = node.wait_joined(JOIN_PATIENCE) {
            log("warning", format_args!("{error}; still trying"));
        }
    });
}
