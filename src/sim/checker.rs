//! The election's promises, checked after every step of every run: a group of voters has at most
//! one leader at any true time, and each leader's term is above those before it.

use uuid::Uuid;

use super::host::Host;
use crate::Time;
use crate::election::{Election, GroupId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Leadership {
    pub host: usize,
    uuid: Uuid,
    boot: u64,
    term: u64,
}

pub(super) struct History {
    name: String,
    group: Option<GroupId>,
    /// Oldest first, and never empty.
    pub leaders: Vec<Leadership>,
}

#[derive(Default)]
pub(super) struct Checker {
    /// Whether the promises span all groups of one name, so that founding a second breaks them.
    pub expects_one_group: bool,
    pub histories: Vec<History>,
}

impl Checker {
    /// Follows each input to host `id`, since only an input can give it a lease.
    pub fn check(&mut self, now: Time, hosts: &[Host], id: usize) {
        let key = |election: &Election| election.group().filter(|_| !self.expects_one_group);
        for election in hosts[id].leases(now) {
            let leader = election.leader().expect("it holds a lease");
            let (uuid, boot) = (leader.peer.uuid, leader.peer.boot);
            let new = Leadership { host: id, uuid, boot, term: leader.term };
            let (name, group) = (&election.options().name, key(election));
            let mut histories = self.histories.iter_mut();
            let Some(history) = histories.find(|it| it.group == group && it.name == *name) else {
                self.histories.push(History { name: name.clone(), group, leaders: vec![new] });
                continue;
            };
            let old = history.leaders[history.leaders.len() - 1];
            if old == new {
                continue;
            }
            if !election.is_voteless() {
                let is_same =
                    |other: &Election| key(other) == group && other.options().name == *name;
                let has_rival = old.host != id && hosts[old.host].leases(now).any(is_same);
                assert!(!has_rival, "unsafe: nodes {id} and {} both lead", old.host);
                assert!(old.term < new.term, "unsafe: {new:?} follows {old:?}");
            }
            history.leaders.push(new);
        }
    }
}
