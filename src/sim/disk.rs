//! A host's disk: one directory of files, with a page cache that a power cut may lose.
//!
//! It promises what POSIX does and no more. A file's bytes are durable once the file is synced, and
//! its name once the directory is. A rename is atomic. It knows nothing of what the files hold.

use std::collections::{BTreeMap, VecDeque};
use std::io::{ErrorKind, Result};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::random::{chance, log_uniform};
use crate::{DiskOp, Time};

type Inode = u64;

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    /// How many of the bytes are durable.
    synced: usize,
    /// The durable bytes that followed those, until a truncation that is not yet synced.
    truncated: Vec<u8>,
    /// After a failed sync Linux marks the pages clean, so no later sync writes these bytes.
    never_written: Range<usize>,
}

/// An atomic change of the directory.
struct DirChange {
    unlink: Option<String>,
    link: Option<(String, Inode)>,
}

/// Operations that run in order, up to the first that fails.
struct Batch {
    tag: u64,
    ops: VecDeque<DiskOp>,
}

/// A simulated file system. Its settings may change at any time.
pub struct Disk {
    /// How long each sync takes. Other operations only touch the page cache, and take no time.
    pub sync_time: RangeInclusive<Duration>,
    /// How many bytes its files may hold together.
    pub capacity: usize,
    /// The chance that an operation fails.
    pub failure: f64,
    files: BTreeMap<Inode, File>,
    last_inode: Inode,
    names: BTreeMap<String, Inode>,
    durable_names: BTreeMap<String, Inode>,
    unsynced: Vec<DirChange>,
    queue: VecDeque<Batch>,
    /// When the sync at the head of the queue ends, once it has begun.
    sync_ends_at: Option<Time>,
    rng: StdRng,
}

impl Disk {
    pub(crate) fn new(seed: u64) -> Disk {
        Disk {
            sync_time: Duration::ZERO..=Duration::ZERO,
            capacity: usize::MAX,
            failure: 0.0,
            files: BTreeMap::new(),
            last_inode: 0,
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced: Vec::new(),
            queue: VecDeque::new(),
            sync_ends_at: None,
            rng: StdRng::seed_from_u64(seed),
        }
    }

    /// What a process would read from a file now.
    pub fn read(&self, name: &str) -> Option<&[u8]> {
        self.names.get(name).map(|inode| &self.files[inode].bytes[..])
    }

    /// The names of its files.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// Whether a power cut could change which file a name leads to.
    pub fn has_unsynced_names(&self) -> bool {
        !self.unsynced.is_empty()
    }

    /// Flips one random bit of a file.
    ///
    /// # Panics
    /// If the file is missing or empty.
    pub fn damage(&mut self, name: &str) {
        let bytes = &mut self.files.get_mut(&self.names[name]).expect("it has a name").bytes;
        let bit = self.rng.random_range(0..bytes.len() * 8);
        bytes[bit / 8] ^= 1 << (bit % 8);
    }

    /// Runs an operation at once. Only a lack of space or a wrong name makes it fail.
    pub fn apply(&mut self, op: DiskOp) -> Result<()> {
        match op {
            DiskOp::Create(name) if self.names.contains_key(&name) => {
                return Err(ErrorKind::AlreadyExists.into());
            }
            DiskOp::Create(name) => {
                self.last_inode += 1;
                self.files.insert(self.last_inode, File::default());
                self.change(DirChange { unlink: None, link: Some((name, self.last_inode)) });
            }
            DiskOp::Append(name, bytes) => {
                let used = self.names.values().map(|inode| self.files[inode].bytes.len()).sum();
                let fits = bytes.len().min(self.capacity.saturating_sub(used));
                self.file(&name)?.bytes.extend_from_slice(&bytes[..fits]);
                if fits < bytes.len() {
                    return Err(ErrorKind::StorageFull.into());
                }
            }
            DiskOp::Truncate(name, len) => self.file(&name)?.truncate(len),
            DiskOp::Sync(name) => self.file(&name)?.sync(),
            DiskOp::Rename(from, to) => {
                let inode = *self.names.get(&from).ok_or(ErrorKind::NotFound)?;
                self.change(DirChange { unlink: Some(from), link: Some((to, inode)) });
            }
            DiskOp::Remove(name) if !self.names.contains_key(&name) => {}
            DiskOp::Remove(name) => self.change(DirChange { unlink: Some(name), link: None }),
            DiskOp::SyncDir => self.sync_dir(),
        }
        Ok(())
    }

