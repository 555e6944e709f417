//! Names that stand for UUIDs.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Error, Result};
use swimring::{Call, Config, Election, Leader, Member, Node, Status, Uuid, uuid_of};

use crate::{payload, seeds};

/// After this, the holder of a token is shown by its UUID.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);
/// An agent answers any call with the names in its `--voters`, one on each line.
pub const SERVICE: &str = "swimring.voters";
/// After this, a voter that has never been seen is shown by its UUID.
const LEARN_TIMEOUT: Duration = Duration::from_millis(200);

/// A member as a person writes it: a UUID, or a name, whose letter case does not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub uuid: Uuid,
    pub name: Option<String>,
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Identity> {
        let name = text.trim().to_lowercase();
        Ok(Identity { uuid: uuid_of(text)?, name: name.parse::<Uuid>().is_err().then_some(name) })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => name.fmt(f),
            None => self.uuid.fmt(f),
        }
    }
}

/// Turns UUIDs back into names: those that members give themselves, and those that the user typed.
#[derive(Clone)]
pub struct Names {
    pub node: Arc<Node>,
    pub listed: Vec<Identity>,
    learnt: OnceLock<Vec<Identity>>,
}

impl Names {
    pub fn new(node: Arc<Node>, listed: Vec<Identity>) -> Names {
        Names { node, listed, learnt: OnceLock::new() }
    }

    /// A voter that has never started has told nobody its name, so this asks those that run, once.
    pub fn learn(&self, voters: &[Uuid]) {
        if voters.iter().all(|&uuid| self.name(uuid).is_some()) {
            return;
        }
        let is_alive =
            |uuid: &&Uuid| self.node.member(**uuid).is_some_and(|it| it.status == Status::Alive);
        let ask = |&uuid: &Uuid| {
            let reply = self.node.service(SERVICE).ok()?.call(uuid, &[], LEARN_TIMEOUT).ok()?;
            // A name decides its UUID, so a peer cannot give a voter a wrong one.
            Some(str::from_utf8(&reply).ok()?.lines().flat_map(str::parse).collect())
        };
        self.learnt
            .get_or_init(|| voters.iter().filter(is_alive).find_map(ask).unwrap_or_default());
    }

    /// An agent's side of [`Names::learn`].
    pub fn answer(&self, call: &Call) {
        let names: Vec<_> = self.listed.iter().filter_map(|one| one.name.as_deref()).collect();
        _ = self.node.reply(call.id, Ok(names.join("\n").as_bytes()));
    }

    pub fn name(&self, uuid: Uuid) -> Option<String> {
        let mut known = self.listed.iter().chain(self.learnt.get().into_iter().flatten());
        let listed = || known.find(|one| one.uuid == uuid)?.name.clone();
        self.node.member(uuid).and_then(|member| payload::name(&member)).or_else(listed)
    }

    /// "db1 at 10.0.0.1:3301", with a UUID or a command where there is no name.
    pub fn locate(&self, member: &Member) -> String {
        let command = || payload::visitor(member).map(|command| format!("`swimring {command}`"));
        let name = payload::name(member).or_else(command).or_else(|| self.name(member.uuid));
        format!("{} at {}", name.unwrap_or_else(|| member.uuid.to_string()), member.addr)
    }

    /// Locates a member of a ring, which may be a client, or outside the command's part of the table.
    pub fn locate_in_ring(&self, election: &Election, uuid: Uuid) -> String {
        self.locate_at(uuid, self.find_in_ring(election, uuid))
    }

    /// The address of a member of a ring. That of a client is where its packets come from.
    pub fn find_in_ring(&self, election: &Election, uuid: Uuid) -> Option<SocketAddr> {
        if self.node.member(uuid).is_none() {
            let leader = election.status().ok().and_then(|status| status.leader);
            let ask =
                |leader: Leader| self.node.locate_client(&leader.member, uuid, LOOKUP_TIMEOUT);
            if let Some(source) = leader.and_then(ask) {
                return Some(source);
            }
            _ = self.node.configure(&Config::new().table_scope(None));
            seeds::wait_for(LOOKUP_TIMEOUT, || self.node.member(uuid).is_some());
        }
        self.node.member(uuid).map(|member| member.addr)
    }

    /// Describes what [`Names::find_in_ring`] found.
    pub fn locate_at(&self, uuid: Uuid, addr: Option<SocketAddr>) -> String {
        match addr.filter(|_| self.node.member(uuid).is_none()) {
            Some(source) => format!("a client at {source}"),
            None => self.locate_uuid(uuid),
        }
    }

    pub fn locate_uuid(&self, uuid: Uuid) -> String {
        let unlisted = || self.name(uuid).unwrap_or_else(|| uuid.to_string());
        self.node.member(uuid).map_or_else(unlisted, |member| self.locate(&member))
    }

    /// A message of the library's, with names for the UUIDs in it.
    pub fn fill_in(&self, message: &str) -> String {
        let rename = |word: &str| {
            let bare = word.trim_end_matches([',', ':', ';']);
            let name = bare.parse().ok().and_then(|uuid| self.name(uuid));
            name.map_or_else(|| word.to_owned(), |name| name + &word[bare.len()..])
        };
        message.split(' ').map(rename).collect::<Vec<_>>().join(" ")
    }
}
