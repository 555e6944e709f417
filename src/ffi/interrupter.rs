//! Ending waits from a signal handler or another thread.

use std::mem::MaybeUninit;

use super::args::required;
use super::node::{swimring_node, with};
use super::status::{free, swimring_status};
use crate::Interrupter;

/// Ends the waits of one node. Any thread and any signal handler may use it, even after the node is
/// freed. All of a node's interrupters are the same one.
pub struct swimring_interrupter(Interrupter);

/// Makes an interrupter.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_interrupter_new(
    node: Option<&swimring_node>,
    interrupter: Option<&mut MaybeUninit<Box<swimring_interrupter>>>,
) -> swimring_status {
    with(node, |node| {
        let out = required(interrupter, "interrupter")?;
        out.write(Box::new(swimring_interrupter(node.interrupter()?)));
        Ok(())
    })
}

/// Frees an interrupter. Remove or block any signal handler that uses it first.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_interrupter_free(interrupter: Option<Box<swimring_interrupter>>) {
    free(interrupter);
}

/// Ends every wait on the node with `SWIMRING_WAIT_INTERRUPTED`, and each later one until
/// `swimring_interrupter_clear`, so a signal just before a wait is not missed. The inbox gets a
/// `SWIMRING_EVENT_INTERRUPTED`, and started requests go on. It is async-signal-safe, and keeps `errno`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_interrupter_interrupt(interrupter: Option<&swimring_interrupter>) {
    if let Some(interrupter) = interrupter {
        interrupter.0.interrupt();
    }
}

/// Lets calls wait again, as a clean exit may need to.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_interrupter_clear(interrupter: Option<&swimring_interrupter>) {
    if let Some(interrupter) = interrupter {
        interrupter.0.clear();
    }
}
