//! Says why there is no leader.

use std::time::Duration;

use uuid::Uuid;

use super::group_id::Binding;
use super::message::Report;
use super::voted::Voted;
use crate::Time;

pub(super) fn list<'a>(ids: impl IntoIterator<Item = &'a Uuid>) -> String {
    ids.into_iter().map(Uuid::to_string).collect::<Vec<_>>().join(", ")
}

/// What stands in the way of a leader, as far as this member can see.
pub(super) fn obstacle(voted: &Voted, me: Uuid, now: Time, lease: Duration) -> Option<String> {
    if let Binding::Superseded { own, by } = voted.identity.binding {
        return Some(format!(
            "this member's group {own} has stopped serving, since the older group {by} has the \
             same name: to join that one, delete any record of this member's and restart it"
        ));
    }
    let (roster, own) = (voted.roster(), voted.quorum().map(|quorum| &quorum.voter));
    if let Some(failure) = own.and_then(|voter| voter.failure()) {
        return Some(format!("this voter cannot save its record: {failure}"));
    }
    if voted.identity.binding == Binding::Unbound && voted.identity.has_conflict() {
        return Some("two groups have this name, and only the one that has stopped answers".into());
    }
    if roster.ids.is_empty() {
        return Some("no member has answered for this election".into());
    }
    let reports = &voted.watch.reports;
    let voters = |test: &dyn Fn(Uuid, Option<&Report>) -> bool| -> Vec<Uuid> {
        roster.ids.iter().copied().filter(|id| test(*id, reports.get(id))).collect()
    };
    let missing =
        voters(&|id, _| voted.watch.is_silent(now, lease, id) && (id != me || own.is_none()));
    let blank = voters(&|id, report| match own.filter(|_| id == me) {
        _ if missing.contains(&id) => false,
        Some(voter) => voter.is_blank(),
        None => report.is_some_and(|report| report.is_blank),
    });
    let differing = voters(&|_, report| report.is_some_and(|r| r.term == 0 && r.roster != *roster));
    let (count, needed) = (roster.ids.len(), roster.majority());
    let is_first = voted.watch.led_term == 0;
    let able = count - missing.len() - blank.len();
    Some(if is_first && !differing.is_empty() {
        format!("these voters were given another list of voters: {}", list(&differing))
    } else if is_first && !blank.is_empty() && !missing.is_empty() {
        format!("the first term needs every voter, and these do not answer: {}", list(&missing))
    } else if count - missing.len() < needed {
        format!(
            "{needed} of {count} voters are needed, and these do not answer: {}",
            list(&missing)
        )
    } else if able < needed && !missing.is_empty() {
        let (blank, missing) = (list(&blank), list(&missing));
        format!("{blank} must learn the record from voters that do not answer: {missing}")
    } else if able < needed && !is_first && count == 2 {
        format!("{} has no record, and one of two voters is no majority: recover", list(&blank))
    } else if able < needed && !is_first {
        format!("these voters are learning the record, which takes a lease: {}", list(&blank))
    } else if is_first && !blank.is_empty() && own.is_none() {
        format!("these voters have not founded the group, and their logs say why: {}", list(&blank))
    } else if own.is_some_and(|voter| now < voter.free_at()) {
        "the last leader's lease has not run out".into()
    } else {
        return None;
    })
}
