//! The bounds that callers can run into. `docs/limits.md` lists the internal ones too.

use std::time::Duration;

/// The largest payload, in bytes. Tarantool's wire format fixes it.
pub const MAX_PAYLOAD: usize = 1200;
/// The most members in one table, dead and left ones included.
pub const MAX_MEMBERS: usize = 16_384;
/// The most seeds.
pub const MAX_SEEDS: usize = 64;
/// The longest cluster name, in bytes.
pub const MAX_CLUSTER_NAME: usize = 255;
/// The most codecs accepted besides the one that sends.
pub const MAX_ACCEPTED_CODECS: usize = 4;
/// The largest datagram, in bytes: what Tarantool receives and Ethernet carries whole.
pub const MAX_PACKET_SIZE: usize = 1472;
/// The shortest timer. A shorter one is taken as this.
pub const MIN_TIMER: Duration = Duration::from_millis(1);
/// The longest timer, a year. A longer one is taken as this.
pub const MAX_TIMER: Duration = Duration::from_secs(365 * 24 * 3600);
/// The smallest value of `max_packet_size`.
pub const MIN_PACKET_SIZE: usize = 512;
/// The most bytes in a call's data or its reply.
pub const MAX_DATA: usize = 64 << 10;
/// The most bytes that one layer may have on their way to one member.
pub const MAX_QUEUED_BYTES_PER_MEMBER: usize = 16 << 20;
/// The most bytes that one layer may have on their way to all members.
pub const MAX_QUEUED_BYTES: usize = 64 << 20;
/// The most requests that are running or whose results have not been taken.
pub const MAX_REQUESTS: usize = 65_536;
/// The most calls that a node has made and that wait for replies.
pub const MAX_PENDING_CALLS: usize = 16_384;
/// The most calls that a node has received and its host has not answered.
pub const MAX_UNANSWERED_CALLS: usize = 8192;
/// The most bytes in those calls.
pub const MAX_UNANSWERED_BYTES: usize = 64 << 20;
/// The most points that one member may hold.
pub const MAX_POINTS: u16 = 4096;
/// The longest key of a routed call, in bytes.
pub const MAX_KEY: usize = 1024;
/// The most hops that a routed call or a lookup may take.
pub const MAX_HOPS: u8 = 32;
/// The most owners of one key that an overlay can name.
pub const MAX_OVERLAY_OWNERS: usize = 16;
