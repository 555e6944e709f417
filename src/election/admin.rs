//! The changes of voters and of the leader that this member has asked for. Each is repeated to whoever leads, until it
//! is answered or times out.

use std::time::Duration;

use super::message::{AdminRequest, Leadership, Message, Obstacle};
use super::step::{Failure, Output, Step};
use super::timers;
use crate::base::deadline_map::DeadlineMap;
use crate::limits::{MAX_VOTER_CHANGES, MAX_VOTERS};
use crate::log::list;
use crate::{Error, RequestId, Result, Time};

const DECLINES: &str = "that voter declines to lead, or its host or disk is failing";
const NO_TRANSFEREE: &str = "no other voter answers and is willing to lead";

#[derive(Clone, Debug)]
struct Pending {
    change: AdminRequest,
    /// What the leader last said was in its way.
    cause: Option<String>,
    /// When a transferee that still declines makes the request fail.
    refuse_at: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct AdminRequests {
    pending: DeadlineMap<RequestId, Pending>,
    send_at: Time,
    /// When the latest was added.
    added_at: Time,
    /// The term of the latest leader.
    term: u64,
}

impl AdminRequests {
    pub fn add(
        &mut self,
        now: Time,
        id: RequestId,
        change: AdminRequest,
        wait: Duration,
    ) -> Result<()> {
        if self.pending.len() == MAX_VOTER_CHANGES {
            return Err(Error::Full {
                what: "the queue of voter changes",
                limit: MAX_VOTER_CHANGES,
            });
        }
        self.pending.insert(id, now + wait, Pending { change, cause: None, refuse_at: None });
        (self.send_at, self.added_at) = (now, now);
        Ok(())
    }

    pub fn handle_answer(&mut self, step: &mut Step, id: RequestId, obstacle: Option<&Obstacle>) {
        let Some(Pending { cause, refuse_at, .. }) = self.pending.get_mut(id) else { return };
        let result = match obstacle {
            None => Ok(()),
            Some(Obstacle::LastVoter) => Err("the last voter cannot be removed".into()),
            Some(Obstacle::TooManyVoters) => Err(format!("there are {MAX_VOTERS} voters already")),
            Some(Obstacle::NotVoter) => Err("only a voter can lead".into()),
            Some(obstacle @ (Obstacle::Declines | Obstacle::NoTransferee)) => {
                let text = if *obstacle == Obstacle::Declines { DECLINES } else { NO_TRANSFEREE };
                if step.now < *refuse_at.get_or_insert(step.after(timers::DECLINED_TRANSFER)) {
                    *cause = Some(text.into());
                    return;
                }
                Err(text.into())
            }
            Some(Obstacle::Silent(ids)) => {
                *cause = (!ids.is_empty()).then(|| {
                    let ids = list(ids.iter().take(MAX_VOTERS));
                    format!("{ids} must be running, with this election open and a state_dir")
                });
                return;
            }
        };
        self.pending.remove(id);
        step.out.push_back(Output::Completed { id, result: result.map_err(Failure::Refused) });
    }

    pub fn settle(&mut self, step: &mut Step, leader: Option<Leadership>, config_version: u64) {
        // What this member knows of the leader may be stale, so only the transferee's own answer
        // ends a transfer. A new leader is asked at once.
        if let Some(leader) = leader.filter(|leader| leader.term != self.term) {
            (self.term, self.send_at) = (leader.term, step.now);
        }
        while let Some((id, Pending { cause, .. })) = self.pending.pop_expired(step.now) {
            let cause = cause.unwrap_or_else(|| match leader {
                Some(_) => "the leader has not confirmed it".into(),
                None => "there is no leader".into(),
            });
            step.out.push_back(Output::Completed { id, result: Err(Failure::TimedOut(cause)) });
        }
        if step.now >= self.deadline() {
            let is_transfer = |(_, it): (_, &Pending)| {
                matches!(it.change, AdminRequest::Transfer(_) | AdminRequest::TransferFrom(_))
            };
            let awaits_successor = self.pending.iter().any(is_transfer);
            let is_eager = awaits_successor && step.now < self.added_at + timers::EAGER_TRANSFER;
            self.send_at =
                step.now + if is_eager { timers::TRANSFER_RETRY } else { timers::REQUEST_RETRY };
            // A client is not told of a new leader, so it asks the old one.
            if let Some(leader) = leader.filter(|it| awaits_successor && it.peer != step.me) {
                step.reply(leader.peer, Message::LeaderQuery(step.echo()));
            }
            for (leader, (id, &Pending { change, .. })) in
                leader.iter().cycle().zip(self.pending.iter())
            {
                step.reply(
                    leader.peer,
                    Message::AdminRequest {
                        id: id.0,
                        term: leader.term,
                        config_version,
                        request: change,
                    },
                );
            }
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = RequestId> {
        self.pending.iter().map(|(id, _)| id)
    }

    pub fn deadline(&self) -> Time {
        if self.pending.len() == 0 {
            Time::NEVER
        } else {
            self.pending.deadline().min(self.send_at)
        }
    }
}
