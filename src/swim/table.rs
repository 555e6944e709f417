//! The member table, with what is derived from it: two sorted lists of the live members, and a digest.

use std::net::SocketAddr;

use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::base::address;
use crate::base::uuid_map::{HasUuid, UuidMap};
use crate::transport::Destination;
use crate::wire::Record;
use crate::{Incarnation, Kind, Member, Payload, Status, Time};

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub member: Member,
    pub kind: Kind,
    /// Whether the payload belongs to the present incarnation.
    pub is_current: bool,
    /// Whether the member was declared dead while we heard nobody. No third party is told.
    pub(super) is_local_verdict: bool,
    /// Whether we have sent this stock member the whole table.
    pub(super) was_sent_table: bool,
    /// Zero until measured.
    pub round_trip_micros: u32,
    /// [`Time::ZERO`] until the first contact.
    pub last_contact: Time,
    /// When the status last changed.
    pub(super) since: Time,
    /// This entry's part of the digest.
    hash: u64,
    /// The table's revision when the entry last changed.
    pub(super) revision: u64,
}

impl Entry {
    pub(super) fn new(uuid: Uuid, addr: SocketAddr, incarnation: Incarnation) -> Entry {
        let (status, payload) = (Status::Alive, Payload::default());
        Entry {
            member: Member { uuid, addr, status, incarnation, payload },
            kind: Kind::Unknown,
            is_current: false,
            is_local_verdict: false,
            was_sent_table: false,
            round_trip_micros: 0,
            last_contact: Time::ZERO,
            since: Time::ZERO,
            hash: 0,
            revision: 0,
        }
    }

    pub fn is_live(&self) -> bool {
        self.member.status.is_live()
    }

    pub(super) fn has_left(&self) -> bool {
        self.member.status == Status::Left
    }

    /// Whether `record` puts another run of this member at another address while this one lives.
    pub(super) fn is_contested_by(&self, record: &Record) -> bool {
        let member = &self.member;
        (self.kind, member.status) == (Kind::Native, Status::Alive)
            && record.addr != member.addr
            && record.incarnation.generation > member.incarnation.generation
    }

    /// Whether the sender of `record` would gain from ours.
    pub(super) fn is_ahead_of(&self, record: &Record) -> bool {
        let lacks_payload = record.is_anti_entropy && record.payload.is_none() && self.is_current;
        record.incarnation < self.member.incarnation
            || record.incarnation == self.member.incarnation && lacks_payload
    }

    /// Whether others may be told of it. A member that nobody has heard from may not exist.
    pub(super) fn is_shareable(&self) -> bool {
        self.kind != Kind::Unknown && !self.is_local_verdict
    }

    /// A payload travels only with its own incarnation, and only while it is of use.
    pub(super) fn record(&self) -> Record<'_> {
        let has_payload = self.is_current && self.member.status == Status::Alive;
        Record { payload: has_payload.then_some(&self.member.payload), ..self.bare_record() }
    }

    pub(super) fn record_with_payload(&self) -> Record<'_> {
        Record { payload: self.is_current.then_some(&self.member.payload), ..self.bare_record() }
    }

    pub(super) fn bare_record(&self) -> Record<'static> {
        let Member { uuid, addr, status, incarnation, .. } = self.member;
        Record { uuid, addr, status, incarnation, payload: None, is_anti_entropy: false }
    }

    /// What the member should be shown, so that it can refute it.
    pub(super) fn accusation(&self) -> Option<Record<'static>> {
        (self.member.status != Status::Alive).then(|| self.bare_record())
    }

    pub(super) fn destination(&self) -> Destination {
        let name = (self.kind == Kind::Native).then_some(self.member.uuid);
        Destination { addr: self.member.addr, via: None, name }
    }

    pub(super) fn hash(&self) -> u64 {
        self.hash
    }

    /// This entry's part of [`Table::uuid_sum`].
    pub(super) fn uuid_hash(&self) -> u64 {
        if self.kind == Kind::Unknown { 0 } else { xxh3_64(self.member.uuid.as_bytes()) }
    }

    fn compute_hash(&self) -> u64 {
        if !self.is_live() || self.kind == Kind::Unknown {
            return 0;
        }
        let Member { uuid, addr, incarnation, ref payload, .. } = self.member;
        let mut fields = Vec::with_capacity(50);
        fields.extend(uuid.as_bytes());
        fields.extend(incarnation.generation.to_be_bytes());
        fields.extend(incarnation.version.to_be_bytes());
        address::append(&mut fields, addr);
        xxh3_64_with_seed(&fields, if self.is_current { xxh3_64(payload) } else { 0 })
    }

    /// `Some(true)` for the list of natives, `Some(false)` for the other, `None` for neither.
    fn list(&self) -> Option<bool> {
        self.is_live().then_some(self.kind == Kind::Native)
    }
}

impl HasUuid for Entry {
    fn uuid(&self) -> Uuid {
        self.member.uuid
    }
}

