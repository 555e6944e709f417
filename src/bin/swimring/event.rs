//! The library's events as an operator sees them: named, and without the commands that had to join.

use std::collections::HashMap;
use std::fmt;

use serde_json::{Value, json};
use swimring::{Changes, Event, Leader, Member, Status, Uuid};

use crate::names::Names;
use crate::{members, payload};

/// What the agent logs and hands to its handler, and what `watch` lists.
pub struct NamedEvent {
    /// One of the event names in `docs/agent.md`.
    pub name: &'static str,
    /// What follows the name in a log.
    pub detail: String,
    /// What a handler is told besides the name.
    facts: Value,
    /// `None` for news of a member.
    pub leadership: Option<Leadership>,
}

/// Who leads after a change of leader.
#[derive(Clone, Copy)]
pub enum Leadership {
    /// This member, in this term.
    Own(u64),
    Other(Uuid),
    Vacant,
}

impl NamedEvent {
    pub fn vacancy() -> NamedEvent {
        let (detail, facts) = ("there is no leader".into(), json!({ "is_leader": false }));
        NamedEvent { name: "vacancy", detail, facts, leadership: Some(Leadership::Vacant) }
    }

    pub fn of_channel(name: &'static str, detail: String, facts: Value) -> NamedEvent {
        NamedEvent { name, detail, facts, leadership: None }
    }

    pub fn is_of_channel(&self) -> bool {
        self.facts.get("channel").is_some()
    }

    /// The term, if the news is that this member leads.
    pub fn own_term(&self) -> Option<u64> {
        if let Some(Leadership::Own(term)) = self.leadership { Some(term) } else { None }
    }

    pub fn to_json(&self) -> Value {
        let mut object = self.facts.clone();
        object["event"] = self.name.into();
        object
    }
}

impl fmt::Display for NamedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<7} {}", self.name, self.detail.trim_end())
    }
}

/// Remembers each member's last state, since an event says only what is so now.
pub struct EventNamer {
    names: Names,
    last_seen: HashMap<Uuid, Member>,
}

impl EventNamer {
    pub fn new(names: Names) -> EventNamer {
        EventNamer { names, last_seen: HashMap::new() }
    }

    pub fn name(&mut self, event: &Event) -> Option<NamedEvent> {
        match event {
            Event::Member { member, .. } if member.uuid == self.names.node.me().uuid => None,
            Event::Member { member, changes } => self.name_member(member, *changes),
            Event::Leader { leader, .. } => Some(self.name_leader(leader.as_ref())),
            _ => None,
        }
    }

    fn name_leader(&self, leader: Option<&Leader>) -> NamedEvent {
        let Some(Leader { member, term, .. }) = leader else { return NamedEvent::vacancy() };
        let is_own = member.uuid == self.names.node.me().uuid;
        let mut facts = members::describe(member);
        facts["name"] = json!(self.names.name(member.uuid));
        facts["term"] = json!(term);
        facts["is_leader"] = json!(is_own);
        let detail = format!("{}, term {term}", self.names.locate(member));
        let leadership =
            if is_own { Leadership::Own(*term) } else { Leadership::Other(member.uuid) };
        NamedEvent { name: "leader", detail, facts, leadership: Some(leadership) }
    }

    fn name_member(&mut self, member: &Member, changes: Changes) -> Option<NamedEvent> {
        // One whose arrival outran its payload has been told of, and so must its leaving be.
        if payload::visitor(member).is_some() && !self.last_seen.contains_key(&member.uuid) {
            return None;
        }
        let old = match changes.contains(Changes::DROP) {
            true => self.last_seen.remove(&member.uuid),
            false => self.last_seen.insert(member.uuid, member.clone()),
        };
        let is_same_run =
            |old: &Member| old.incarnation.generation == member.incarnation.generation;
        let name = match (member.status, old) {
            (status, Some(old)) if status == old.status && is_same_run(&old) => {
                let is_changed = old.addr != member.addr || *old.payload != *member.payload;
                is_changed.then_some("update")?
            }
            (Status::Alive, Some(old)) if old.status.is_live() && is_same_run(&old) => "recover",
            (Status::Alive, _) => "join",
            (Status::Suspected, _) => "suspect",
            (Status::Dead, _) => "fail",
            (Status::Left, _) => "leave",
        };
        let detail = format!("{} {}", self.names.locate(member), payload::summary(&member.payload));
        Some(NamedEvent { name, detail, facts: members::describe(member), leadership: None })
    }
}
