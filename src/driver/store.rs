//! Finds, locks and reads the file that holds a voter's record.
//!
//! Symbolic links are followed first, so the lock and the temporary file lie beside the real file,
//! whichever way a member reaches it. A file that a rename cannot replace under all its names is
//! refused.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::limits::MAX_STORED_BYTES;
use crate::log::DRAFT_EXTENSION;
use crate::{Error, Result};

/// A save of a closed election, or a process that is exiting, may hold the lock a moment longer.
const LOCK_TRIES: u32 = 50;
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// A file is compacted at twice its state, and grows a little while that is done.
const MAX_FILE: u64 = 8 * MAX_STORED_BYTES as u64;

/// The right to read and replace one record. Dropping it gives that up.
pub(crate) struct Store {
    /// The real file. It is absolute, since the host may change its working directory.
    pub path: PathBuf,
    /// The directory that the host named, made absolute. It may hold only a link to `path`.
    pub state_dir: PathBuf,
    _lock: File,
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_added_extension(suffix)
}

pub(super) fn directory(path: &Path) -> &Path {
    path.parent().expect("a record is in a directory")
}

impl Store {
    /// Takes the lock, and returns what the file holds if there is one.
    pub fn open(path: &Path) -> Result<(Store, Option<Vec<u8>>)> {
        let unwritable = |path| Error::system(format!("write to state_dir {:?}", directory(path)));
        refuse_dangling_link(path)?;
        fs::create_dir_all(directory(path)).map_err(unwritable(path))?;
        let named = std::path::absolute(path).map_err(unwritable(path))?;
        let path = follow_link(&named).map_err(unwritable(path))?;
        // Not truncated, since it may be a link to a file that matters.
        let lock = File::options().append(true).create(true).open(beside(&path, "lock"));
        let lock = lock.map_err(unwritable(&path))?;
        take_lock(&lock, &path)?;
        let bytes = read(&path).map_err(Error::system(format!("read {path:?}")))?;
        if bytes.is_some() {
            check_replaceable(&path)?;
        }
        let temp = beside(&path, DRAFT_EXTENSION);
        let tried = remove(&temp).and_then(|()| File::create_new(&temp)?.write_all(&[0]));
        remove(&temp).and(tried).map_err(unwritable(&path))?;
        Ok((Store { path, state_dir: directory(&named).into(), _lock: lock }, bytes))
    }
}

/// A link that leads nowhere is a missing volume, not a first start: a blank record in its place
/// would repeat numbers.
fn refuse_dangling_link(path: &Path) -> Result<()> {
    let is_dangling = |path: &&Path| path.is_symlink() && matches!(path.try_exists(), Ok(false));
    let Some(link) = path.ancestors().find(is_dangling) else { return Ok(()) };
    Err(Error::Record(format!(
        "{link:?} is a link to {:?}, which is missing: mount its volume, or remove the link to \
         start without a record",
        fs::read_link(link).unwrap_or_default()
    )))
}

/// Links among the directories need no following: the record's neighbours go through them too.
pub(super) fn follow_link(path: &Path) -> io::Result<PathBuf> {
    if path.is_symlink() { path.canonicalize() } else { Ok(path.into()) }
}

/// Writing such a file in place is no way out, since a crash would tear it.
fn check_replaceable(path: &Path) -> Result<()> {
    let is_mounted = statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|file| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
    let fault = if is_mounted {
        "is mounted as a single file, which a save cannot replace: mount its directory instead"
    } else if path.metadata().is_ok_and(|file| file.nlink() > 1) {
        "has another hard link, which a save would leave stale: remove that, or make it a \
         symbolic link"
    } else {
        return Ok(());
    };
    Err(Error::Record(format!("{path:?} {fault}")))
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
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let length = Some(file.metadata()?.len()).filter(|&length| length <= MAX_FILE);
    let length = length.ok_or(ErrorKind::FileTooLarge)?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes).and(Ok(Some(bytes)))
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
