//! Reading a channel.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use super::args::{self, required};
use super::channel::{inner, swimring_channel};
use super::exported::{Exported, terminate};
use super::request::start;
use super::request::swimring_request_kind::SWIMRING_REQUEST_SUBSCRIBE;
use super::status::{free, guard, or, swimring_status};
use crate::{Delivery, Message, Subscription};

/// A place in a channel. It holds one delivery and reads on only when that is taken, so a host that
/// stays away costs no memory. Any thread may use it, and it may outlive its election.
pub struct swimring_subscription(Subscription);

/// A message of a channel.
#[repr(C)]
pub struct swimring_message {
    /// From 1, with no gaps.
    pub position: u64,
    /// The member or client that published it.
    pub sender: [u8; 16],
    /// Its bytes, with no terminator.
    pub data: *const u8,
    /// Their size.
    pub data_size: usize,
}

/// What a delivery holds.
#[repr(C)]
#[derive(Default)]
pub enum swimring_delivery_kind {
    /// One or more `messages`, of which the first is at `position`.
    #[default]
    SWIMRING_DELIVERY_MESSAGES = 0,
    /// The `state` that the messages up to `position` built, in place of them.
    SWIMRING_DELIVERY_CHECKPOINT = 1,
    /// The voters have dropped the messages from `position` on that come before `next`.
    SWIMRING_DELIVERY_GAP = 2,
}
use swimring_delivery_kind::*;

/// What comes next in a channel. Fields that its kind does not name are zero. The library allocates
/// it, so fields can be added at the end. What they point at lives as long as the delivery.
#[repr(C)]
#[derive(Default)]
pub struct swimring_delivery {
    /// What it holds.
    pub kind: swimring_delivery_kind,
    /// A position.
    pub position: u64,
    /// For every kind, where the subscription goes on.
    pub next: u64,
    /// Messages, in order.
    pub messages: *const swimring_message,
    /// How many there are.
    pub message_count: usize,
    /// A checkpoint's bytes, followed by a zero that `state_size` does not count.
    pub state: *const u8,
    /// Their size.
    pub state_size: usize,
}

type Owned = Exported<swimring_delivery, (Delivery, Vec<swimring_message>)>;

/// The messages' bytes are not copied.
fn export(mut source: Delivery) -> *mut swimring_delivery {
    let (mut public, mut messages) = (swimring_delivery::default(), Vec::new());
    (public.kind, public.position, public.next) = match &mut source {
        Delivery::Messages(all) => {
            messages.reserve_exact(all.len());
            messages.extend(all.iter().map(|Message { position, sender, data }| {
                swimring_message {
                    position,
                    sender: sender.into_bytes(),
                    data: data.as_ptr(),
                    data_size: data.len(),
                }
            }));
            (public.messages, public.message_count) = (messages.as_ptr(), messages.len());
            let first = messages.first().map_or(0, |first| first.position);
            (SWIMRING_DELIVERY_MESSAGES, first, first + messages.len() as u64)
        }
        Delivery::Checkpoint { position, state } => {
            (public.state, public.state_size) = terminate(state);
            (SWIMRING_DELIVERY_CHECKPOINT, *position, *position + 1)
        }
        Delivery::Gap { first_lost, next } => (SWIMRING_DELIVERY_GAP, *first_lost, *next),
    };
    Owned { public, storage: (source, messages) }.into_raw()
}

/// Subscribes to what comes next. It waits for the leader, so that every message that is published
/// after it returns is delivered. With `takes_checkpoints`, a subscriber that falls too far behind
/// gets the checkpoint in place of a gap.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_subscribe(
    channel: Option<&swimring_channel>,
    takes_checkpoints: bool,
    timeout_seconds: f64,
    subscription: Option<&mut MaybeUninit<Box<swimring_subscription>>>,
) -> swimring_status {
    guard(|| {
        let out = required(subscription, "subscription")?;
        let opened =
            inner(channel)?.subscribe_with(takes_checkpoints, args::timeout(timeout_seconds)?)?;
        out.write(Box::new(swimring_subscription(opened)));
        Ok(())
    })
}

/// `swimring_channel_subscribe` without the wait. The answer's `number` is the position of the
/// first message to come. If the request fails, the subscription has ended and must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_start_subscribe(
    channel: Option<&swimring_channel>,
    takes_checkpoints: bool,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
    subscription: Option<&mut MaybeUninit<Box<swimring_subscription>>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_SUBSCRIBE, user, request, || {
        let out = required(subscription, "subscription")?;
        let (opened, id) =
            inner(channel)?.start_subscribe(takes_checkpoints, args::timeout(timeout_seconds)?)?;
        out.write(Box::new(swimring_subscription(opened)));
        Ok(id)
    })
}

/// Subscribes from a position, which is 1 for all. It does not wait, and goes on trying for as long
/// as there is no leader. With `takes_checkpoints` it starts with the checkpoint, if that covers
/// `position`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_subscribe_from(
    channel: Option<&swimring_channel>,
    position: u64,
    takes_checkpoints: bool,
    subscription: Option<&mut MaybeUninit<Box<swimring_subscription>>>,
) -> swimring_status {
    guard(|| {
        let out = required(subscription, "subscription")?;
        let opened = inner(channel)?.subscribe_from(position, takes_checkpoints)?;
        out.write(Box::new(swimring_subscription(opened)));
        Ok(())
    })
}

/// Waits for what comes next, and gives a delivery to free, or null if none came in time. In an event
/// loop, call it once with a timeout of 0 for each `SWIMRING_EVENT_READABLE`. No further event comes
/// until you do. A failure other than `SWIMRING_WAIT_INTERRUPTED` or a bad argument is final.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_subscription_recv(
    subscription: Option<&swimring_subscription>,
    timeout_seconds: f64,
    delivery: Option<&mut MaybeUninit<*mut swimring_delivery>>,
) -> swimring_status {
    guard(|| {
        let out = required(delivery, "delivery")?;
        let taken =
            required(subscription, "subscription")?.0.recv(args::timeout(timeout_seconds)?)?;
        out.write(taken.map_or(ptr::null_mut(), export));
        Ok(())
    })
}

/// Frees a delivery.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_delivery_free(delivery: *mut swimring_delivery) {
    // SAFETY: the caller passes a delivery of ours once.
    unsafe { Owned::free(delivery) };
}

/// The `number` of its `SWIMRING_EVENT_READABLE`, or 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_subscription_id(subscription: Option<&swimring_subscription>) -> u64 {
    subscription.map_or(0, |subscription| subscription.0.id().0)
}

/// Ends a subscription, and any wait for it on another thread. It must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_subscription_close(subscription: Option<&swimring_subscription>) {
    or((), || subscription.map(|subscription| subscription.0.close()));
}

/// Closes and frees a subscription.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_subscription_free(subscription: Option<Box<swimring_subscription>>) {
    free(subscription);
}
