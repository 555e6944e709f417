//! The events that wait for the host. The queue is bounded however long the host stays away.

use std::collections::VecDeque;
use std::fmt;
use std::mem::discriminant;
use std::time::Duration;

use hashlink::{LinkedHashMap, LinkedHashSet};
use uuid::Uuid;

use crate::base::request::Requests;
use crate::base::time::{Budget, Time};
use crate::{Call, CallId, Changes, Event, LogLevel, Member, Notice, SubscriptionId};

const MAX_LOG_LINES: usize = 256;

/// What a log line is about. Each topic has its own rate, so noise cannot hide a death.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// An expected change of state.
    Change,
    /// A change of state that an operator should see.
    Trouble,
    /// A packet that could not be read or sent.
    Packet,
}

#[derive(Clone, Copy, Default)]
struct Throttle {
    budget: Budget<20>,
    suppressed: u64,
}

#[derive(Default)]
pub(crate) struct EventQueue {
    /// Keyed also by "was dropped", since a member that is dropped and added again is two members.
    members: LinkedHashMap<(Uuid, bool), (Member, Changes)>,
    others: VecDeque<Event>,
    pub requests: Requests,
    readable: LinkedHashSet<SubscriptionId>,
    is_readable_next: bool,
    logs: VecDeque<Event>,
    throttles: [Throttle; 3],
    /// Whether the host logs member and leader events itself.
    pub host_logs_events: bool,
}

impl EventQueue {
    pub fn member(&mut self, member: Member, mut changes: Changes) {
        let key = (member.uuid, false);
        changes |= self.members.get(&key).map_or(Changes::empty(), |(_, earlier)| *earlier);
        if !changes.contains(Changes::DROP) {
            self.members.replace(key, (member, changes));
            return;
        }
        self.members.remove(&key);
        if !changes.contains(Changes::NEW) {
            self.members.insert((member.uuid, true), (member, changes));
        }
    }

    /// Queues a notice in place of any undelivered one of its kind.
    pub fn notice(&mut self, notice: Notice) {
        let kind = discriminant(&notice);
        self.replace(
            Event::Notice(notice),
            |old| matches!(old, Event::Notice(old) if discriminant(old) == kind),
        );
    }

    /// Queues an event in place of the undelivered ones that it outdates.
    pub fn replace(&mut self, event: Event, is_outdated: impl Fn(&Event) -> bool) {
        self.withdraw(is_outdated);
        self.push(event);
    }

    /// Takes back undelivered events.
    pub fn withdraw(&mut self, is_outdated: impl Fn(&Event) -> bool) {
        self.others.retain(|old| !is_outdated(old));
    }

    /// Queues an event whose number the calling layer bounds.
    pub fn push(&mut self, event: Event) {
        self.others.push_back(event);
    }

    /// Queues or takes back the one event of a subscription.
    pub fn set_readable(&mut self, id: SubscriptionId, is_readable: bool) {
        match is_readable {
            true => _ = self.readable.replace(id),
            false => _ = self.readable.remove(&id),
        }
    }

    /// Takes back the chosen calls among those that the host has not seen.
    pub fn withdraw_calls(&mut self, is_chosen: impl Fn(&Call) -> bool) -> Vec<CallId> {
        let mut withdrawn = Vec::new();
        self.others.retain(|event| match event {
            Event::Call(call) if is_chosen(call) => {
                withdrawn.push(call.id);
                false
            }
            _ => true,
        });
        withdrawn
    }

    /// Queues a log line that says the same as a member or leader event.
    pub fn log_event(&mut self, now: Time, topic: Topic, line: fmt::Arguments) {
        if !self.host_logs_events {
            self.log(now, topic, line);
        }
    }

    /// Queues a log line. It is formatted only if its topic's rate allows it.
    pub fn log(&mut self, now: Time, topic: Topic, line: fmt::Arguments) {
        let (level, seconds_per_burst) = match topic {
            Topic::Change => (LogLevel::Info, 2),
            Topic::Trouble => (LogLevel::Warn, 2),
            Topic::Packet => (LogLevel::Warn, 60),
        };
        let throttle = &mut self.throttles[topic as usize];
        let period = Duration::from_secs(seconds_per_burst);
        if self.logs.len() == MAX_LOG_LINES || !throttle.budget.allows(now, period) {
            throttle.suppressed += 1;
            return;
        }
        let text = match std::mem::take(&mut throttle.suppressed) {
            0 => line.to_string(),
            count => format!("{line} ({count} earlier lines were suppressed)"),
        };
        self.logs.push_back(Event::Log { level, text });
    }

    /// Member events come first, so that the host knows the members that the others name.
    pub fn pop(&mut self) -> Option<Event> {
        let member = self.members.pop_front().map(|(_, pending)| member_event(pending));
        member
            .or_else(|| self.others.pop_front())
            .or_else(|| self.pop_completed_or_readable())
            .or_else(|| self.logs.pop_front())
    }

    /// The two take turns, since a busy host may never run out of either.
    fn pop_completed_or_readable(&mut self) -> Option<Event> {
        let is_readable_first = self.is_readable_next && !self.readable.is_empty();
        let completed = if is_readable_first { None } else { self.requests.pop_news() };
        self.is_readable_next = completed.is_some();
        completed.map(Event::Completed).or_else(|| self.readable.pop_front().map(Event::Readable))
    }

    pub fn pop_about(&mut self, uuid: Uuid) -> Option<Event> {
        let dropped = self.members.remove(&(uuid, true));
        dropped.or_else(|| self.members.remove(&(uuid, false))).map(member_event)
    }

    pub fn len(&self) -> usize {
        let news = self.requests.news_len() + self.readable.len();
        self.members.len() + self.others.len() + news + self.logs.len()
    }
}

fn member_event((member, changes): (Member, Changes)) -> Event {
    Event::Member { member, changes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    fn drained(changes: &[(u128, Changes)]) -> Vec<(u128, Changes)> {
        let mut events = EventQueue::default();
        for &(id, changes) in changes {
            let member = Member {
                uuid: Uuid::from_u128(id),
                addr: "127.0.0.1:1".parse().unwrap(),
                status: Status::Alive,
                incarnation: Default::default(),
                payload: Default::default(),
            };
            events.member(member, changes);
        }
        let unpack = |event| match event {
            Event::Member { member, changes } => (member.uuid.as_u128(), changes),
            other => panic!("{other:?}"),
        };
        std::iter::from_fn(|| events.pop()).map(unpack).collect()
    }

    #[test]
    fn changes_merge_in_the_order_of_the_first() {
        let events = drained(&[(1, Changes::URI), (2, Changes::NEW), (1, Changes::STATUS)]);
        assert_eq!(events, [(1, Changes::URI | Changes::STATUS), (2, Changes::NEW)]);
    }

    #[test]
    fn a_member_that_came_and_went_is_no_event_and_one_that_went_and_came_is_two() {
        let (new, drop) = ((1, Changes::NEW), (1, Changes::DROP));
        assert_eq!(drained(&[new, drop]), []);
        assert_eq!(drained(&[drop, new, drop, new]), [drop, new]);
    }

    #[test]
    fn a_flood_of_bad_packets_does_not_hide_a_death() {
        let (mut events, now) = (EventQueue::default(), Time::ZERO + Duration::from_secs(100));
        (0..1000).for_each(|_| events.log(now, Topic::Packet, format_args!("bad")));
        events.log(now, Topic::Trouble, format_args!("dead"));
        assert_eq!(events.len(), 21);
    }
}
