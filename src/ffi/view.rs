//! A copy of the member table that changes only when the host applies an event.

use std::mem::MaybeUninit;
use std::net::{SocketAddr, SocketAddrV4};

use foldhash::HashMap;
use uuid::Uuid;

use super::args::{self, required};
use super::event::{source, swimring_event};
use super::member::swimring_member;
use super::node::swimring_node;
use super::status::{free, guard, or, swimring_status};
use crate::base::uuid_map::{HasUuid, UuidMap};
use crate::{Changes, Event, Incarnation, Member, Payload, Status};

/// A copy of a member table that changes only when an event is applied to it. A member keeps its
/// slot until it is dropped. One thread at a time.
#[derive(Default)]
pub struct swimring_view {
    entries: UuidMap<Entry>,
    ipv6_addrs: HashMap<Uuid, SocketAddr>,
}

/// A member in two thirds of the memory, since an IPv6 address is kept apart.
struct Entry {
    uuid: Uuid,
    /// An `Option` would take two bytes more, and the whole entry eight.
    ipv4_addr: SocketAddrV4,
    is_ipv6: bool,
    status: Status,
    incarnation: Incarnation,
    payload: Payload,
}

impl HasUuid for Entry {
    fn uuid(&self) -> Uuid {
        self.uuid
    }
}

impl swimring_view {
    fn insert(&mut self, Member { uuid, addr, status, incarnation, payload }: Member) -> usize {
        let (ipv4_addr, _) = match addr {
            SocketAddr::V4(addr) => (addr, self.ipv6_addrs.remove(&uuid)),
            SocketAddr::V6(_) => {
                (SocketAddrV4::new(0.into(), 0), self.ipv6_addrs.insert(uuid, addr))
            }
        };
        self.entries.insert(Entry {
            uuid,
            ipv4_addr,
            is_ipv6: addr.is_ipv6(),
            status,
            incarnation,
            payload,
        })
    }

    fn at(&self, slot: usize) -> Option<Member> {
        let &Entry { uuid, ipv4_addr, is_ipv6, status, incarnation, ref payload } =
            self.entries.at(slot)?;
        let addr = if is_ipv6 { self.ipv6_addrs[&uuid] } else { ipv4_addr.into() };
        Some(Member { uuid, addr, status, incarnation, payload: payload.clone() })
    }
}

/// Copies a node's table. With a null `node` the view starts empty, and applying all of a node's
/// events keeps it equal to that node's table.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_view_new(
    node: Option<&swimring_node>,
    view: Option<&mut MaybeUninit<Box<swimring_view>>>,
) -> swimring_status {
    guard(|| {
        let (out, mut members) = (required(view, "view")?, swimring_view::default());
        node.into_iter()
            .flat_map(|node| node.0.members())
            .for_each(|member| _ = members.insert(member));
        out.write(Box::new(members));
        Ok(())
    })
}

/// Frees a view.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_view_free(view: Option<Box<swimring_view>>) {
    free(view);
}

/// The number of members.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_view_size(view: Option<&swimring_view>) -> u32 {
    view.map_or(0, |view| view.entries.len() as u32)
}

/// One past the highest slot. It exceeds the size only after a drop has been applied.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_view_slot_count(view: Option<&swimring_view>) -> u32 {
    view.map_or(0, |view| view.entries.slot_count() as u32)
}

/// Reads a slot, and returns whether it holds a member. The payload lives until the view changes.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_view_at(
    view: Option<&swimring_view>,
    slot: u32,
    member: Option<&mut MaybeUninit<swimring_member>>,
) -> bool {
    or(false, || {
        // The payload is shared with the view, and so outlives this copy.
        member?.write((&view?.at(slot as usize)?).into());
        Some(true)
    })
}

/// The slot of a member, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_view_find(view: Option<&swimring_view>, uuid: *const u8) -> i32 {
    // SAFETY: the header's convention for UUIDs.
    or(-1, || Some(view?.entries.slot_of(unsafe { args::uuid(uuid) }.ok()?)? as i32))
}

/// Applies a member event, and returns the slot that it changed or emptied; -1 for any other event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_view_apply(
    view: Option<&mut swimring_view>,
    event: *const swimring_event,
) -> i32 {
    or(-1, || {
        // SAFETY: the caller passes an event of ours that it has not freed.
        let Event::Member { member, changes } = unsafe { source(event) }? else {
            return None;
        };
        let view = view?;
        let slot = view.insert(member.clone());
        if changes.contains(Changes::DROP) {
            view.entries.remove(member.uuid);
            view.ipv6_addrs.remove(&member.uuid);
        }
        Some(slot as i32)
    })
}
