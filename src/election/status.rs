//! Says why there is no leader.

use std::time::Duration;

use uuid::Uuid;

use super::group_id::Binding;
use super::majority::Majority;
use super::message::VoterStatus;
use super::voter_set::list;
use crate::Time;

/// What stands in the way of a leader, as far as this member can see.
pub(super) fn obstacle(
    majority: &Majority,
    me: Uuid,
    now: Time,
    lease: Duration,
) -> Option<String> {
    if let Binding::Superseded { own, by } = majority.identity.binding {
        return Some(format!(
            "this member's group {own} has stopped serving, since the older group {by} has the \
             same name: to join that one, delete any record of this member's and restart it"
        ));
    }
    let (voters, own) = (majority.voters(), majority.consensus().map(|consensus| &consensus.voter));
    if let Some(failure) = own.and_then(|voter| voter.failure()) {
        return Some(format!("this voter cannot save its record: {failure}"));
    }
    if majority.identity.binding == Binding::Unbound && majority.identity.has_conflict() {
        return Some("two groups have this name, and only the one that has stopped answers".into());
    }
    if voters.ids.is_empty() {
        return Some("no member has answered for this election".into());
    }
    let statuses = &majority.hint.statuses;
    let select = |test: &dyn Fn(Uuid, Option<&VoterStatus>) -> bool| -> Vec<Uuid> {
        voters.ids.iter().copied().filter(|id| test(*id, statuses.get(id))).collect()
    };
    // A blank voter needs an answer from each of the others, however briefly it has waited.
    let is_blank = own.is_some_and(|voter| voter.is_blank());
    let missing = select(&|id, status| {
        (majority.hint.is_silent(now, lease, id) || is_blank && status.is_none())
            && (id != me || own.is_none())
    });
    let blank = select(&|id, status| match own.filter(|_| id == me) {
        _ if missing.contains(&id) => false,
        Some(voter) => voter.is_blank(),
        None => status.is_some_and(|status| status.is_blank),
    });
    let differing = select(&|_, status| status.is_some_and(|r| r.term == 0 && r.voters != *voters));
    let (count, needed) = (voters.ids.len(), voters.majority());
    let is_first = majority.hint.led_term == 0;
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
