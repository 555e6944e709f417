//! Says why there is no leader, and what is wrong with a voter's disk.

use uuid::Uuid;

use super::majority::Majority;
use super::message::VoterStatus;
use super::options::ElectionOptions;
use crate::Time;
use crate::log::{Binding, list};

/// The kind of reason why there is no leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Vacancy {
    /// No member is known to take part in the election.
    NoElection,
    /// The first term needs a voter that does not answer.
    SilentFounder,
    /// Too few of the voters answer.
    NoQuorum,
    /// Any other.
    Other,
}

/// What is wrong with this member's disk, if anything. `has_times` is for a status: a line of the
/// log must stay the same from one sync to the next.
pub(super) fn disk_trouble(
    majority: &Majority,
    now: Time,
    options: &ElectionOptions,
    has_times: bool,
) -> Option<String> {
    let (storage, dir) = (&majority.replica.as_ref()?.storage, options.state_dir.as_ref()?);
    if let Some(failure) = &storage.failure {
        return Some(format!("this voter cannot save its record: {failure}"));
    }
    let millis = storage.slowness(now, options.lease)?.as_millis();
    let time = if has_times { format!(": a sync takes {millis} ms") } else { String::new() };
    Some(format!("the disk of {dir:?} is slow{time}, so this voter does not preempt a leader"))
}

/// What stands in the way of a leader, as far as this member can see.
pub(super) fn obstacle(
    majority: &Majority,
    me: Uuid,
    now: Time,
    options: &ElectionOptions,
) -> Option<(Vacancy, String)> {
    let other = |text: String| (Vacancy::Other, text);
    if let Binding::Superseded { own, by } = majority.identity.binding {
        return Some(other(format!(
            "this member's group {own} has stopped serving, since the older group {by} has the \
             same name: to join that one, delete any record of this member's and restart it"
        )));
    }
    let (voters, own) = (majority.voters(), majority.consensus().map(|consensus| &consensus.voter));
    let disk_trouble = disk_trouble(majority, now, options, true).map(other);
    if own.is_some_and(|voter| voter.health.is_failing) {
        return disk_trouble;
    }
    if majority.identity.binding == Binding::Unbound && majority.identity.has_conflict() {
        return Some(other(
            "two groups have this name, and only the one that has stopped answers".into(),
        ));
    }
    if voters.ids.is_empty() {
        return Some((Vacancy::NoElection, "no member has answered for this election".into()));
    }
    let select = |test: &dyn Fn(Uuid, Option<&VoterStatus>) -> bool| -> Vec<Uuid> {
        voters.ids.iter().copied().filter(|id| test(*id, majority.hint.statuses.get(id))).collect()
    };
    let is_first = majority.hint.led_term == 0;
    // At a first start a voter needs an answer from each of the others, however briefly it has waited.
    let missing = select(&|id, status| {
        (majority.hint.is_silent(now, options.lease, id)
            || is_first && own.is_some() && status.is_none())
            && (id != me || own.is_none())
    });
    if is_first {
        let differing = select(&|_, status| status.is_some_and(|it| it.voters.ids != voters.ids));
        let unsure = select(&|_, status| status.is_some_and(|it| !it.may_found));
        return match [differing, missing, unsure].map(|ids| list(&ids)) {
            [ids, ..] if !ids.is_empty() => {
                Some(other(format!("these voters were given another list of voters: {ids}")))
            }
            [_, ids, _] if !ids.is_empty() => {
                let text =
                    format!("the first term needs every voter, and these do not answer: {ids}");
                Some((Vacancy::SilentFounder, text))
            }
            [.., ids] if !ids.is_empty() => Some(other(format!(
                "these voters have not founded the group, and their logs say why: {ids}"
            ))),
            _ => disk_trouble,
        };
    }
    let blank = select(&|id, status| {
        let disk = own
            .filter(|_| id == me)
            .map(|voter| voter.hard_state.disk)
            .or(status.map(|it| it.disk));
        !missing.contains(&id) && disk.is_some() && disk != voters.disk_of(id)
    });
    let failing =
        select(&|id, status| status.is_some_and(|it| it.is_failing) && !missing.contains(&id));
    let (count, needed) = (voters.counted().count(), voters.majority());
    let counted_without = |lists: &[&Vec<Uuid>]| {
        voters.counted().filter(|(id, _)| lists.iter().all(|ids| !ids.contains(id))).count()
    };
    if counted_without(&[&missing]) < needed {
        let ids = list(&missing);
        let text = format!("{needed} of {count} voters are needed, and these do not answer: {ids}");
        return Some((Vacancy::NoQuorum, text));
    }
    Some(other(if counted_without(&[&blank]) < needed {
        format!(
            "{} came back without a record, which leaves no majority: recover a voter that has one",
            list(&blank)
        )
    } else if counted_without(&[&missing, &blank]) < needed {
        let (blank, missing) = (list(&blank), list(&missing));
        format!("{blank} came back without a record, and counts only after these answer: {missing}")
    } else if counted_without(&[&missing, &blank, &failing]) < needed {
        format!("these voters cannot write to their disks: {}", list(&failing))
    } else if own.is_some_and(|voter| now < voter.free_at()) {
        "the last leader's lease has not run out".into()
    } else {
        return disk_trouble;
    }))
}
