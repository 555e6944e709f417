//! A node's options.

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use crate::base::address;
use crate::limits::{MAX_CLUSTER_NAME, MAX_PACKET_SIZE, MAX_SEEDS, MIN_PACKET_SIZE};
use crate::swim::Timing;
use crate::{Endpoint, Error, Keyring, Kind, Result};

/// Whether dead members are dropped from the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GcMode {
    /// They are, some time after their death. This is the default.
    On,
    /// They stay until they are removed.
    Off,
}

/// The options of a new node, or the ones to change in a running one. `docs/tuning.md` explains them.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Uuid};
///
/// let config = Config::new()
///     .uuid(Uuid::from_u128(1))
///     .uri("127.0.0.1:3301".parse()?)
///     .seeds(["db2.example:3301".parse()?])
///     .heartbeat_rate(Duration::from_millis(500));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    pub(crate) uuid: Option<Uuid>,
    pub(crate) uri: Option<SocketAddr>,
    /// `Some(None)` goes back to the bound address.
    pub(crate) advertise_uri: Option<Option<Endpoint>>,
    pub(crate) generation: Option<u64>,
    pub(crate) heartbeat_rate: Option<Duration>,
    /// `Some(None)` goes back to the default.
    pub(crate) ack_timeout: Option<Option<Duration>>,
    pub(crate) gc_mode: Option<GcMode>,
    pub(crate) seeds: Option<Vec<Endpoint>>,
    pub(crate) cluster: Option<String>,
    pub(crate) max_packet_size: Option<usize>,
    pub(crate) stall_limit: Option<Duration>,
    pub(crate) keyring: Option<Keyring>,
    pub(crate) overlay: Option<bool>,
    pub(crate) client: Option<bool>,
    /// `Some(None)` goes back to the whole table.
    pub(crate) table_scope: Option<Option<String>>,
    pub(crate) trusts_gossip: Option<bool>,
}

impl Config {
    /// No options. A new member needs [`uuid`](Self::uuid) and [`uri`](Self::uri).
    pub fn new() -> Config {
        Config::default()
    }

    /// Gives each option that is not set its default, so that a running node ends up as if it had
    /// started with this config. Its `uuid`, `uri`, `overlay`, `client` and codec stay unless set.
    pub fn with_defaults(mut self) -> Config {
        self.advertise_uri.get_or_insert(None);
        self.heartbeat_rate.get_or_insert(Config::default_heartbeat_rate());
        self.ack_timeout.get_or_insert(None);
        self.gc_mode.get_or_insert(GcMode::On);
        self.seeds.get_or_insert_default();
        self.cluster.get_or_insert_default();
        self.max_packet_size.get_or_insert(MAX_PACKET_SIZE);
        self.stall_limit.get_or_insert(Duration::MAX);
        self
    }

    /// The [`heartbeat_rate`](Self::heartbeat_rate) of a node that is given none.
    pub fn default_heartbeat_rate() -> Duration {
        Timing::default().heartbeat
    }

    /// The [`ack_timeout`](Self::ack_timeout) that such a node applies to members of this kind.
    pub fn default_ack_timeout(kind: Kind) -> Duration {
        Timing::default().ack_timeout(kind)
    }

    /// The node's identity. The nil UUID counts as not given.
    pub fn uuid(self, uuid: Uuid) -> Config {
        Config { uuid: Some(uuid).filter(|uuid| !uuid.is_nil()), ..self }
    }

    /// The address to bind. Port 0 picks a free port, and `[::]` serves IPv4 and IPv6. That and
    /// 0.0.0.0 need an `advertise_uri`.
    pub fn uri(self, uri: SocketAddr) -> Config {
        Config { uri: Some(address::canonical(uri)), ..self }
    }

    /// The address that peers use, where it is not the bound one. A name is looked up once, by the
    /// call that takes this config.
    pub fn advertise_uri(self, uri: Endpoint) -> Config {
        Config { advertise_uri: Some(Some(uri)), ..self }
    }

    /// The generation of a new node. The default is the microseconds since the epoch.
    pub fn generation(self, generation: u64) -> Config {
        Config { generation: Some(generation), ..self }
    }

    /// The time between probes; 1 s by default.
    pub fn heartbeat_rate(self, period: Duration) -> Config {
        Config { heartbeat_rate: Some(period), ..self }
    }

