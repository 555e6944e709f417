//! `--subscribe`: hands each message of a channel to the handler.
//!
//! A thread for each channel reads on only when the handler is ready for more. So a slow handler
//! loses nothing that the voters still keep, and costs no memory.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use swimring::{Channel, Delivery, Error, Subscription};

use super::handler::Handler;
use super::log::log;
use crate::channel::{describe, explain_gap};
use crate::event::NamedEvent;

/// How long one try to subscribe waits for a leader, and the pause after any other failure.
const ATTEMPT: Duration = Duration::from_secs(5);

pub fn start(channel: Channel, handler: Option<Arc<Handler>>) {
    std::thread::spawn(move || {
        let (name, mut is_first) = (channel.name(), true);
        loop {
            // After a deletion the channel starts again at 1.
            let opened = if is_first {
                channel.subscribe(ATTEMPT)
            } else {
                channel.subscribe_from(1, false)
            };
            let error = match opened {
                Ok(subscription) => read(name, &subscription, handler.as_deref()),
                Err(error) => error,
            };
            is_first = !matches!(error, Error::ChannelDeleted(_));
            match error {
                Error::Closed(_) | Error::ElectionClosed => return,
                // The log already says why there is no leader.
                Error::Timeout(_) => {}
                Error::ChannelDeleted(_) => {
                    log("info", format_args!("the channel {name:?} was deleted"))
                }
                error => {
                    log("warning", format_args!("the channel {name:?}: {error}"));
                    std::thread::sleep(ATTEMPT);
                }
            }
        }
    });
}

/// Returns the error that ends the subscription.
fn read(name: &str, subscription: &Subscription, handler: Option<&Handler>) -> Error {
    log("info", format_args!("subscribed to {name:?}"));
    let report = |event: NamedEvent| {
        log(event.name, &event.detail);
        if let Some(handler) = handler {
            handler.wait_for_turn();
            handler.submit(event);
        }
    };
    loop {
        match subscription.recv(Duration::MAX) {
            Ok(Some(Delivery::Messages(messages))) => {
                for message in messages.iter() {
                    // The text may be a secret, or very long.
                    let detail = format!("{name:?}, position {}", message.position);
                    report(NamedEvent::of_channel("message", detail, describe(name, &message)));
                }
            }
            Ok(Some(Delivery::Gap { first_lost, next })) => {
                let facts = json!({ "channel": name, "first_lost": first_lost, "position": next });
                report(NamedEvent::of_channel("gap", explain_gap(name, first_lost, next), facts));
            }
            // Checkpoints were not asked for.
            Ok(_) => {}
            Err(error) => return error,
        }
    }
}
