//! The handles through which a host reads, writes and watches a map.

use std::fmt;
use std::time::Duration;

use super::Election;
use super::reader::Reader;
use crate::data::unreadable;
use crate::driver::handle::Handle;
use crate::map::check_name;
use crate::node::{ElectionId, Machine};
use crate::{Answer, MapEntry, PutOptions, RequestId, Result, SubscriptionId, Update};

/// Small durable settings that all members of an election share. Any thread may use it.
///
/// A write that fails with [`Error::Unconfirmed`](crate::Error::Unconfirmed) may have been applied,
/// or may still be, and so may one whose wait was interrupted. After any other error it was not.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, ElectionOptions, Error, Node, PutOptions, Uuid, Voters};
///
/// let (id, timeout) = (Uuid::from_u128(1), Duration::from_secs(20));
/// let node = Node::new(&Config::new().uuid(id).uri("127.0.0.1:0".parse().unwrap()))?;
/// let state_dir = tempfile::tempdir().unwrap();
/// let mut options = ElectionOptions::new(Voters::List(vec![id]));
/// options.state_dir = Some(state_dir.path().into());
/// let election = node.election(&options)?;
///
/// let settings = election.map("settings")?;
/// let if_absent = PutOptions::new().if_version(0);
/// let version = settings.put("colour", b"red", if_absent, timeout)?;
/// let second = settings.put("colour", b"blue", if_absent, timeout);
/// assert!(matches!(second, Err(Error::Conflict { version: found }) if found == version));
/// assert_eq!(settings.get("colour", timeout)?.unwrap().value, b"red");
/// # Ok::<(), swimring::Error>(())
/// ```
#[derive(Clone)]
pub struct Map {
    node: Handle,
    election: ElectionId,
    name: String,
}

/// Follows the keys of a map that have one prefix. Any thread may use it. Dropping it closes it.
///
/// [`Event::Readable`](crate::Event::Readable) says when it has updates.
#[derive(Debug)]
pub struct Watch(Reader);

impl Election {
    /// Names a map, and sends nothing. A map without keys costs nothing.
    pub fn map(&self, name: &str) -> Result<Map> {
        check_name(name)?;
        self.node.command(|machine| machine.check_has_storage(self.id))?;
        Ok(Map { node: self.node.clone(), election: self.id, name: name.into() })
    }
}

impl Map {
    /// The name that it was opened with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets a key, and returns its new version once a majority of the voters has synced it.
    pub fn put(
        &self,
        key: &str,
        value: &[u8],
        options: PutOptions,
        timeout: Duration,
    ) -> Result<u64> {
        let answer = self
            .node
            .request(|node| node.put(self.election, (&self.name, key), value, options, timeout))?;
        answer.number().ok_or_else(unreadable)
    }

    /// [`Map::put`] without the wait. It yields an [`Answer::Version`].
    pub fn start_put(
        &self,
        key: &str,
        value: &[u8],
        options: PutOptions,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.node.batched_command(|machine| {
            machine.put(self.election, (&self.name, key), value, options, timeout)
        })
    }

    /// Reads a key from the leader. It sees every write that had returned when it was called.
    pub fn get(&self, key: &str, timeout: Duration) -> Result<Option<MapEntry>> {
        match self.node.request(|machine| machine.get(self.election, (&self.name, key), timeout))? {
            Answer::Entry(entry) => Ok(entry),
            _ => unreachable!("a get is answered with an entry"),
        }
    }

    /// [`Map::get`] without the wait. It yields an [`Answer::Entry`].
    pub fn start_get(&self, key: &str, timeout: Duration) -> Result<RequestId> {
        self.node.batched_command(|machine| machine.get(self.election, (&self.name, key), timeout))
    }

    /// Deletes a key, and returns whether it existed.
    pub fn delete(&self, key: &str, if_version: Option<u64>, timeout: Duration) -> Result<bool> {
        let answer = self.node.request(|machine| {
            machine.delete_key(self.election, (&self.name, key), if_version, timeout)
        })?;
        Ok(answer == Answer::Existed(true))
    }

    /// [`Map::delete`] without the wait. It yields an [`Answer::Existed`].
    pub fn start_delete(
        &self,
        key: &str,
        if_version: Option<u64>,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.node.batched_command(|machine| {
            machine.delete_key(self.election, (&self.name, key), if_version, timeout)
        })
    }

    /// The keys that start with `prefix`, in order. A list of up to 128 KiB shows one moment. A longer
    /// one is read in pages, each of which does.
    pub fn list(&self, prefix: &str, timeout: Duration) -> Result<Vec<MapEntry>> {
        match self.node.request(|node| node.list(self.election, (&self.name, prefix), timeout))? {
            Answer::Entries(entries) => Ok(entries),
            _ => unreachable!("a list is answered with entries"),
        }
    }

    /// [`Map::list`] without the wait. It yields an [`Answer::Entries`].
    pub fn start_list(&self, prefix: &str, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.list(self.election, (&self.name, prefix), timeout))
    }

    /// Reports the present values of the keys that start with `prefix`, and then each change. It does
    /// not wait, and goes on trying for as long as there is no leader.
    pub fn watch(&self, prefix: &str) -> Result<Watch> {
        let id = self.node.command(|machine| machine.watch(self.election, (&self.name, prefix)))?;
        Ok(Watch(Reader::new(self.node.clone(), self.election, id)))
    }
}

impl Watch {
    /// What [`Event::Readable`](crate::Event::Readable) names.
    pub fn id(&self) -> SubscriptionId {
        self.0.id
    }

    /// Takes the next updates, waiting up to `timeout` for at least one. With a timeout of zero it
    /// never blocks. If more are ready, another event follows. An error ends the watch.
    pub fn recv(&self, timeout: Duration) -> Result<Option<Vec<Update>>> {
        self.0.recv(timeout, Machine::take_updates)
    }

    /// Ends it, and any wait for it on another thread.
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Map").field(&self.name).finish()
    }
}
