//! The leader's side of channels and maps, for one term.

use super::operation::{Operation, Outcome};
use crate::Time;
use crate::channel::{self, Deletions, Uploading};
use crate::election::Election;
use crate::map::{self, Ephemerals, Refusal};
use crate::proposal::{IdleTimes, Sequencer};
use crate::session::{ParticipantId, SessionTable};

pub(super) struct Leader {
    pub term: u64,
    pub sequencer: Sequencer<Operation>,
    /// `None` until it has the whole log.
    ephemerals: Option<Ephemerals>,
    uploading: Uploading,
    deletions: Deletions,
}

impl Leader {
    pub fn new(term: u64, earlier: IdleTimes) -> Leader {
        Leader {
            term,
            sequencer: Sequencer::new(term, earlier),
            ephemerals: None,
            uploading: Uploading::default(),
            deletions: Deletions::default(),
        }
    }

    pub fn advance(&mut self, now: Time, election: &mut Election, sessions: Option<&SessionTable>) {
        if self.ephemerals.is_none() && election.is_ready() {
            self.ephemerals = Some(Ephemerals::load(election));
        }
        let Leader { sequencer, ephemerals, uploading, .. } = self;
        sequencer.advance(now, election, |transaction, sender, operations| {
            let ephemerals = ephemerals.as_mut().expect("it writes only once it is ready");
            let mut writer = channel::Writer::new(transaction, sender);
            let mut apply =
                |operation| apply(&mut writer, (ephemerals, uploading), (now, sessions), operation);
            let outcomes = operations.into_iter().map(|it| it.map(&mut apply)).collect();
            writer.finish();
            outcomes
        });
        if let Some(ephemerals) = ephemerals {
            ephemerals.follow(now, sessions);
            self.deletions.advance(election);
        }
        self.delete_ended_keys(now, election);
    }

    /// Deletes its own ephemeral keys, since the next leader would wait its session out.
    pub fn quit(&mut self, now: Time, election: &mut Election, me: ParticipantId) {
        self.ephemerals.iter_mut().for_each(|ephemerals| ephemerals.end(me));
        self.delete_ended_keys(now, election);
    }

    fn delete_ended_keys(&mut self, now: Time, election: &mut Election) {
        let Some(ephemerals) = &mut self.ephemerals else { return };
        while let Some((_, owner)) = ephemerals.next_ended().filter(|_| !election.is_backlogged()) {
            let mut transaction = election.transaction();
            let mut writer = channel::Writer::new(&mut transaction, owner.participant.uuid);
            while !writer.transaction.is_full()
                && let Some((key, _)) = ephemerals.next_ended()
            {
                let delete = map::Write { key, value: None, if_version: None, owner: None };
                delete
                    .apply(&mut writer, ephemerals, (now, None))
                    .expect("a delete is never refused");
            }
            writer.finish();
            transaction.append();
        }
    }

    pub fn deadline(&self) -> Time {
        let ephemerals = self.ephemerals.as_ref().map_or(Time::NEVER, Ephemerals::deadline);
        self.sequencer.deadline().min(ephemerals)
    }
}

fn apply(
    writer: &mut channel::Writer,
    (ephemerals, uploading): (&mut Ephemerals, &mut Uploading),
    (now, sessions): (Time, Option<&SessionTable>),
    operation: Operation,
) -> Outcome {
    let full = Outcome::Refused(Refusal::Full);
    match operation {
        Operation::Publish(spec, data) => {
            writer.publish(&spec, &data).map_or(full, Outcome::Position)
        }
        Operation::Open(spec) => writer.open(&spec).map_or(full, Outcome::Opened),
        Operation::Chunk(chunk) => Outcome::Chunk(writer.save_chunk(now, uploading, chunk)),
        Operation::DeleteChannel(spec) => {
            writer.delete(&spec);
            Outcome::Done
        }
        Operation::Write(write) | Operation::Ephemeral(write) => {
            let is_put = write.value.is_some();
            match write.apply(writer, ephemerals, (now, sessions)) {
                Ok(Some(version)) if is_put => Outcome::Version(version),
                Ok(version) => Outcome::Existed(version.is_some()),
                Err(refusal) => Outcome::Refused(refusal),
            }
        }
    }
}
