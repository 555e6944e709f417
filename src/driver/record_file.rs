//! The system calls that carry out saves on a voter's record.
//!
//! The sync of a file that has grown must also write its size and its blocks' places, which takes about
//! as long again. So during a burst of saves the file is *padded* with zeros, which later saves
//! overwrite. A reader takes them for a torn write.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Advice, fadvise};

use super::store::{beside, directory, follow_link, remove};
use crate::DiskOp;
use crate::log::DRAFT_EXTENSION;

/// A burst starts after this many saves, and ends with this long a pause.
const BURST_SAVES: u32 = 16;
pub(super) const BURST_PAUSE: Duration = Duration::from_millis(50);
const PADDING: usize = 256 << 10;
/// For a larger save, writing the zeros costs more than it saves. And the file then leaves the page cache.
const LARGE_SAVE: usize = 16 << 10;

/// Where a file's content ends, and where the file does with its padding.
#[derive(Clone, Copy)]
struct Ends {
    content: u64,
    file: u64,
}

impl Ends {
    fn at(length: u64) -> Option<Ends> {
        Some(Ends { content: length, file: length })
    }
}

/// Whoever uses it holds the record's [`Store`](super::store::Store).
pub(crate) struct RecordFile {
    pub path: PathBuf,
    /// Those of the record and of its draft. They are known once the file is created or truncated.
    ends: [Option<Ends>; 2],
    saves_in_burst: u32,
}

const RECORD: usize = 0;
const DRAFT: usize = 1;

fn which(name: &str) -> usize {
    if name.ends_with(DRAFT_EXTENSION) { DRAFT } else { RECORD }
}

impl RecordFile {
    pub fn new(path: PathBuf) -> RecordFile {
        RecordFile { path, ends: [None; 2], saves_in_burst: 0 }
    }

    /// Does the operations in order, up to the first that fails.
    pub fn run(&mut self, ops: &[DiskOp]) -> io::Result<()> {
        self.saves_in_burst = self.saves_in_burst.saturating_add(1);
        // The repair of a full disk must not be padded.
        self.try_run(ops).inspect_err(|_| self.saves_in_burst = 0)
    }

    fn try_run(&mut self, ops: &[DiskOp]) -> io::Result<()> {
        // The record may have been moved, and a link left, since it was opened.
        let record = follow_link(&self.path)?;
        let paths = [record.clone(), beside(&record, DRAFT_EXTENSION)];
        // Only the descriptor that wrote is sure to be told of a failed write-back.
        let mut last: Option<(usize, File)> = None;
        let mut written = 0;
        for op in ops {
            if let DiskOp::Append(name, _) | DiskOp::Truncate(name, _) | DiskOp::Sync(name) = op
                && last.as_ref().is_none_or(|&(open, _)| open != which(name))
            {
                last = Some((which(name), File::options().write(true).open(&paths[which(name)])?));
            }
            let file = || last.as_ref().map(|(_, file)| file).expect("it was just opened");
            match op {
                DiskOp::Append(name, bytes) => {
                    self.append(which(name), file(), bytes)?;
                    written += bytes.len();
                }
                DiskOp::Truncate(name, length) => {
                    file().set_len(*length as u64)?;
                    self.ends[which(name)] = Ends::at(*length as u64);
                }
                DiskOp::Sync(name) => {
                    let is_large = std::mem::take(&mut written) >= LARGE_SAVE;
                    if !is_large && which(name) == RECORD {
                        self.pad(file());
                    }
                    file().sync_data()?;
                    if is_large {
                        self.drop_cached_pages(which(name), file());
                    }
                }
                DiskOp::Create(name) => {
                    last = Some((which(name), File::create_new(&paths[which(name)])?));
                    self.ends[which(name)] = Ends::at(0);
                }
                DiskOp::Remove(name) => remove(&paths[which(name)])?,
                DiskOp::Rename(from, to) => {
                    if !record.exists() {
                        // The directories may be new too. One that cannot be synced was not made by us.
                        let directories = record.ancestors().skip(2).flat_map(File::open);
                        directories.for_each(|directory| _ = directory.sync_all());
                    }
                    last = None;
                    // A rename that fails may still have happened.
                    let (ends, _) = (self.ends[which(from)].take(), self.ends[which(to)].take());
                    fs::rename(&paths[which(from)], &paths[which(to)])?;
                    self.ends[which(to)] = ends;
                }
                DiskOp::SyncDir => File::open(directory(&record))?.sync_all()?,
            }
        }
        Ok(())
    }