/// The members that two nodes both list, and so can compare.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// Between two IPv4 members, of which either may be unable to reach IPv6.
    Ipv4,
    /// Between two IPv6 members.
    All,
    /// Between an IPv6 member and this dual-stack one.
    Ipv6And(Uuid),
}

impl Scope {
    pub fn contains(self, entry: &Entry) -> bool {
        match self {
            Scope::Ipv4 => entry.member.addr.is_ipv4(),
            Scope::All => true,
            Scope::Ipv6And(uuid) => entry.member.addr.is_ipv6() || entry.member.uuid == uuid,
        }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    entries: UuidMap<Entry>,
    natives: Vec<Uuid>,
    others: Vec<Uuid>,
    digest: u64,
    /// The IPv6 members' part of the digest.
    ipv6_digest: u64,
    uuid_sum: u64,
    revision: u64,
}

impl Table {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, uuid: Uuid) -> Option<&Entry> {
        self.entries.get(uuid)
    }

    /// The live entry of `uuid`, if it is still at `incarnation`.
    pub(super) fn live_at(&self, uuid: Uuid, incarnation: Incarnation) -> Option<&Entry> {
        self.get(uuid).filter(|entry| entry.is_live() && entry.member.incarnation == incarnation)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// The entries from `slot` on, each with its slot.
    pub(super) fn entries_from(&self, slot: usize) -> impl Iterator<Item = (usize, &Entry)> {
        (slot..self.slot_count()).filter_map(|slot| Some((slot, self.entries.at(slot)?)))
    }

    pub(super) fn slot_of(&self, uuid: Uuid) -> Option<usize> {
        self.entries.slot_of(uuid)
    }

    pub(super) fn slot_count(&self) -> usize {
        self.entries.slot_count()
    }

    /// The live native members, ourselves included, in UUID order.
    pub fn natives(&self) -> &[Uuid] {
        &self.natives
    }

    /// The other live members, in UUID order.
    pub(super) fn others(&self) -> &[Uuid] {
        &self.others
    }

    /// Equal on two members when they agree on who is live, where, and with what payload.
    pub(super) fn digest(&self, scope: Scope) -> u64 {
        match scope {
            Scope::Ipv4 => self.digest.wrapping_sub(self.ipv6_digest),
            Scope::All => self.digest,
            Scope::Ipv6And(uuid) => {
                let dual_stack = self.get(uuid).filter(|entry| entry.member.addr.is_ipv4());
                self.ipv6_digest.wrapping_add(dual_stack.map_or(0, Entry::hash))
            }
        }
    }

    /// Whether any live member has an IPv6 address.
    pub(super) fn has_ipv6(&self) -> bool {
        self.ipv6_digest != 0
    }

    /// Equal in two tables that list the same members, apart from those that nobody has heard from.
    pub(super) fn uuid_sum(&self) -> u64 {
        self.uuid_sum
    }

    /// Counts the entries that were stored.
    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    /// For the fields that neither the lists nor the digest depend on.
    pub(super) fn local_fields(&mut self, uuid: Uuid) -> Option<&mut Entry> {
        self.entries.get_mut(uuid)
    }

    /// Stores an entry and returns the one that it replaces.
    pub(super) fn put(&mut self, mut entry: Entry) -> Option<Entry> {
        let uuid = entry.member.uuid;
        let old = self.get(uuid).cloned();
        self.revision += 1;
        (entry.hash, entry.revision) = (entry.compute_hash(), self.revision);
        self.update_derived(uuid, old.as_ref(), Some(&entry));
        self.entries.insert(entry);
        old
    }

    pub(super) fn remove(&mut self, uuid: Uuid) -> Option<Entry> {
        let old = self.entries.remove(uuid);
        self.update_derived(uuid, old.as_ref(), None);
        old
    }

    fn update_derived(&mut self, uuid: Uuid, old: Option<&Entry>, new: Option<&Entry>) {
        let [old_hash, new_hash] = [old, new].map(|entry| entry.map_or(0, Entry::hash));
        self.digest = self.digest.wrapping_sub(old_hash).wrapping_add(new_hash);
        let [old_hash, new_hash] = [old, new]
            .map(|entry| entry.filter(|it| it.member.addr.is_ipv6()).map_or(0, Entry::hash));
        self.ipv6_digest = self.ipv6_digest.wrapping_sub(old_hash).wrapping_add(new_hash);
        let [old_hash, new_hash] = [old, new].map(|entry| entry.map_or(0, Entry::uuid_hash));
        self.uuid_sum = self.uuid_sum.wrapping_sub(old_hash).wrapping_add(new_hash);
        let [leaves, joins] = [old, new].map(|entry| entry.and_then(Entry::list));
        if leaves == joins {
            return;
        }
        for (is_native, list) in [(true, &mut self.natives), (false, &mut self.others)] {
            match list.binary_search(&uuid) {
                Ok(place) => _ = list.remove(place),
                Err(place) if joins == Some(is_native) => list.insert(place, uuid),
                Err(_) => {}
            }
        }
    }
}
