//! What a member has heard of the leader and the voters. It is only a hint: no safety rests on it.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::message::{Leadership, Message, To, VoterStatus};
use super::step::Step;
use super::timers::{self, SLOWEST_PACE, Timer};
use crate::Time;
use crate::limits::MIN_LEASE;
use crate::log::{LogId, VoterSet};

/// How many members are asked at a time while no voter is known.
const SAMPLE: usize = 3;

/// News of a leader.
#[derive(Clone, Copy, Debug)]
pub(super) struct LeaderNews {
    pub leader: Leadership,
    /// When any member last heard from the leader itself.
    pub heard_at: Time,
    /// Until when it is believed.
    pub until: Time,
}

#[derive(Clone, Debug)]
pub(super) struct LeaderHint {
    known: Option<LeaderNews>,
    /// The last one that ran out. Other members may still believe in it, and pass it on.
    expired: Option<LeaderNews>,
    /// The longest that the leader was said to last. It sets the pace of asking, since this
    /// member's own lease may be much longer.
    span: Duration,
    /// News of terms below this is stale, for as long as it could still be passed around.
    floor: (u64, Time),
    /// Empty until a member that was given no list has heard one.
    pub voters: VoterSet,
    /// Orders lists: the term that the list came from.
    voters_term: u64,
    /// The newest term known to have had a leader.
    pub led_term: u64,
    /// Whether it has heard of a leader, or of a log that is past its founding entry.
    pub knows_group: bool,
    /// The recent reports of voters, while there is no leader.
    pub statuses: BTreeMap<Uuid, VoterStatus>,
    /// When each voter was last heard, and since when they have been asked, while there is no leader.
    heard: BTreeMap<Uuid, Time>,
    pub asking_since: Time,
    query_at: Time,
    ask_all_at: Time,
    has_asked_leader: bool,
    /// How often this member has asked without knowing a voter.
    searches: u8,
}

impl LeaderHint {
    pub fn new(voters: VoterSet) -> LeaderHint {
        LeaderHint {
            known: None,
            expired: None,
            span: MIN_LEASE,
            floor: (0, Time::ZERO),
            voters,
            voters_term: 0,
            led_term: 0,
            knows_group: false,
            statuses: BTreeMap::new(),
            heard: BTreeMap::new(),
            asking_since: Time::NEVER,
            query_at: Time::ZERO,
            ask_all_at: Time::ZERO,
            has_asked_leader: false,
            searches: 0,
        }
    }

    pub fn leader(&self) -> Option<Leadership> {
        self.known.map(|known| known.leader)
    }

    /// Returns whether the news is believed.
    pub fn believe(&mut self, step: &Step, news: LeaderNews) -> bool {
        let (LeaderNews { leader, heard_at, until }, (floor, floor_until)) = (news, self.floor);
        let is_stale = (leader.term < floor && step.now < floor_until)
            || self.expired.is_some_and(|old| old.leader == leader && heard_at < old.until);
        if leader.peer.uuid == step.me.uuid || is_stale {
            return false;
        }
        let valid_for = until - step.now;
        if self.known.is_none_or(|old| old.leader != leader || old.until < until) {
            let is_same = self.leader() == Some(leader);
            self.span = valid_for.max(if is_same { self.span } else { MIN_LEASE });
            self.known = Some(news);
            self.floor = (leader.term, until + step.options.lease);
            self.query_at = step.now
                + timers::LEADER_QUERY.of(valid_for).max(timers::QUERY_RETRY.of(self.span));
            self.has_asked_leader = false;
        }
        (self.led_term, self.knows_group) = (self.led_term.max(leader.term), true);
        self.end_vacancy();
        true
    }

    /// What was heard while there was no leader says nothing of the next time.
    pub fn end_vacancy(&mut self) {
        self.statuses.clear();
        self.heard.clear();
        (self.asking_since, self.ask_all_at) = (Time::NEVER, Time::ZERO);
    }

    pub fn note_sender(&mut self, now: Time, from: Uuid) {
        if self.known.is_none() && self.voters.has(from) {
            self.heard.insert(from, now);
        }
    }

    /// Whether a voter has had time to answer, and has not done so lately.
    pub fn is_silent(&self, now: Time, lease: Duration, voter: Uuid) -> bool {
        // After a leader is lost, a false alarm would reach every member's status.
        let patience = if self.floor.0 > 0 { timers::LEADER_QUERY } else { timers::QUERY_RETRY };
        now >= self.asking_since + patience.of(lease)
            && self.heard.get(&voter).is_none_or(|&at| now >= at + timers::MEMORY.of(lease))
    }

