//! A follower's side of Raft's replication: it takes entries that continue its log, or a snapshot.

use super::message::{Append, AppendResponse, Rejection, SnapshotChunk};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::log::{Base, DiskId, Key, Log, LogId, State};

/// A snapshot that is being received.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Incoming {
    base: Base,
    state: State,
    after: Option<Key>,
}

/// What a voter knows of one leader's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Follower {
    leader: Option<(Peer, u64)>,
    /// Up to this index, the two logs are known to agree.
    matched: u64,
    /// Why the last message did not continue this log.
    rejection: Option<Rejection>,
    incoming: Option<Incoming>,
    /// Counts the snapshots that have replaced the log.
    pub installs: u64,
}

impl Follower {
    fn follow(&mut self, leader: Peer, term: u64) {
        if self.leader != Some((leader, term)) {
            *self = Follower {
                leader: Some((leader, term)),
                installs: self.installs,
                ..Follower::default()
            };
        }
    }

    pub fn append(&mut self, log: &mut Log, from: Peer, append: Append) {
        let Append { term, previous, entries, commit, .. } = append;
        self.follow(from, term);
        let end = previous.index + entries.len() as u64;
        let continues = log.contains(previous)
            || previous.index <= self.matched && self.matched > 0
            || previous.index <= log.last().index && !Rule::LogMatching.is_on();
        // What is known to agree is skipped, since a snapshot may have replaced it.
        let known = self.matched.clamp(previous.index, end);
        let new = entries.into_iter().skip((known - previous.index) as usize).collect();
        if continues && log.extend(known, new) {
            (self.matched, self.rejection, self.incoming) = (self.matched.max(end), None, None);
            self.commit(log, term, commit);
        } else if self.incoming.is_none() {
            // Entries up to the applied one cannot be taken back, so they must be the leader's too.
            let applied = log.base().last.index;
            self.rejection = Some(match previous.index {
                index if index > log.last().index => Rejection::After(log.last().index),
                index if index > applied => Rejection::After(applied),
                _ => Rejection::Snapshot(None),
            });
        }
    }

    /// Applies what the leader of `term` has committed, as far as this log is known to have it.
    pub fn commit(&self, log: &mut Log, term: u64, index: u64) {
        if self.leader.is_some_and(|(_, followed)| followed == term) && self.matched > 0 {
            log.commit(index.min(self.matched));
        }
    }

    pub fn receive_chunk(&mut self, log: &mut Log, from: Peer, chunk: SnapshotChunk) {
        let SnapshotChunk { term, base, after, values, .. } = chunk;
        self.follow(from, term);
        // Entries after the snapshot may have been acknowledged, and must stay.
        if log.contains(base.last) || base.last.index <= self.matched {
            (self.matched, self.rejection, self.incoming) =
                (self.matched.max(base.last.index), None, None);
            return;
        }
        if after.is_none() {
            self.incoming =
                Some(Incoming { base: base.clone(), state: State::default(), after: None });
        }
        let is_next = |it: &&mut Incoming| (&it.base, &it.after) == (&base, &after);
        if let Some(incoming) = self.incoming.as_mut().filter(is_next) {
            values.iter().for_each(|value| incoming.state.apply(value));
            incoming.after = values.last().map(|last| (last.table, last.name.clone()));
            if values.is_empty() {
                let Incoming { base, state, .. } = self.incoming.take().expect("it was just used");
                (self.matched, self.rejection, self.installs) =
                    (base.last.index, None, self.installs + 1);
                *log = Log::new(base, state, log.sizes);
                return;
            }
        }
        let position =
            |it: &Incoming| -> Option<(LogId, Key)> { Some((it.base.last, it.after.clone()?)) };
        self.rejection = Some(Rejection::Snapshot(self.incoming.as_ref().and_then(position)));
    }

    /// The answer to the leader, in which nothing is saved yet.
    pub fn response(&self, serial: u64, disk: DiskId) -> Option<(Peer, AppendResponse)> {
        let ((leader, term), rejection) = (self.leader?, self.rejection.clone());
        Some((
            leader,
            AppendResponse { term, serial, disk, matched: self.matched, saved: 0, rejection },
        ))
    }
}