    /// A silent member is suspected after two of these and dead after five. By default it is 1 s for
    /// native members, and 30 s for stock ones and for those not heard from yet.
    pub fn ack_timeout(self, timeout: Duration) -> Config {
        Config { ack_timeout: Some(Some(timeout)), ..self }
    }

    /// Whether dead members are dropped.
    pub fn gc_mode(self, mode: GcMode) -> Config {
        Config { gc_mode: Some(mode), ..self }
    }

    /// Where to find the cluster. Each seed is retried for as long as it is not a live member.
    pub fn seeds(self, seeds: impl IntoIterator<Item = Endpoint>) -> Config {
        Config { seeds: Some(seeds.into_iter().collect()), ..self }
    }

    /// Native members of different names never mix. Letter case and surrounding space do not count.
    pub fn cluster(self, name: &str) -> Config {
        Config { cluster: Some(name.trim().to_lowercase()), ..self }
    }

    /// The largest datagram to send, for paths with a small MTU. At the default of 1472, large
    /// messages use larger ones where the path is found to carry them.
    pub fn max_packet_size(self, bytes: usize) -> Config {
        Config { max_packet_size: Some(bytes), ..self }
    }

    /// How long the host may go without polling before the node stops answering for it.
    /// There is no limit by default, and [`Duration::MAX`] removes one.
    pub fn stall_limit(self, limit: Duration) -> Config {
        Config { stall_limit: Some(limit), ..self }
    }

    /// How packets are encrypted; not at all by default.
    pub fn codec(self, keyring: impl Into<Keyring>) -> Config {
        Config { keyring: Some(keyring.into()), ..self }
    }

    /// Whether the node keeps no member table and knows only its Pastry peers, for clusters too
    /// large for a table. Off by default, and fixed when the node is made.
    pub fn overlay(self, overlay: bool) -> Config {
        Config { overlay: Some(overlay), ..self }
    }

    /// Whether the node uses the cluster without being a member: nobody lists or probes it, and it
    /// works from behind NAT. It needs only [`seeds`](Self::seeds). Off by default, and fixed when
    /// the node is made. `docs/clients.md` says what a client can do.
    pub fn client(self, client: bool) -> Config {
        Config { client: Some(client), ..self }
    }

    pub(crate) fn is_client(&self) -> bool {
        self.client == Some(true)
    }

    /// Has a client copy only the members that it needs to use this election, or else all. Only the
    /// `swimring` program uses it, so that a command takes no longer in a large cluster.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn table_scope(self, election: Option<&str>) -> Config {
        Config { table_scope: Some(election.map(Into::into)), ..self }
    }

    /// Whether to list the members that others speak of, dead ones too, before they have answered.
    /// Only the `swimring` program uses it, while it joins: a lasting member would keep stale
    /// entries in play.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn trust_gossip(self, trusts: bool) -> Config {
        Config { trusts_gossip: Some(trusts), ..self }
    }

    /// Checks what can be checked without a node.
    pub(crate) fn check(&self) -> Result<()> {
        let timers = [
            ("heartbeat_rate", self.heartbeat_rate),
            ("ack_timeout", self.ack_timeout.flatten()),
            ("stall_limit", self.stall_limit),
        ];
        if let Some((name, _)) = timers.iter().find(|(_, timer)| *timer == Some(Duration::ZERO)) {
            return Err(Error::invalid(format!("{name} must be above 0 seconds")));
        }
        if self.seeds.as_ref().is_some_and(|seeds| seeds.len() > MAX_SEEDS) {
            return Err(Error::invalid(format!("there can be at most {MAX_SEEDS} seeds")));
        }
        if self.cluster.as_ref().is_some_and(|name| name.len() > MAX_CLUSTER_NAME) {
            return Err(Error::invalid(format!(
                "cluster must be at most {MAX_CLUSTER_NAME} bytes"
            )));
        }
        let sizes = MIN_PACKET_SIZE..=MAX_PACKET_SIZE;
        if self.max_packet_size.is_some_and(|size| !sizes.contains(&size)) {
            let accepted =
                format!("max_packet_size must be from {MIN_PACKET_SIZE} to {MAX_PACKET_SIZE}");
            return Err(Error::invalid(accepted));
        }
        Ok(())
    }
}
