//! The voter changes that this member has asked for. Each is repeated to whoever leads, until it
//! is answered or times out.

use std::time::Duration;

use super::message::{Message, Obstacle};
use super::status::list;
use super::step::Step;
use super::{Leader, Output, VoterChange};
use crate::Time;
use crate::limits::{MAX_VOTER_CHANGES, MAX_VOTERS};
use crate::{Error, Result};

#[derive(Clone, Debug)]
struct Pending {
    id: u64,
    change: VoterChange,
    send_at: Time,
    expires: Time,
    /// What the leader last said was in the way.
    obstacle: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Petitions(Vec<Pending>);

impl Petitions {
    pub fn add(&mut self, now: Time, id: u64, change: VoterChange, wait: Duration) -> Result<()> {
        if self.0.len() == MAX_VOTER_CHANGES {
            let what = "the queue of voter changes";
            return Err(Error::Full { what, limit: MAX_VOTER_CHANGES });
        }
        self.0.push(Pending { id, change, send_at: now, expires: now + wait, obstacle: None });
        Ok(())
    }

    pub fn handle_answer(&mut self, step: &mut Step, id: u64, obstacle: Option<&Obstacle>) {
        let Some(at) = self.0.iter().position(|pending| pending.id == id) else { return };
        let result = match obstacle {
            None => Ok(()),
            Some(Obstacle::LastVoter) => Err("the last voter cannot be removed".into()),
            Some(Obstacle::TooManyVoters) => Err(format!("there are {MAX_VOTERS} voters already")),
            Some(Obstacle::Silent(ids)) => {
                self.0[at].obstacle = (!ids.is_empty()).then(|| {
                    let ids = list(ids.iter().take(MAX_VOTERS));
                    format!("{ids} must be running, with this election open and a state_dir")
                });
                return;
            }
        };
        self.0.remove(at);
        step.out.push_back(Output::Changed { id, result: result.map_err(Failure::Refused) });
    }

    pub fn settle(&mut self, step: &mut Step, leader: Option<Leader>, edition: u64) {
        let now = step.now;
        for Pending { id, obstacle, .. } in self.0.extract_if(.., |pending| now >= pending.expires)
        {
            let cause = obstacle.unwrap_or_else(|| match leader {
                Some(_) => "the leader has not confirmed it".into(),
                None => "there is no leader".into(),
            });
            step.out.push_back(Output::Changed { id, result: Err(Failure::TimedOut(cause)) });
        }
        for pending in self.0.iter_mut().filter(|pending| now >= pending.send_at) {
            pending.send_at = step.after(8);
            if let Some(leader) = leader {
                let Pending { id, change, .. } = *pending;
                step.reply(leader.peer, Message::Change { id, edition, change });
            }
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|pending| pending.id)
    }

    pub fn deadline(&self) -> Time {
        self.0
            .iter()
            .map(|pending| pending.send_at.min(pending.expires))
            .fold(Time::NEVER, Ord::min)
    }
}

/// Why a voter change did not complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// It was not made.
    Refused(String),
    /// It may still be made.
    TimedOut(String),
}
