//! Makes sure that no group of its name exists, before blank voters found one.
//!
//! A voter without a record cannot tell a first start from a lost disk or a mistyped list. So it
//! asks every native member. The only voter of a list has no fellows to tell it that it is cut off,
//! so it also waits until each seed has answered or shown a closed port.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use uuid::Uuid;

use crate::election::Election;
use crate::swim::Swim;
use crate::{Endpoint, Time};

/// Rounds of questions start this far apart, and the pause doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A member that has not answered for this long counts as out of reach.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// A program may give its seeds just after it opens the election, so the only voter asks this long.
const SOLE_VOTER_DELAY: Duration = Duration::from_millis(50);

/// What a round has found.
pub(super) enum Verdict {
    Found,
    /// These members have yet to answer.
    Ask(Vec<Uuid>),
}

#[derive(Default)]
pub(super) struct Founding {
    /// The addresses of seeds that have answered, or shown a closed port.
    heard: BTreeSet<SocketAddrV4>,
    /// The seeds that have done neither, as of the last round.
    silent_seeds: Vec<Endpoint>,
    /// The members that know no group, each with the number of live native members that it lists.
    answers: BTreeMap<Uuid, usize>,
    /// A member that knows one. That is final, even if the member then goes away.
    witness: Option<Uuid>,
    asking_since: Option<Time>,
    pause: Duration,
    ask_at: Time,
}

impl Founding {
    pub fn deadline(&self) -> Time {
        if self.is_refused() { Time::NEVER } else { self.ask_at }
    }

    pub fn is_refused(&self) -> bool {
        self.witness.is_some()
    }

    /// Notes a packet from `addr`, or a "port unreachable".
    pub fn note_address(&mut self, swim: &Swim, addr: SocketAddrV4) {
        // A socket on 0.0.0.0 answers from 127.0.0.1 whichever loopback address it was asked at.
        let is_same = |seed: &SocketAddrV4| {
            let alias = SocketAddrV4::new(Ipv4Addr::LOCALHOST, seed.port());
            addr == *seed || seed.ip().is_loopback() && addr == alias
        };
        self.heard.extend(swim.seed_addrs().filter(is_same));
    }

    pub fn note_answer(&mut self, swim: &Swim, from: Uuid, exists: bool, natives: usize) {
        if exists {
            self.witness = Some(from);
        } else if swim.table().get(from).is_some() {
            self.answers.insert(from, natives);
        }
    }

    /// Runs a round, once [`Founding::deadline`] has passed.
    pub fn run_round(&mut self, now: Time, swim: &mut Swim, election: &Election) -> Verdict {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.ask_at = now + self.pause;
        if election.voters().len() == 1 && !election.options().found {
            self.greet_silent_seeds(swim);
        }
        let (me, natives) = (swim.own().member.uuid, swim.table().natives());
        let is_awaited = |id: &Uuid| *id != me && !self.answers.contains_key(id);
        let awaited: Vec<Uuid> = natives.iter().copied().filter(is_awaited).collect();
        if !self.silent_seeds.is_empty() {
            self.asking_since = None;
            return Verdict::Ask(awaited);
        }
        // The members of a seed's table are listed here only once each has answered a ping.
        let has_whole_table = (swim.has_joined() || swim.table().len() == 1)
            && self.answers.values().all(|&count| count <= natives.len());
        let asked_for = now - *self.asking_since.get_or_insert(now);
        let is_early = election.voters().len() == 1 && asked_for < SOLE_VOTER_DELAY;
        if awaited.is_empty() && has_whole_table && !is_early || asked_for >= ANSWER_TIMEOUT {
            Verdict::Found
        } else {
            Verdict::Ask(awaited)
        }
    }

    fn greet_silent_seeds(&mut self, swim: &mut Swim) {
        let own = swim.own().member.addr;
        let is_silent = |addr: &SocketAddrV4| *addr != own && !self.heard.contains(addr);
        let silent =
            swim.seeds().filter(|(_, addrs)| addrs.is_empty() || addrs.iter().any(is_silent));
        self.silent_seeds = silent.map(|(endpoint, _)| endpoint.clone()).collect();
        let addrs: Vec<_> = swim.seed_addrs().filter(is_silent).collect();
        addrs.into_iter().for_each(|addr| swim.greet(addr));
    }

    /// Why this voter founds no group, in words for an operator.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(witness) = self.witness {
            return Some(format!(
                "this voter has no record, and member {witness} knows a group of this name: start \
                 that group's voters or, to start afresh, restart that member and then this one"
            ));
        }
        let seeds: Vec<_> = self.silent_seeds.iter().map(Endpoint::to_string).collect();
        (!seeds.is_empty()).then(|| {
            format!(
                "this voter has no record, and founds a group only when each seed has answered or \
                 shown a closed port, which these have not: {}. If no group exists, set `found`",
                seeds.join(", ")
            )
        })
    }
}
