//! The file that holds a voter's record: locked, replaced atomically, and synced.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::limits::MAX_RECORD_BYTES;
use crate::{Error, Result};

/// A save of a closed election, or a process that is exiting, may hold the lock a moment longer.
const LOCK_TRIES: u32 = 50;
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// No record is this long, so a longer file is read only far enough to be found damaged.
const MAX_FILE: u64 = 2 * MAX_RECORD_BYTES as u64;

/// The right to read and replace one record. Dropping it gives that up.
pub(super) struct Store {
    /// Absolute, since the host may change its working directory.
    pub path: PathBuf,
    _lock: File,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_added_extension(suffix)
}

impl Store {
    /// Takes the lock, and returns what the file holds if there is one.
    pub fn open(path: &Path) -> Result<(Store, Option<Vec<u8>>)> {
        let dir = path.parent().expect("a record is in a directory");
        let unwritable = || Error::system(format!("write to state_dir {dir:?}"));
        fs::create_dir_all(dir).map_err(unwritable())?;
        let path = std::path::absolute(path).map_err(unwritable())?;
        let lock = File::create(beside(&path, "lock")).map_err(unwritable())?;
        take_lock(&lock, &path)?;
        let bytes = read(&path).map_err(Error::system(format!("read {path:?}")))?;
        if bytes.is_some() {
            // The last run may have died between its rename and its sync, and this one will answer
            // from what it has read.
            File::open(dir).and_then(|dir| dir.sync_all()).map_err(unwritable())?;
        }
        let draft = beside(&path, "new");
        fs::write(&draft, [0]).and_then(|()| fs::remove_file(&draft)).map_err(unwritable())?;
        Ok((Store { path, _lock: lock }, bytes))
    }
}

fn take_lock(lock: &File, path: &Path) -> Result<()> {
    for _ in 0..LOCK_TRIES {
        match lock.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY),
            Err(TryLockError::Error(error)) => {
                return Err(Error::system(format!("lock {path:?}"))(error));
            }
        }
    }
    Err(Error::Record(format!(
        "{path:?} is locked by a running member: stop it, or give each member its own state_dir"
    )))
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        // A link that leads nowhere is a missing volume, not a first start.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        file => file?.take(MAX_FILE).read_to_end(&mut bytes).and(Ok(Some(bytes))),
    }
}

/// Blocks until the record would survive a power cut. The caller holds the [`Store`].
pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (draft, is_first) = (beside(path, "new"), !path.exists());
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    let mut dirs = path.ancestors().skip(1).map(File::open);
    let dir = dirs.next().expect("a record is in a directory")?;
    if is_first {
        // The directories may be new too. One that cannot be synced was not made by us.
        dirs.flatten().for_each(|ancestor| _ = ancestor.sync_all());
    }
    fs::rename(&draft, path)?;
    dir.sync_all()
}
