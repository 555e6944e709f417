//! One save: the operations that the driver runs on a voter's files, in order.
//!
//! Its frames share their values with the log, and are encoded only when the operations are asked for.
//! A driver does that on the disk's thread, since many megabytes would hold the node's lock too long.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::file::{End, Item};
use crate::base::disk::DiskOp;

/// Where a file ends after a frame, which is known once that is encoded.
#[derive(Clone)]
pub(super) struct PendingEnd(Arc<OnceLock<End>>);

impl From<End> for PendingEnd {
    fn from(end: End) -> PendingEnd {
        PendingEnd(Arc::new(end.into()))
    }
}

impl PendingEnd {
    pub fn get(&self) -> End {
        self.0.get().expect("a save that has succeeded was encoded").clone()
    }
}

/// Whether a seal follows a frame, and on which side of its sync.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seal {
    None,
    BeforeSync,
    AfterSync,
}

enum Step {
    Op(DiskOp),
    /// Without `after`, the file is empty.
    Frame {
        name: String,
        after: Option<Box<End>>,
        items: Vec<Item>,
        seal: Seal,
        end: PendingEnd,
    },
}

#[derive(Default)]
pub(crate) struct Save(Vec<Step>);

impl Save {
    pub(super) fn extend(&mut self, ops: impl IntoIterator<Item = DiskOp>) {
        self.0.extend(ops.into_iter().map(Step::Op));
    }

    /// Appends a frame to a file that ends at `after`, and syncs it.
    pub(super) fn add_frame(
        &mut self,
        name: &str,
        after: Option<End>,
        items: Vec<Item>,
        seal: Seal,
    ) -> PendingEnd {
        let end = PendingEnd(Arc::default());
        self.0.push(Step::Frame {
            name: name.into(),
            after: after.map(Box::new),
            items,
            seal,
            end: end.clone(),
        });
        end
    }

    pub fn syncs(&self) -> usize {
        let is_sync = |step: &&Step| {
            matches!(step, Step::Frame { .. } | Step::Op(DiskOp::Sync(_) | DiskOp::SyncDir))
        };
        self.0.iter().filter(is_sync).count()
    }

    pub fn into_ops(self) -> Vec<DiskOp> {
        let mut ops = Vec::new();
        for step in self.0 {
            match step {
                Step::Op(op) => ops.push(op),
                Step::Frame { name, after, items, seal, end: pending } => {
                    let (mut frame, mut late_seal) = (Vec::new(), Vec::new());
                    let mut end = after.map_or_else(|| End::start(&mut frame), |after| *after);
                    end.write_frame(&mut frame, &items);
                    match seal {
                        Seal::None => {}
                        Seal::BeforeSync => end.write_seal(&mut frame),
                        Seal::AfterSync => end.write_seal(&mut late_seal),
                    }
                    ops.extend([DiskOp::Append(name.clone(), frame), DiskOp::Sync(name.clone())]);
                    ops.extend(
                        (seal == Seal::AfterSync).then_some(DiskOp::Append(name, late_seal)),
                    );
                    pending.0.get_or_init(|| end);
                }
            }
        }
        ops
    }
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a save with {} syncs", self.syncs())
    }
}
