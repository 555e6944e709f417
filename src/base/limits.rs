//! The bounds that callers can run into. `docs/limits.md` lists the internal ones too.

use std::time::Duration;

/// The largest payload, in bytes. Tarantool's wire format fixes it.
pub const MAX_PAYLOAD: usize = 1200;
/// The most members in one table, dead and left ones included.
pub const MAX_MEMBERS: usize = 16_384;
/// The longest name of a member, in bytes.
pub const MAX_MEMBER_NAME: usize = 64;
/// The most seeds.
pub const MAX_SEEDS: usize = 64;
/// The longest cluster name, in bytes.
pub const MAX_CLUSTER_NAME: usize = 255;
/// The most codecs accepted besides the one that sends.
pub const MAX_ACCEPTED_CODECS: usize = 4;
/// The largest datagram on any path, in bytes: what Tarantool receives and Ethernet carries whole.
pub const MAX_PACKET_SIZE: usize = 1472;
/// The largest datagram between native members whose path has been found to carry it.
pub const MAX_LINK_PACKET_SIZE: usize = 65_487;
/// The largest datagram over IPv6, in bytes: what its minimum MTU of 1,280 carries whole.
pub const MAX_IPV6_PACKET_SIZE: usize = 1232;
/// The shortest timer. A shorter one is taken as this.
pub const MIN_TIMER: Duration = Duration::from_millis(1);
/// The longest timer, a year. A longer one is taken as this.
pub const MAX_TIMER: Duration = Duration::from_secs(365 * 24 * 3600);
/// The smallest value of `max_packet_size`.
pub const MIN_PACKET_SIZE: usize = 512;
/// The most rings of one election that have members at one time.
pub const MAX_RINGS: usize = 65_536;
/// The most rings of one election that have a ticket counter.
pub const MAX_COUNTERS: usize = 1_000_000;
/// The most rings without members whose cargo the leader keeps. The oldest is dropped first.
pub const MAX_KEPT_CARGOES: usize = 256;
/// The longest name of a ring, in bytes.
pub const MAX_RING_NAME: usize = 128;
/// The most members in one ring.
pub const MAX_RING_MEMBERS: usize = 1000;
/// The most sessions of one election, and so the most members in all of its rings.
pub const MAX_RING_LEASES: usize = 4096;
/// The most calls that wait on one ring in one process.
pub const MAX_RING_WAITERS: usize = 65_536;
/// The most evictions that an election remembers. The oldest is forgotten first.
pub const MAX_EVICTED: usize = 1024;
/// The largest cargo, in bytes.
pub const MAX_CARGO: usize = 64 * 1024;
/// The most tickets taken in one call.
pub const MAX_TICKET_COUNT: u64 = 1 << 32;
/// Tickets and fencing numbers stay below this, so a double holds them exactly.
pub const MAX_RING_NUMBER: u64 = 1 << 53;
/// The most elections on one node.
pub const MAX_ELECTIONS: usize = 256;
/// The longest name of an election, in bytes.
pub const MAX_ELECTION_NAME: usize = 64;
/// The most voters in one election.
pub const MAX_VOTERS: usize = 9;
/// The most voter changes that one member waits for in one election.
pub const MAX_VOTER_CHANGES: usize = 16;
/// The shortest lease.
pub const MIN_LEASE: Duration = Duration::from_millis(50);
/// The longest lease.
pub const MAX_LEASE: Duration = Duration::from_secs(3600);
/// The most bytes in one value that a group stores: the view of a full ring of IPv6 members.
pub const MAX_LOG_VALUE: usize = 76 << 10;
/// The most bytes that a group stores, with 64 for each name's bookkeeping. Rings may use a quarter
/// more, so that a full group still locks.
pub const MAX_STORED_BYTES: usize = 256 << 20;
/// The most bytes in a call's data or its reply, in a channel's message, or in a map's value.
pub const MAX_DATA: usize = 64 << 10;
/// The most bytes that one layer may have on their way to one member.
pub const MAX_QUEUED_BYTES_PER_MEMBER: usize = 16 << 20;
/// The most bytes that one layer may have on their way to all members.
pub const MAX_QUEUED_BYTES: usize = 64 << 20;
/// The most requests that are running or whose results have not been taken.
pub const MAX_REQUESTS: usize = 65_536;
/// The most calls that a node has made and that wait for replies, apart from those to services.
pub const MAX_PENDING_CALLS: usize = 16_384;
/// The most calls that the unnamed handler has not answered; the router has as many.
pub const MAX_UNANSWERED_CALLS: usize = 8192;
/// The most bytes in those calls.
pub const MAX_UNANSWERED_BYTES: usize = 64 << 20;
/// The longest name of a service, in bytes.
pub const MAX_SERVICE_NAME: usize = 64;
/// The most services that one node serves.
pub const MAX_SERVICES: usize = 64;
/// The most calls that a node has made to one service and that wait for replies.
pub const MAX_PENDING_SERVICE_CALLS: usize = 4096;
/// The most calls that one service has not answered.
pub const MAX_UNANSWERED_SERVICE_CALLS: usize = 2048;
/// The most bytes in those calls.
pub const MAX_UNANSWERED_SERVICE_BYTES: usize = 16 << 20;
/// The most points that one member may hold.
pub const MAX_POINTS: u16 = 4096;
/// The longest key of a routed call, in bytes.
pub const MAX_KEY: usize = 1024;
/// The most hops that a routed call or a lookup may take.
pub const MAX_HOPS: u8 = 32;
/// The most owners of one key that an overlay can name.
pub const MAX_OVERLAY_OWNERS: usize = 16;
/// The clients that one member serves at a time.
pub const MAX_CLIENTS: usize = 4096;
/// The longest name of a channel, in bytes.
pub const MAX_CHANNEL_NAME: usize = 128;
/// The bytes of messages that a channel keeps, unless it is told otherwise.
pub const DEFAULT_KEEP: usize = 16 << 20;
/// The most that a channel can be told to keep.
pub const MAX_KEEP: usize = 128 << 20;
/// What a message counts for against its channel's `keep`, beyond its data.
pub const MESSAGE_OVERHEAD: usize = 64;
/// The largest checkpoint, in bytes.
pub const MAX_CHECKPOINT: usize = 16 << 20;
/// The most checkpoints that one member saves at a time in one election.
pub const MAX_UPLOADS: usize = 16;
/// The most subscriptions and watches that one member has in one election.
pub const MAX_SUBSCRIPTIONS: usize = 4096;
/// The longest name of a map, in bytes.
pub const MAX_MAP_NAME: usize = 128;
/// The longest key of a map, in bytes.
pub const MAX_MAP_KEY: usize = 1024;
/// The most ephemeral keys in the maps of one election.
pub const MAX_EPHEMERAL_KEYS: usize = 65_536;
/// The most bytes of messages and puts that one member has waiting for one election's voters.
pub const MAX_PROPOSED_BYTES: usize = 64 << 20;
/// The most members and clients whose latest writes a leader remembers. It forgets the longest idle.
pub const MAX_PROPOSERS: usize = 32_768;
