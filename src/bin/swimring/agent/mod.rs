//! `agent`: a member that runs until it is told to leave.

mod handler;
mod handover;
mod log;
mod metrics;
mod options;
mod reload;
mod roles;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::SIGHUP;
use swimring::{Driver, Event, Inbox, LogLevel, Node, Notice};

pub use options::Options;

use crate::config_file::ConfigFile;
use crate::event::EventNamer;
use crate::names::Names;
use crate::signals;
use handler::Handler;
use log::log;

/// How long an agent may be alone before its log says why.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(options: &Options, file: Option<&ConfigFile>) -> Result<()> {
    let (sender, signals) = mpsc::channel();
    signals::on_ending_or_reload(move |signal| {
        // A failed start may be blocked in writing its error to a full pipe.
        if sender.send(signal).is_err() {
            signals::die_of(signal);
        }
    })?;
    let outcome = serve(options, file, &signals);
    log::flush();
    outcome
}

/// Returns after the first signal that is not SIGHUP.
fn serve(options: &Options, file: Option<&ConfigFile>, signals: &Receiver<c_int>) -> Result<()> {
    // Whatever can fail comes before the first packet, so that a bad start disturbs nobody.
    let codecs = reload::read_keys(&options.cluster.keys)?;
    let config = options.config(&codecs)?.seeds(options.cluster.join.clone());
    let node = Arc::new(Node::with_driver(&config, &Inbox::new()?, Driver::Deferred)?);
    node.omit_event_logs();
    node.set_payload(&options.payload()?)?;
    let metrics = options.metrics.map(|addr| metrics::serve(addr, node.clone())).transpose()?;
    node.accept_calls(options.takes_handovers())?;
    let roles = options.roles.take(&node, &options.cluster.base.election)?;

    let me = node.me();
    log("start", format_args!("{} at {}, cipher {}", me.uuid, me.addr, codecs[0]));
    if let Some(addr) = metrics {
        log("start", format_args!("metrics at http://{addr}/metrics"));
    }
    let names = Names { node: node.clone(), listed: options.roles.voters.clone() };
    let start = |command| Handler::start(command, options.handler_timeout, names.clone());
    let handler = options.handler.clone().map(start);
    report_events(names.clone(), handler.clone());
    if !options.cluster.join.is_empty() {
        report_join_failure(node.clone());
    }
    while signals.recv() == Ok(SIGHUP) {
        if let Some(file) = file {
            reload::report_changes(file, &names, roles.election.as_ref());
        }
        reload::apply_keys(&node, &options.cluster.keys);
    }
    // The lease is renewed meanwhile, so no successor starts and locks are still served.
    if let Some(handler) = handler {
        handler.stop();
    }
    node.quit();
    log("stop", "left the cluster");
    Ok(())
}

fn report_events(names: Names, handler: Option<Arc<Handler>>) {
    let node = names.node.clone();
    let mut namer = EventNamer::new(names.clone());
    let mut report = move |event: Event| match &event {
        Event::Log { level: LogLevel::Warn, text } => log("warning", names.fill_in(text)),
        Event::Log { level: LogLevel::Info, text } => log("info", names.fill_in(text)),
        Event::Call(call) => {
            let term = handler.as_ref().and_then(|handler| handler.unfinished_term());
            handover::answer(&names.node, call, term);
        }
        Event::Notice(Notice::Joined) => log("info", "joined the cluster"),
        _ => {
            if let Some(event) = namer.name(&event) {
                log(event.name, event.detail.trim_end());
                if let Some(handler) = &handler {
                    handler.submit(event);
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

fn report_join_failure(node: Arc<Node>) {
    std::thread::spawn(move || {
        if let Err(error @ swimring::Error::NotJoined(_)) = node.wait_joined(JOIN_TIMEOUT) {
            log("warning", format_args!("{error}; still trying"));
        }
    });
}
