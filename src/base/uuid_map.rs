//! A compact map for values that contain their own UUID.
//!
//! Values keep their slot until removed, so a cursor survives changes, and iteration order depends
//! only on the order of operations, never on hashing. It holds up to 65,536 values.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use uuid::Uuid;

pub(crate) trait HasUuid {
    fn uuid(&self) -> Uuid;
}

pub(crate) struct UuidMap<T> {
    slots: Vec<Option<T>>,
    vacant: Vec<u16>,
    index: HashTable<u16>,
    hasher: RandomState,
}

impl<T> Default for UuidMap<T> {
    fn default() -> Self {
        let hasher = RandomState::default();
        UuidMap { slots: Vec::new(), vacant: Vec::new(), index: HashTable::new(), hasher }
    }
}

impl<T: HasUuid> UuidMap<T> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// One past the highest slot ever used.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn at(&self, slot: usize) -> Option<&T> {
        self.slots.get(slot)?.as_ref()
    }

    #[inline]
    pub fn slot_of(&self, uuid: Uuid) -> Option<usize> {
        let holds = |&slot: &u16| self.at(slot as usize).is_some_and(|value| value.uuid() == uuid);
        self.index.find(self.hasher.hash_one(uuid.as_u128()), holds).map(|&slot| slot as usize)
    }

    #[inline]
    pub fn get(&self, uuid: Uuid) -> Option<&T> {
        self.at(self.slot_of(uuid)?)
    }

    pub fn get_mut(&mut self, uuid: Uuid) -> Option<&mut T> {
        let slot = self.slot_of(uuid)?;
        self.slots[slot].as_mut()
    }

    /// Stores a value, in place of any with the same UUID, and returns its slot.
    pub fn insert(&mut self, value: T) -> usize {
        let uuid = value.uuid();
        let slot = self.slot_of(uuid).unwrap_or_else(|| self.claim_slot(uuid));
        self.slots[slot] = Some(value);
        slot
    }

    fn claim_slot(&mut self, uuid: Uuid) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            let slot = u16::try_from(self.slots.len()).expect("no table has so many members");
            self.slots.push(None);
            slot
        });
        let hash = |uuid: Uuid| self.hasher.hash_one(uuid.as_u128());
        let rehash = |&slot: &u16| self.slots[slot as usize].as_ref().map_or(0, |v| hash(v.uuid()));
        self.index.insert_unique(hash(uuid), slot, rehash);
        slot as usize
    }

    pub fn remove(&mut self, uuid: Uuid) -> Option<T> {
        let slot = self.slot_of(uuid)? as u16;
        let hash = self.hasher.hash_one(uuid.as_u128());
        self.index.find_entry(hash, |&other| other == slot).ok()?.remove();
        self.vacant.push(slot);
        self.slots[slot as usize].take()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }
}
