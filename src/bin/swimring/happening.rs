//! The library's events as an operator sees them: named, and without the visits of commands.

use std::collections::HashMap;
use std::fmt;

use swimring::{Changes, Event, Member, Status, Uuid};

use crate::payload;

/// What the agent logs and hands to its handler, and what `watch` lists.
pub struct Happening {
    /// One of the event names in `docs/cli.md`.
    pub event: &'static str,
    pub member: Member,
}

/// Remembers the last word on each member, since an event says only what is so now.
#[derive(Default)]
pub struct Narrator {
    told: HashMap<Uuid, Member>,
}

impl Narrator {
    pub fn tell(&mut self, event: &Event) -> Option<Happening> {
        match event {
            Event::Member { member, changes } => self.tell_of_member(member, *changes),
            _ => None,
        }
    }

    fn tell_of_member(&mut self, member: &Member, changes: Changes) -> Option<Happening> {
        if payload::visitor(member).is_some() {
            return None;
        }
        let old = match changes.contains(Changes::DROP) {
            true => self.told.remove(&member.uuid),
            false => self.told.insert(member.uuid, member.clone()),
        };
        let is_same_run =
            |old: &Member| old.incarnation.generation == member.incarnation.generation;
        let event = match (member.status, old) {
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
        Some(Happening { event, member: member.clone() })
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Happening { event, member } = self;
        let line = format!("{event:<7} {} at {}", payload::label(member), member.addr);
        f.write_str(format!("{line} {}", payload::summary(&member.payload)).trim_end())
    }
}
