//! What a node asks of a disk.

/// One system call on the directory or on a file in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskOp {
    /// Makes an empty file. It fails if the name is taken.
    Create(String),
    /// Adds bytes to a file. If it fails, some of them may have been added.
    Append(String, Vec<u8>),
    /// Shortens a file to this length.
    Truncate(String, usize),
    /// Makes a file's bytes durable.
    Sync(String),
    /// Moves a file from the first name to the second, in place of any file there.
    Rename(String, String),
    /// Removes a file, if there is one.
    Remove(String),
    /// Makes the directory's names durable.
    SyncDir,
}
