//! What a request yields, as C sees it.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::args::required;
use super::exported::{Exported, terminate};
use super::status::{guard, swimring_status};
use super::{lock_info, ring_info};
use crate::{Answer, MapEntry, Owner, Reply, Result, StorageInfo, StorageKind, Update};

/// What an entry says. A list has only the first kind.
#[repr(C)]
pub enum swimring_entry_kind {
    /// `key` has `value`.
    SWIMRING_ENTRY_VALUE = 0,
    /// `key` is gone.
    SWIMRING_ENTRY_DELETED = 1,
    /// A watch has reported all present values: at its start, and after it had fallen behind.
    SWIMRING_ENTRY_CAUGHT_UP = 2,
}
use swimring_entry_kind::*;

/// A key of a map, or news from a watch. Fields that its kind does not name are empty, not null.
#[repr(C)]
pub struct swimring_entry {
    /// What it says.
    pub kind: swimring_entry_kind,
    /// The key.
    pub key: *const c_char,
    /// Bytes, followed by a zero that `value_size` does not count.
    pub value: *const u8,
    /// Their size.
    pub value_size: usize,
    /// The version of the put or the delete.
    pub version: u64,
}

/// What takes up a group's storage.
#[repr(C)]
pub enum swimring_storage_kind {
    /// A channel.
    SWIMRING_STORAGE_CHANNEL = 0,
    /// A map that has keys.
    SWIMRING_STORAGE_MAP = 1,
}
use swimring_storage_kind::*;

/// How much a channel or a map stores.
#[repr(C)]
pub struct swimring_storage_info {
    /// Which of the two it is.
    pub kind: swimring_storage_kind,
    /// Its name.
    pub name: *const c_char,
    /// The messages that a channel keeps, or the keys of a map.
    pub count: u64,
    /// What those messages count for against `keep`, with the checkpoint; or the keys and their values.
    pub bytes: u64,
}

/// What a request yields. Its function says what the fields mean. What they point at lives as long
/// as the answer.
#[repr(C)]
#[derive(Default)]
pub struct swimring_answer {
    /// A number.
    pub number: u64,
    /// Bytes, followed by a zero that `data_size` does not count.
    pub data: *const u8,
    /// Their size.
    pub data_size: usize,
    /// If not null, `number` entries of a map.
    pub entries: *const swimring_entry,
    /// If not null, `number` channels and maps.
    pub storage: *const swimring_storage_info,
}

/// The array that an answer points at.
#[allow(dead_code, reason = "C reads them")]
pub(super) enum Array {
    None,
    Entries(Vec<swimring_entry>),
    Storage(Vec<swimring_storage_info>),
}

/// An answer, and the memory that it points at.
pub(super) type Described = (swimring_answer, Vec<u8>, Array);

type Owned = Exported<swimring_answer, (Vec<u8>, Array)>;

pub(super) fn describe(answer: Answer) -> Described {
    match answer {
        Answer::Reply(Reply { data, hops }) => with_data(hops, data),
        Answer::Owners { owners, hops } => {
            with_data(hops, owners.into_iter().flat_map(Owner::to_bytes).collect())
        }
        Answer::Fence(number)
        | Answer::Tickets(number)
        | Answer::Position(number)
        | Answer::Version(number) => with_data(number, Vec::new()),
        Answer::Holder(holder) => with_data(0, holder.map(Vec::from).unwrap_or_default()),
        Answer::Rings(rings) => with_data(rings.len() as u64, ring_info::encode(&rings)),
        Answer::Lock(info) => with_data(info.fence.unwrap_or(0), lock_info::encode(&info)),
        Answer::Existed(existed) => with_data(existed.into(), Vec::new()),
        Answer::Entry(Some(MapEntry { value, version, .. })) => with_data(version, value),
        Answer::Entries(entries) => with_entries(entries.into_iter().map(Update::Put).collect()),
        Answer::Storage(list) => with_storage(&list),
        Answer::Entry(None) | Answer::Done => with_data(0, Vec::new()),
    }
}

fn with_data(number: u64, mut storage: Vec<u8>) -> Described {
    let (data, data_size) = terminate(&mut storage);
    (swimring_answer { number, data, data_size, ..Default::default() }, storage, Array::None)
}

/// The keys and values share one allocation, each with a zero after it.
pub(super) fn with_entries(updates: Vec<Update>) -> Described {
    let fields = updates.iter().map(|update| match update {
        Update::Put(it) => (SWIMRING_ENTRY_VALUE, it.key.as_bytes(), &it.value[..], it.version),
        Update::Deleted { key, version } => {
            (SWIMRING_ENTRY_DELETED, key.as_bytes(), &[][..], *version)
        }
        Update::CaughtUp => (SWIMRING_ENTRY_CAUGHT_UP, &[][..], &[][..], 0),
    });
    let parts = fields.clone().flat_map(|(_, key, value, _)| [key, &[0], value, &[0]]);
    let storage = parts.collect::<Vec<_>>().concat();
    let mut rest = &storage[..];
    let mut skip = |size: usize| {
        let start = rest.as_ptr();
        rest = &rest[size + 1..];
        start
    };
    let entries = fields.map(|(kind, key, value, version)| {
        let (key, value, value_size) = (skip(key.len()).cast(), skip(value.len()), value.len());
        swimring_entry { kind, key, value, value_size, version }
    });
    let entries: Vec<_> = entries.collect();
    let (empty, ..) = with_data(entries.len() as u64, Vec::new());
    (swimring_answer { entries: entries.as_ptr(), ..empty }, storage, Array::Entries(entries))
}

/// The names share one allocation, each with a zero after it.
fn with_storage(list: &[StorageInfo]) -> Described {
    let names: Vec<u8> = list.iter().flat_map(|info| info.name.bytes().chain([0])).collect();
    let mut rest = &names[..];
    let describe = |&StorageInfo { kind, ref name, count, bytes }| {
        let kind = match kind {
            StorageKind::Channel => SWIMRING_STORAGE_CHANNEL,
            StorageKind::Map => SWIMRING_STORAGE_MAP,
        };
        let start = rest.as_ptr();
        rest = &rest[name.len() + 1..];
        swimring_storage_info { kind, name: start.cast(), count, bytes }
    };
    let array: Vec<_> = list.iter().map(describe).collect();
    let (empty, ..) = with_data(array.len() as u64, Vec::new());
    (swimring_answer { storage: array.as_ptr(), ..empty }, names, Array::Storage(array))
}

/// An answer of bytes and a number.
pub(super) fn bytes(number: u64, data: Vec<u8>) -> Answer {
    Answer::Reply(Reply { data, hops: number })
}

pub(super) fn export((public, data, array): Described) -> *mut swimring_answer {
    Owned { public, storage: (data, array) }.into_raw()
}

/// Runs the body of a function that gives an answer to free.
pub(super) fn answered(
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
    body: impl FnOnce() -> Result<Answer>,
) -> swimring_status {
    guard(|| {
        required(answer, "answer")?.write(export(describe(body()?)));
        Ok(())
    })
}

/// Frees an answer that a function gave. The one inside an event goes with its event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_answer_free(answer: *mut swimring_answer) {
    // SAFETY: the caller passes an answer of ours once.
    unsafe { Owned::free(answer) };
}
