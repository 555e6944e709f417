//! A call, as its host sees it.

use uuid::Uuid;

/// A service that every node answers by itself. The reply has a line for each of its codecs, with the
/// [fingerprint](crate::Codec::fingerprint). The first is the one that it sends with.
pub const KEYS_SERVICE: &str = "swimring.keys";

/// Which handler a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Service {
    /// Calls addressed to this member.
    Member,
    /// Calls addressed to a key that this member owns.
    Router,
    /// Calls addressed to one of this member's [services](crate::Node::service).
    Named,
}

/// Names a call that this node has received and not yet answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// A call for the host to answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What to pass with the reply.
    pub id: CallId,
    /// The caller, which need not be in the member table.
    pub from: Uuid,
    /// Which handler it is for.
    pub service: Service,
    /// The name of the service, for [`Service::Named`]; otherwise empty.
    pub service_name: String,
    /// The key of a routed call; otherwise empty.
    pub key: Vec<u8>,
    /// The caller's data.
    pub data: Vec<u8>,
}
