//! Makes sure that no group of its name exists, before blank voters found one.
//!
//! A voter without a record cannot tell a first start from a lost disk or a mistyped list. So it
//! waits for its seeds, and asks every native member. Voters that have met their fellows give up on
//! the silent ones after a while. The only voter of a list may simply be cut off, and never does.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use uuid::Uuid;

use crate::base::backoff::Retry;
use crate::election::Election;
use crate::swim::Swim;
use crate::{Endpoint, Time};

/// Rounds of questions start this far apart, and the pause doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// When voters that may give up on silent seeds and members do so.
const TIMEOUT: Duration = Duration::from_secs(2);
/// The only voter also listens for a lease, up to this long. It may be the others' one seed, and
/// then hears of its group only from their renewals.
const LONGEST_LISTENING: Duration = Duration::from_secs(1);

/// What a round has found.
pub(super) enum Verdict {
    Found,
    /// These members have yet to answer.
    Ask(Vec<Uuid>),
}

#[derive(Default)]
pub(super) struct Founding {
    /// The addresses of seeds that have answered, with their UUIDs, or shown a closed port.
    seeds: BTreeMap<SocketAddr, Option<Uuid>>,
    /// The members that know no group, each with the number of live native members that it lists.
    answers: BTreeMap<Uuid, usize>,
    /// A member that knows one. That is final, even if the member then goes away.
    witness: Option<Uuid>,
    /// The seeds and members that the last round waited for.
    awaited: Vec<String>,
    started_at: Option<Time>,
    rounds: Retry,
}

impl Founding {
    pub fn deadline(&self) -> Time {
        if self.is_refused() { Time::NEVER } else { self.rounds.at }
    }

    pub fn is_refused(&self) -> bool {
        self.witness.is_some()
    }

    /// Notes a packet from `addr` and its sender, or a "port unreachable".
    pub fn note_address(&mut self, swim: &Swim, addr: SocketAddr, sender: Option<Uuid>) {
        // A socket on 0.0.0.0 answers from 127.0.0.1 whichever loopback address it was asked at.
        let is_same = |seed: &SocketAddr| {
            let alias = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), seed.port());
            addr == *seed || seed.is_ipv4() && seed.ip().is_loopback() && addr == alias
        };
        self.seeds.extend(swim.seed_addrs().filter(is_same).map(|seed| (seed, sender)));
    }

    pub fn note_group(&mut self, witness: Uuid) {
        self.witness = Some(witness);
    }

    pub fn note_no_group(&mut self, swim: &Swim, from: Uuid, natives: usize) {
        if swim.table().get(from).is_some() {
            self.answers.insert(from, natives);
        }
    }

    /// Runs a round, once [`Founding::deadline`] has passed.
    pub fn run_round(&mut self, now: Time, swim: &mut Swim, election: &Election) -> Verdict {
        self.rounds.fire(now, FIRST_PAUSE, LONGEST_PAUSE);
        let is_told_to = election.options().found;
        let seeds = if is_told_to { Vec::new() } else { self.ping_silent_seeds(swim) };
        // A seed's members are listed here only once each has answered a ping. So one that lists
        // more than this table does is asked again.
        let (me, natives) = (swim.own().member.uuid, swim.table().natives());
        let has_answered = |id| self.answers.get(id).is_some_and(|&count| count <= natives.len());
        let members: Vec<Uuid> =
            natives.iter().filter(|&id| *id != me && !has_answered(id)).copied().collect();
        self.awaited = seeds.iter().map(Endpoint::to_string).collect();
        self.awaited.extend(members.iter().take(3).map(Uuid::to_string));

        let waited = now - *self.started_at.get_or_insert(now);
        let may_found = match election.voters().len() == 1 && !is_told_to {
            true => self.awaited.is_empty() && waited >= election.lease().min(LONGEST_LISTENING),
            false => self.awaited.is_empty() || waited >= TIMEOUT,
        };
        if may_found { Verdict::Found } else { Verdict::Ask(members) }
    }

    /// Pings the seeds that have neither shown a closed port nor let this node join, and returns them.
    fn ping_silent_seeds(&self, swim: &mut Swim) -> Vec<Endpoint> {
        let own = &swim.own().member;
        let is_silent = |addr: &SocketAddr| match self.seeds.get(addr) {
            _ if *addr == own.addr => false,
            Some(&Some(id)) => {
                id != own.uuid && !(swim.has_joined() && swim.table().get(id).is_some())
            }
            Some(None) => false,
            None => true,
        };
        let silent =
            swim.seeds.iter().filter(|(_, addrs)| addrs.is_empty() || addrs.iter().any(is_silent));
        let silent = silent.map(|(endpoint, _)| endpoint.clone()).collect();
        let addrs: BTreeSet<_> = swim.seed_addrs().filter(is_silent).collect();
        addrs.into_iter().for_each(|addr| swim.ping_addr(addr));
        silent
    }

    /// Why this voter founds no group, in words for an operator.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(witness) = self.witness {
            return Some(format!(
                "this voter has no record, and member {witness} knows a group of this name: start \
                 that group's voters or, to start afresh, restart that member and then this one"
            ));
        }
        (!self.awaited.is_empty()).then(|| {
            format!(
                "this voter has no record, and founds a group only when its seeds and members have \
                 said that none exists. It waits for {}. If there is no group, set `found`",
                self.awaited.join(", ")
            )
        })
    }
}
