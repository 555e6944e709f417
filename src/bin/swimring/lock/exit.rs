//! The exit statuses of `lock` that are not the command's. From 124 up they are those of `timeout`.

use crate::text;

pub const UNHEALTHY: u8 = 122;
pub const LOST: u8 = 123;
pub const BUSY: u8 = 124;
pub const FAILED: u8 = 125;

pub fn report_loss(ring: &str) -> u8 {
    text::complain(format_args!(
        "ended the command, since the lock {ring:?} could not be kept: its session was not renewed. \
         There was no leader, or this host was paused or cut off; a longer --ttl allows for more"
    ));
    LOST
}
