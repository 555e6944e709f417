//! `agent`: a member that runs until it is told to leave.

mod handler;
mod handover;
mod health;
mod http;
mod log;
mod options;
mod reload;
mod roles;
mod subscriptions;
mod systemd;
pub mod tags;

use std::ffi::c_int;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};
use signal_hook::consts::SIGHUP;
use swimring::{Driver, Event, Inbox, LogLevel, Node, Notice};

pub use options::Options;

use crate::config_file::ConfigFile;
use crate::event::EventNamer;
use crate::names::Names;
use crate::signals;
use handler::Handler;
use health::Health;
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
    let listen = |addr| TcpListener::bind(addr).with_context(|| format!("serve metrics on {addr}"));
    let (bound, listener) = (options.bind_addr()?, options.metrics.map(listen).transpose()?);
    let config = options.config(bound, &codecs)?.seeds(options.cluster.join.clone());
    let node = Arc::new(Node::with_driver(&config, &Inbox::new()?, Driver::Deferred)?);
    node.omit_event_logs();
    node.set_payload(&options.payload()?)?;
    node.accept_calls(options.takes_handovers())?;
    let tag_service = node.service(tags::SERVICE)?;
    tag_service.accept_calls(true)?;
    let name_service = node.service(crate::names::SERVICE)?;
    name_service.accept_calls(true)?;
    let roles = options.roles.take(&node, &options.cluster.base.election)?;

    let me = node.me();
    let addr = if options.finds_address(bound) { bound } else { me.addr };
    log("start", format_args!("{} at {addr}, cipher {}", me.uuid, codecs[0]));
    let names = Names::new(node.clone(), options.roles.voters.clone());
    let has_seeds = !options.cluster.join.is_empty();
    let health = Health::new(names.clone(), roles.election.clone(), has_seeds);
    if let Some(listener) = listener {
        let addr = http::serve(&listener, node.clone(), health.clone())?;
        log("start", format_args!("metrics at http://{addr}/metrics"));
    }
    let start = |command| Handler::start(command, options.handler_timeout, names.clone());
    let handler = options.handler.clone().map(start);
    report_events(names.clone(), handler.clone(), health.clone());
    roles.channels.iter().for_each(|it| subscriptions::start(it.clone(), handler.clone()));
    if has_seeds {
        report_join_failure(node.clone());
    }
    systemd::started(health.clone());
    while signals.recv() == Ok(SIGHUP) {
        systemd::while_reloading(|| {
            if let Some(file) = file {
                reload::report_changes(file, &names, roles.election.as_deref());
            }
            reload::apply_keys(&node, &options.cluster.keys);
        });
    }
    health.begin_stop();
    systemd::stopping(handler.as_deref().map_or(Duration::ZERO, Handler::stop_time));
    // The lease is renewed meanwhile, so no successor starts and locks are still served.
    if let Some(handler) = handler {
        handler.stop();
    }
    node.quit();
    log("stop", "left the cluster");
    Ok(())
}

fn report_events(names: Names, handler: Option<Arc<Handler>>, health: Arc<Health>) {
    let node = names.node.clone();
    let mut namer = EventNamer::new(names.clone());
    let mut report = move |event: Event| match &event {
        Event::Log { level: LogLevel::Warn, text } => log("warning", names.fill_in(text)),
        Event::Log { level: LogLevel::Info, text } => log("info", names.fill_in(text)),
        Event::Call(call) if call.service_name == tags::SERVICE => tags::answer(&names.node, call),
        Event::Call(call) if call.service_name == crate::names::SERVICE => names.answer(call),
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
            let events = node.inbox().poll(health::CHECK_INTERVAL);
            events.into_iter().for_each(|(_, event)| report(event));
            health.record_progress();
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