    /// The leaders up to `term` have stopped leading.
    pub fn forget(&mut self, step: &Step, term: u64) {
        if self.known.take_if(|known| known.leader.term <= term).is_some() {
            self.query_at = self.query_at.min(step.after(timers::HOLD_OFF));
        }
        if term >= self.floor.0 {
            self.floor = (term.saturating_add(1), step.after(timers::MEMORY));
        }
    }

    pub fn note_voters(&mut self, term: u64, voters: &VoterSet) {
        if (term, voters.config_version) > (self.voters_term, self.voters.config_version)
            && term > 0
        {
            self.voters_term = term;
            self.voters.clone_from(voters);
        }
    }

    /// Takes the list and the term of a log, this member's own or another's.
    pub fn note_log(&mut self, last: LogId, voters: &VoterSet) {
        self.led_term = self.led_term.max(last.term);
        // A founder may crash before that entry is saved, and the voters must then found again.
        self.knows_group |= last.index > u64::from(voters.group.is_some());
        self.note_voters(last.term, voters);
    }

    pub fn hear(&mut self, from: Uuid, status: &VoterStatus) {
        if self.voters.ids.is_empty() {
            // Before the first term no list outranks another. Its voters are asked at once.
            (self.voters, self.query_at) = (status.voters.clone(), Time::ZERO);
        }
        self.note_log(status.last, &status.voters);
        if self.voters.has(from) {
            self.statuses.insert(from, status.clone());
        }
    }

    /// What to tell a member that asks who leads.
    pub fn pass_on(&self, now: Time) -> Option<Message> {
        let (LeaderNews { leader, heard_at, until }, voters) = (self.known?, self.voters.clone());
        Some(Message::Coordinator { leader, voters, valid_for: until - now, age: now - heard_at })
    }

    pub fn expire(&mut self, now: Time) {
        self.expired = self.known.take_if(|known| now >= known.until).or(self.expired);
    }

    /// Asks who leads, when that is due.
    pub fn query(&mut self, step: &mut Step) {
        if step.now < self.query_at {
            return;
        }
        if self.voters.ids.is_empty() {
            return self.search(step);
        }
        // A member whose own lease is long must still find a new leader before its session ends.
        let (now, pace) = (step.now, step.options.lease.min(self.span.max(SLOWEST_PACE)));
        let after = |timer: Timer| now + timer.of(pace);
        let (query, me) = (Message::LeaderQuery(step.echo()), step.me.uuid);
        let others: Vec<Uuid> = self.voters.ids.iter().copied().filter(|&id| id != me).collect();
        let Some(leader) = self.leader() else {
            self.asking_since = self.asking_since.min(step.now);
            let is_awaited = |id: &Uuid| !self.heard.contains_key(id);
            if step.now < self.ask_all_at {
                self.query_at = after(timers::QUERY_RETRY).min(self.ask_all_at);
                return step.send_each(others.into_iter().filter(is_awaited), &query);
            }
            // At first, the voters that have not answered are asked again in between.
            let is_early = step.now == self.asking_since;
            (self.ask_all_at, self.query_at) = (
                after(timers::LEADER_QUERY),
                after(if is_early { timers::QUERY_RETRY } else { timers::LEADER_QUERY }),
            );
            self.heard.retain(|&id, _| self.voters.has(id));
            let lease = step.options.lease;
            self.statuses
                .retain(|_, status| step.now < status.echo.asked_at() + timers::MEMORY.of(lease));
            step.send_each(others, &query);
            // Every voter that this member knows of may have been replaced.
            return step.send(To::Anyone, query);
        };
        self.query_at = step.now + timers::QUERY_RETRY.of(self.span);
        if std::mem::replace(&mut self.has_asked_leader, true) {
            // Perhaps only the link to the leader is cut.
            let voter = others.choose(step.rng).copied();
            step.send_each(voter, &query);
        }
        step.reply(leader.peer, query);
    }

    /// Asks a few members. In case few of them take part, the second try goes to all.
    fn search(&mut self, step: &mut Step) {
        let query = Message::LeaderQuery(step.echo());
        self.searches = self.searches.saturating_add(1);
        self.query_at = step.after(if self.searches == 1 {
            timers::FIRST_SEARCH
        } else {
            timers::LEADER_QUERY
        });
        match self.searches {
            2 => step.send(To::Everyone, query),
            _ => (0..SAMPLE).for_each(|_| step.send(To::Anyone, query.clone())),
        }
    }

    pub fn deadline(&self) -> Time {
        self.known.map_or(Time::NEVER, |known| known.until).min(self.query_at)
    }
}
