//! What the real driver does to keep a voter's record, as operations on the simulated disk.

use super::disk::{Disk, DiskOp};
use crate::ElectionOptions;

/// A host has one directory, whatever `state_dir` says.
pub(super) fn file_name(options: &ElectionOptions) -> String {
    format!("{}.election", options.name)
}

/// The last run may have died between its rename and its sync, so the directory is synced first.
pub(super) fn load(disk: &mut Disk, options: &ElectionOptions) -> Option<Vec<u8>> {
    disk.apply(DiskOp::SyncDir).expect("it names no file and takes no space");
    disk.read(&file_name(options)).map(<[u8]>::to_vec)
}

/// Replaces the file atomically.
pub(super) fn save(options: &ElectionOptions, record: Vec<u8>) -> [DiskOp; 6] {
    let name = file_name(options);
    let draft = [&name, ".new"].concat();
    [
        DiskOp::Remove(draft.clone()),
        DiskOp::Create(draft.clone()),
        DiskOp::Append(draft.clone(), record),
        DiskOp::Sync(draft.clone()),
        DiskOp::Rename(draft, name),
        DiskOp::SyncDir,
    ]
}
