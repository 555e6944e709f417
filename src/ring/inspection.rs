//! Who holds a lock and who waits, and the revocation of a grant.
//!
//! Grants are made without the leader, so the member that has the token answers. It knows the
//! requests that the token carries, and the leader adds the members that wait for the next view.
//!
//! A revocation takes nothing away from a holder, which may be acting on what `held_for` last said.
//! It only stops the grant from being renewed. The grant then ends on its own member like any other,
//! by an unlock or a lapse, and the token moves on after that.

use uuid::Uuid;

use super::context::Context;
use super::held_token::LocalState;
use super::token_passing::TokenPassing;
use crate::base::safety::Rule;
use crate::session::LeaseKind;
use crate::{LockInfo, LockState};

/// The leader may not have heard that the token has left a silent member. So its word counts only
/// after this many questions, by which time any other member with the token has answered.
pub(super) const ATTEMPTS_BEFORE_SILENCE: u32 = 4;

/// The answer of the member that has the token, once it has revoked the grant with this fence.
pub(super) fn inspect(
    cx: &Context,
    passing: &TokenPassing,
    local: &mut LocalState,
    revoke: Option<u64>,
) -> Option<LockInfo> {
    let token = &passing.holding.as_ref()?.token;
    if let Some(fence) = revoke.filter(|_| revoke == local.grant && local.revoked_until().is_none())
    {
        let until = cx.leases.until(LeaseKind::Long).filter(|_| Rule::RevokeAtEndOfLease.is_on());
        local.revoked = Some((fence, until.unwrap_or(cx.now)));
    }
    let mut info = LockInfo::default();
    if local.grant.is_some() {
        let is_revoked = local.revoked_until().is_some();
        info.state = if is_revoked { LockState::Revoked } else { LockState::Held };
        (info.holder, info.fence) = (Some(cx.me.uuid), local.grant);
        info.age = cx.now - local.granted_at;
    }
    let others = token.requests.keys().filter_map(|&index| passing.view().member(index));
    let own = local.waiters.first_for_token().map(|_| cx.me.uuid);
    Some(LockInfo { waiters: others.map(|member| member.peer.uuid).chain(own).collect(), ..info })
}

/// The leader's answer in place of a member that is silent.
pub(super) fn unreachable(holder: Uuid) -> LockInfo {
    LockInfo { state: LockState::Unreachable, holder: Some(holder), ..LockInfo::default() }
}
