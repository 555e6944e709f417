//! How an election is set up.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use uuid::Uuid;

use crate::limits::{MAX_ELECTION_NAME, MAX_LEASE, MAX_VOTERS, MIN_LEASE};
use crate::log::{Owner, Stored};
use crate::log::{Sizes, file_name};
use crate::{Error, Result};

/// Who decides an election.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Voters {
    /// A majority of these members, so that there are never two leaders.
    List(Vec<Uuid>),
    /// Nobody. Every member is a candidate, and each side of a partition gets its own leader.
    None,
    /// Whoever the other members say. This member only follows, so it needs no list and no disk.
    Learn,
}

/// How the voters find the best-ranked one among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// A voter that misses the leader calls an election, and any better one stops it.
    #[default]
    Bully,
    /// A message goes round the voters and collects the best.
    Ring,
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Algorithm> {
        match text.trim().to_ascii_lowercase().as_str() {
            "bully" => Ok(Algorithm::Bully),
            "ring" => Ok(Algorithm::Ring),
            _ => Err(Error::invalid(format!("algorithm must be 'bully' or 'ring', not {text:?}"))),
        }
    }
}

/// The settings of one election on one member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElectionOptions {
    /// Tells this election from others on the same members: letters, digits, `_`, `-` and `.`.
    pub name: String,
    /// The first voters. Once a voter has saved a list, that list overrides this one.
    pub voters: Voters,
    /// Where the record is kept. A voter needs it, and so does a member that is to become one.
    pub state_dir: Option<PathBuf>,
    /// The live voter with the lowest rank should lead. Between equals, the lowest UUID.
    pub rank: u32,
    /// How long a leader lasts without hearing from its voters.
    pub lease: Duration,
    /// How a candidate is nominated.
    pub algorithm: Algorithm,
    /// How long a better voter must have been up before this member, as leader, hands over to it.
    /// `None` keeps the lead.
    pub preempt_after: Option<Duration>,
    /// Whether the only voter of a list founds a group without waiting for seeds that are silent.
    pub found: bool,
    /// How long this member's locks last without a renewal. `None` is five of the leader's leases.
    pub session_ttl: Option<Duration>,
    pub(crate) log_sizes: Sizes,
}

impl ElectionOptions {
    /// The defaults: name `default`, rank 1, a lease of 1 s, bully, pre-emption after 10 s.
    pub fn new(voters: Voters) -> ElectionOptions {
        ElectionOptions {
            name: "default".into(),
            voters,
            state_dir: None,
            rank: 1,
            lease: Duration::from_secs(1),
            algorithm: Algorithm::default(),
            preempt_after: Some(Duration::from_secs(10)),
            found: false,
            session_ttl: None,
            log_sizes: Sizes::DEFAULT,
        }
    }

    /// Decodes the file of a member with a `state_dir`.
    pub(crate) fn decode(&self, file: Option<&[u8]>) -> Result<Option<Stored>> {
        let decode = |(file, path): (_, PathBuf)| Stored::decode(file, &path, self.log_sizes);
        file.zip(self.record_path()).map(decode).transpose()
    }

    pub(crate) fn check_owner(&self, stored: Option<&Stored>, me: Uuid) -> Result<()> {
        match stored.map(|stored| &stored.owner).zip(self.record_path()) {
            Some((Owner { uuid, election }, path)) if (*uuid, election) != (me, &self.name) => {
                Err(Error::Record(format!(
                    "{path:?} belongs to member {uuid} in election {election:?}, and this is member {me}: \
                     give each member its own state_dir, and a uuid that stays the same across restarts"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Where the record is kept, if this member keeps one.
    pub(crate) fn record_path(&self) -> Option<PathBuf> {
        let dir = self.state_dir.as_ref().filter(|_| self.voters != Voters::None)?;
        Some(record_path(dir, &self.name))
    }

    pub(crate) fn check(&self, me: Uuid) -> Result<()> {
        check_name(&self.name)?;
        for (name, span) in [("lease", Some(self.lease)), ("session_ttl", self.session_ttl)] {
            if let Some(span) = span.filter(|span| !(MIN_LEASE..=MAX_LEASE).contains(span)) {
                let text =
                    format!("{name} must be from {MIN_LEASE:?} to {MAX_LEASE:?}, not {span:?}");
                return Err(Error::invalid(text));
            }
        }
        if self.state_dir.as_ref().is_some_and(|dir| dir.as_os_str().is_empty()) {
            return Err(Error::invalid("state_dir must not be empty"));
        }
        match &self.voters {
            Voters::None if self.algorithm == Algorithm::Ring => Err(Error::invalid(
                "algorithm = 'ring' goes round the voters, so it cannot serve voters = 'none'",
            )),
            Voters::Learn if self.state_dir.is_some() => Err(Error::invalid(
                "a member with voters = 'learn' never votes: list the voters, or leave out state_dir",
            )),
            Voters::None | Voters::Learn => Ok(()),
            Voters::List(ids) if ids.contains(&me) && self.state_dir.is_none() => {
                Err(Error::invalid(
                    "this member is a voter, so it needs a directory that survives restarts: \
                     add state_dir = '/var/lib/myapp/swimring'",
                ))
            }
            Voters::List(ids) => check_voters(ids),
        }
    }
}

pub(crate) fn record_path(state_dir: &Path, name: &str) -> PathBuf {
    state_dir.join(file_name(name))
}

/// Names become file names, hence the small alphabet.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_plain && (1..=MAX_ELECTION_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "invalid election name {name:?}: expected 1 to {MAX_ELECTION_NAME} letters, digits, \
         '_', '-' or '.'"
    )))
}

pub(crate) fn check_voters(ids: &[Uuid]) -> Result<()> {
    if !(1..=MAX_VOTERS).contains(&ids.len()) {
        return Err(Error::invalid(format!(
            "voters must list 1 to {MAX_VOTERS} UUIDs, not {}: write voters = {{uuid1, uuid2, \
             uuid3}}, or voters = 'none' to accept a leader on each side of a partition, or \
             voters = 'learn' to only follow",
            ids.len()
        )));
    }
    match ids.iter().enumerate().find(|&(at, id)| id.is_nil() || ids[..at].contains(id)) {
        Some((_, id)) if id.is_nil() => Err(Error::invalid("a voter's UUID must not be nil")),
        Some((_, id)) => Err(Error::invalid(format!("voters lists {id} twice"))),
        None => Ok(()),
    }
}