    fn file(&mut self, name: &str) -> Result<&mut File> {
        let file = self.names.get(name).and_then(|inode| self.files.get_mut(inode));
        file.ok_or(ErrorKind::NotFound.into())
    }

    fn change(&mut self, change: DirChange) {
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    fn sync_dir(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable_names));
        self.files.retain(|inode, _| self.names.values().any(|named| named == inode));
    }

    /// Does the part of an operation that may happen before an I/O error.
    fn fail(&mut self, op: DiskOp) -> Result<()> {
        match op {
            DiskOp::Append(name, mut bytes) => {
                bytes.truncate(self.rng.random_range(0..=bytes.len()));
                self.apply(DiskOp::Append(name, bytes))?;
            }
            DiskOp::Sync(name) => self.file(&name)?.fail_sync(),
            _ => {}
        }
        Err(std::io::Error::other("input/output error"))
    }

    /// Queues operations. [`Disk::poll`] gives their outcome with `tag`.
    pub(super) fn submit(&mut self, tag: u64, ops: impl Into<VecDeque<DiskOp>>) {
        self.queue.push_back(Batch { tag, ops: ops.into() });
    }

    /// Runs the queue until a batch ends or a sync must be waited for.
    pub(super) fn poll(&mut self, now: Time) -> Option<(u64, Result<()>)> {
        let mut outcome = Ok(());
        while let Some(op) = self.queue.front()?.ops.front().filter(|_| outcome.is_ok()) {
            if matches!(op, DiskOp::Sync(_) | DiskOp::SyncDir) {
                let begin = || now + log_uniform(&mut self.rng, &self.sync_time);
                self.sync_ends_at.get_or_insert_with(begin);
                self.sync_ends_at.take_if(|ends_at| *ends_at <= now)?;
            }
            let op = self.queue[0].ops.pop_front()?;
            let fails = chance(&mut self.rng, self.failure);
            outcome = if fails { self.fail(op) } else { self.apply(op) };
        }
        self.queue.pop_front().map(|batch| (batch.tag, outcome))
    }

    /// The true time at which [`Disk::poll`] is due.
    pub(super) fn deadline(&self) -> Time {
        self.sync_ends_at.unwrap_or(Time::NEVER)
    }

    /// Drops the operations that a process left undone. What it has written stays.
    pub(super) fn cancel(&mut self) {
        self.queue.clear();
        self.sync_ends_at = None;
    }

    /// Keeps what is durable, and a random part of the rest.
    pub(crate) fn cut_power(&mut self) {
        self.cancel();
        self.unsynced.retain(|_| self.rng.random());
        self.names.clone_from(&self.durable_names);
        self.unsynced.iter().for_each(|change| change.apply(&mut self.names));
        self.sync_dir();
        self.files.values_mut().for_each(|file| file.tear(&mut self.rng));
    }

    pub(super) fn wipe(&mut self) {
        self.files.clear();
        self.names.clear();
        self.durable_names.clear();
        self.unsynced.clear();
    }
}

impl DirChange {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        self.unlink.iter().for_each(|name| _ = names.remove(name));
        names.extend(self.link.clone());
    }
}

impl File {
    fn truncate(&mut self, len: usize) {
        if len < self.synced {
            self.truncated.splice(..0, self.bytes[len..self.synced].iter().copied());
            self.synced = len;
        }
        self.bytes.truncate(len);
        self.never_written = self.never_written.start.min(len)..self.never_written.end.min(len);
    }

    fn sync(&mut self) {
        self.synced = self.bytes.len();
        self.truncated.clear();
    }

    fn fail_sync(&mut self) {
        let start = self.never_written.clone().next().unwrap_or(self.synced);
        self.never_written = start..self.bytes.len();
    }

    fn tear(&mut self, rng: &mut StdRng) {
        self.bytes[std::mem::take(&mut self.never_written)].fill(0);
        if !self.truncated.is_empty() && rng.random() {
            self.bytes.truncate(self.synced);
            self.bytes.append(&mut self.truncated);
        } else if rng.random() {
            let len = rng.random_range(self.synced..=self.bytes.len());
            self.bytes.truncate(len);
            // Pages reach the disk in any order, so the part that survives may have a hole.
            let hole = rng.random_range(self.synced..=len);
            if rng.random() {
                self.bytes[hole..rng.random_range(hole..=len)].fill(0);
            }
        }
        self.sync();
    }
}