    fn append(&mut self, which: usize, file: &File, bytes: &[u8]) -> io::Result<()> {
        let Ends { content, file: end } =
            self.ends[which].take().ok_or_else(|| io::Error::other("its end is not known"))?;
        file.write_all_at(bytes, content)?;
        let content = content + bytes.len() as u64;
        self.ends[which] = Some(Ends { content, file: end.max(content) });
        Ok(())
    }

    fn pad(&mut self, file: &File) {
        let is_burst = self.saves_in_burst > BURST_SAVES;
        if let Some(ends) =
            self.ends[RECORD].as_mut().filter(|it| is_burst && it.file == it.content)
        {
            // A disk that is nearly full may still have room for the saves.
            ends.file += file.write_at(&vec![0; PADDING], ends.content).unwrap_or(0) as u64;
        }
    }

    /// Cuts any padding off, so that 0.1.0 can at least name the format of an idle voter's file.
    pub fn end_burst(&mut self) {
        self.saves_in_burst = 0;
        if let Some(ends) = self.ends[RECORD].as_mut().filter(|it| it.file > it.content) {
            ends.file = ends.content;
            // Zeros that stay do no harm.
            _ = File::options()
                .write(true)
                .open(&self.path)
                .and_then(|file| file.set_len(ends.content));
        }
    }

    /// The file is read only at a start, so a busy one would only crowd its host's data out of the page
    /// cache. Its last page stays, since the next write adds to that.
    fn drop_cached_pages(&self, which: usize, file: &File) {
        if let Some(length) = self.ends[which].and_then(|it| NonZeroU64::new(it.content - 1)) {
            // It is only advice, so the save has succeeded even if this does not.
            _ = fadvise(file, 0, Some(length), Advice::DontNeed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "default.election";

    #[test]
    fn saves_overwrite_the_padding_of_a_burst_and_its_end_cuts_that_off() {
        let dir = tempfile::tempdir().unwrap();
        let (path, draft) = (dir.path().join(NAME), format!("{NAME}.{DRAFT_EXTENSION}"));
        let (mut file, mut content) = (RecordFile::new(path.clone()), Vec::new());
        for round in 1..=3 {
            file.run(&[DiskOp::Create(draft.clone()), DiskOp::Append(draft.clone(), vec![round])])
                .unwrap();
            file.run(&[DiskOp::Rename(draft.clone(), NAME.into())]).unwrap();
            content = vec![round];
            for size in (1..=60).map(|n| n * n * 7 % 20_000).chain([PADDING, 1]) {
                let append = DiskOp::Append(NAME.into(), vec![round; size]);
                file.run(&[append, DiskOp::Sync(NAME.into())]).unwrap();
                content.resize(content.len() + size, round);
                let found = fs::read(&path).unwrap();
                assert!(found.strip_prefix(&content[..]).unwrap().iter().all(|&byte| byte == 0));
            }
            assert_eq!(fs::read(&path).unwrap().len(), content.len() + PADDING);
        }
        file.end_burst();
        assert_eq!(fs::read(&path).unwrap(), content);
        file.run(&[
            DiskOp::Truncate(NAME.into(), 1),
            DiskOp::Append(NAME.into(), vec![9]),
            DiskOp::Sync(NAME.into()),
        ])
        .unwrap();
        assert_eq!(fs::read(&path).unwrap(), [3, 9]);
    }
}
