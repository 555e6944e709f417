//! What a member knows of the leader and the voters. It informs, and no promise rests on it.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::Leader;
use super::message::{Message, Report, To};
use super::record::{Roster, Stamp};
use super::step::Step;
use crate::Time;
use crate::limits::MIN_LEASE;

/// How many members are asked at a time while no voter is known.
const SAMPLE: usize = 3;

/// News of a leader.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub leader: Leader,
    /// When any member last heard from the leader itself.
    pub heard_at: Time,
    /// Until when it is believed.
    pub until: Time,
}

#[derive(Clone, Debug)]
pub(super) struct Watch {
    known: Option<Sighting>,
    /// The last one that ran out. Other members may still believe in it, and pass it on.
    expired: Option<Sighting>,
    /// The longest that the leader was said to last. It sets the pace of asking, since this
    /// member's own lease may be much longer.
    span: Duration,
    /// News of terms below this is stale, for as long as it could still be passed around.
    floor: (u64, Time),
    /// Empty until a member that was given no list has heard one.
    pub roster: Roster,
    /// Orders lists: the term that the list came from.
    roster_term: u64,
    /// The newest term known to have had a leader.
    pub led_term: u64,
    /// The recent reports of voters, while there is no leader.
    pub reports: BTreeMap<Uuid, Report>,
    /// When each voter was last heard, and since when they have been asked, while there is no leader.
    heard: BTreeMap<Uuid, Time>,
    asking_since: Time,
    seek_at: Time,
    ask_all_at: Time,
    has_asked_leader: bool,
    /// How often this member has asked without knowing a voter.
    searches: u8,
}

impl Watch {
    pub fn new(roster: Roster) -> Watch {
        Watch {
            known: None,
            expired: None,
            span: MIN_LEASE,
            floor: (0, Time::ZERO),
            roster,
            roster_term: 0,
            led_term: 0,
            reports: BTreeMap::new(),
            heard: BTreeMap::new(),
            asking_since: Time::NEVER,
            seek_at: Time::ZERO,
            ask_all_at: Time::ZERO,
            has_asked_leader: false,
            searches: 0,
        }
    }

    pub fn leader(&self) -> Option<Leader> {
        self.known.map(|known| known.leader)
    }

    /// Returns whether the news is believed.
    pub fn believe(&mut self, step: &Step, news: Sighting) -> bool {
        let (Sighting { leader, heard_at, until }, (floor, floor_until)) = (news, self.floor);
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
            self.seek_at = step.now + (valid_for / 2).max(self.span / 10);
            self.has_asked_leader = false;
        }
        self.led_term = self.led_term.max(leader.term);
        self.end_vacancy();
        true
    }

    /// What was heard while there was no leader says nothing of the next time.
    pub fn end_vacancy(&mut self) {
        self.reports.clear();
        self.heard.clear();
        (self.asking_since, self.ask_all_at) = (Time::NEVER, Time::ZERO);
    }

    pub fn note_sender(&mut self, now: Time, from: Uuid) {
        if self.known.is_none() && self.roster.has(from) {
            self.heard.insert(from, now);
        }
    }

    /// Whether a voter has had time to answer, and has not done so lately.
    pub fn is_silent(&self, now: Time, lease: Duration, voter: Uuid) -> bool {
        // After a leader is lost, a false alarm would reach every member's status.
        now >= self.asking_since + lease / if self.floor.0 > 0 { 2 } else { 10 }
            && self.heard.get(&voter).is_none_or(|&at| now >= at + lease * 2)
    }

    /// The leaders up to `term` have stopped leading.
    pub fn forget(&mut self, step: &Step, term: u64) {
        if self.known.take_if(|known| known.leader.term <= term).is_some() {
            self.seek_at = self.seek_at.min(step.after(4));
        }
        if term >= self.floor.0 {
            self.floor = (term.saturating_add(1), step.now + step.options.lease * 2);
        }
    }

    pub fn note_roster(&mut self, term: u64, roster: &Roster) {
        if (term, roster.edition) > (self.roster_term, self.roster.edition) && term > 0 {
            self.roster_term = term;
            self.roster.clone_from(roster);
        }
    }

    /// Takes the list and the term of a record, this member's own or another's.
    pub fn note_record(&mut self, stamp: Stamp, roster: &Roster) {
        self.led_term = self.led_term.max(stamp.term);
        self.note_roster(stamp.term, roster);
    }

    pub fn hear(&mut self, from: Uuid, report: &Report) {
        if self.roster.ids.is_empty() {
            // Before the first term no list outranks another. Its voters are asked at once.
            (self.roster, self.seek_at) = (report.roster.clone(), Time::ZERO);
        }
        self.note_record(report.stamp, &report.roster);
        if self.roster.has(from) {
            self.reports.insert(from, report.clone());
        }
    }

    /// What to tell a member that asks who leads.
    pub fn hearsay(&self, now: Time) -> Option<Message> {
        let (Sighting { leader, heard_at, until }, roster) = (self.known?, self.roster.clone());
        Some(Message::Coordinator { leader, roster, valid_for: until - now, age: now - heard_at })
    }

    pub fn expire(&mut self, now: Time) {
        self.expired = self.known.take_if(|known| now >= known.until).or(self.expired);
    }

    /// Asks who leads, when that is due.
    pub fn seek(&mut self, step: &mut Step) {
        if step.now < self.seek_at {
            return;
        }
        if self.roster.ids.is_empty() {
            return self.search(step);
        }
        let (seek, me) = (Message::Seek(step.receipt()), step.me.uuid);
        let others: Vec<Uuid> = self.roster.ids.iter().copied().filter(|&id| id != me).collect();
        let Some(leader) = self.leader() else {
            self.asking_since = self.asking_since.min(step.now);
            let is_awaited = |id: &Uuid| !self.heard.contains_key(id);
            if step.now < self.ask_all_at {
                self.seek_at = step.after(10).min(self.ask_all_at);
                return step.send_each(others.into_iter().filter(is_awaited), &seek);
            }
            // At first, the voters that have not answered are asked again in between.
            let is_early = step.now == self.asking_since;
            (self.ask_all_at, self.seek_at) =
                (step.after(2), step.after(if is_early { 10 } else { 2 }));
            self.heard.retain(|&id, _| self.roster.has(id));
            let lease = step.options.lease;
            self.reports.retain(|_, report| step.now < report.receipt.asked_at() + lease * 2);
            step.send_each(others, &seek);
            // Every voter that this member knows of may have been replaced.
            return step.send(To::Anyone, seek);
        };
        self.seek_at = step.now + self.span / 10;
        if std::mem::replace(&mut self.has_asked_leader, true) {
            // Perhaps only the link to the leader is cut.
            let voter = others.choose(step.rng).copied();
            step.send_each(voter, &seek);
        }
        step.reply(leader.peer, seek);
    }

    /// Asks a few members. In case few of them take part, the second try goes to all.
    fn search(&mut self, step: &mut Step) {
        let seek = Message::Seek(step.receipt());
        self.searches = self.searches.saturating_add(1);
        self.seek_at = step.after(if self.searches == 1 { 25 } else { 2 });
        match self.searches {
            2 => step.send(To::Everyone, seek),
            _ => (0..SAMPLE).for_each(|_| step.send(To::Anyone, seek.clone())),
        }
    }

    pub fn deadline(&self) -> Time {
        self.known.map_or(Time::NEVER, |known| known.until).min(self.seek_at)
    }
}
