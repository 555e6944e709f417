//! Notices to systemd, as sd_notify(3) describes them. Without `NOTIFY_SOCKET` they go nowhere.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use sd_notify::NotifyState;

use super::health::{self, CHECK_INTERVAL, Health};
use super::log::log;

/// The time that a stop takes apart from the handler, with room to spare.
const STOP_MARGIN: Duration = Duration::from_secs(5);

/// The port is open and the record is read. This waits for no leader, since the first term needs
/// every voter, and an operator starts them one after another.
pub fn started(health: Arc<Health>) {
    notify(&[NotifyState::Ready]);
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    thread::spawn(move || {
        loop {
            if health.check_alive().is_ok() {
                let status = health::describe(health.check_ready());
                // If this fails, systemd says so itself.
                _ = sd_notify::notify(&[NotifyState::Watchdog, NotifyState::Status(&status)]);
            }
            thread::sleep(CHECK_INTERVAL.min(limit / 4));
        }
    });
}

pub fn while_reloading(reload: impl FnOnce()) {
    let now = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
    reload();
    notify(&[NotifyState::Ready]);
}

/// Asks for as long as the handler may take, so that no unit file has to know its timeout.
pub fn stopping(handler_time: Duration) {
    let micros = (handler_time + STOP_MARGIN).as_micros().try_into().unwrap_or(u32::MAX);
    notify(&[NotifyState::Stopping, NotifyState::ExtendTimeoutUsec(micros)]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log("warning", format_args!("could not notify systemd: {error}"));
    }
}
