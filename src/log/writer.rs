//! Decides what to write to a voter's file.
//!
//! One save runs at a time, and the next takes in all that has changed meanwhile, under one sync. A
//! file that has grown too long is compacted: a draft gets a snapshot, a piece with each save, and
//! then the entries since, and is renamed over it.

use std::fmt;
use std::sync::Arc;

use uuid::Uuid;

use super::entry::{Base, HardState, LogId};
use super::file::{End, Item, Owner, Stored};
use super::group_id::{Binding, GroupId};
use super::memory::{Log, Sizes};
use super::save::{PendingEnd, Save, Seal};
use super::state::Key;
use super::voter_set::VoterSet;
use crate::base::disk::DiskOp;
use crate::base::safety::Rule;
use crate::{Error, Result};

/// A piece of a snapshot is at least this many batches: enough to be worth a sync.
const BATCHES_PER_PIECE: usize = 8;
/// How far a recovery raises the term, to clear the terms that only the lost voters knew.
const RECOVERY_JUMP: u64 = 1_000_000;

/// A draft has the name of the file that it replaces, and this extension.
pub(crate) const DRAFT_EXTENSION: &str = "new";

pub(crate) fn file_name(election: &str) -> String {
    format!("{election}.election")
}

/// The file that will replace the present one.
struct Draft {
    /// `None` while it is empty.
    end: Option<PendingEnd>,
    base: Base,
    /// The last value written.
    after: Option<Key>,
    /// Where the log ended then.
    last_index: u64,
    /// Set once it is whole, with the hard state that it has. Only the rename is left.
    finished: Option<HardState>,
}

/// What the save under way will have achieved.
enum Running {
    /// The file has this end, hard state and all entries.
    Save(PendingEnd, HardState),
    /// The same, but by a rename, which may have happened even if the save fails.
    Rename(PendingEnd, HardState),
    Nothing,
}

pub(crate) struct Writer {
    owner: Owner,
    /// `None` while there is no file that can be added to.
    end: Option<End>,
    /// The hard state in the file, which is not known to be durable while `needs_repair`.
    hard_state: HardState,
    /// Whether the file may have bytes past its end, or bytes that are not durable.
    needs_repair: bool,
    /// Whether a write is due although nothing has changed.
    needs_sync: bool,
    /// A snapshot is not taken again until the file is this long.
    compact_after: usize,
    draft: Option<Draft>,
    running: Option<Running>,
}

impl Writer {
    /// For a voter without a file, which gets one with its first term.
    pub fn blank(owner: Owner, hard_state: HardState) -> Writer {
        Writer {
            owner,
            end: None,
            hard_state,
            needs_repair: false,
            needs_sync: false,
            compact_after: 0,
            draft: None,
            running: None,
        }
    }

    pub fn open(stored: Stored) -> (Writer, HardState, Log) {
        let Stored { owner, hard_state, mut log, end, .. } = stored;
        if end.is_some() {
            // The last run may have died before its sync, so the first save makes these durable.
            log.begin_save();
        }
        let (needs_repair, needs_sync) = (end.is_some(), end.is_none());
        (
            Writer { end, needs_repair, needs_sync, ..Writer::blank(owner, hard_state) },
            hard_state,
            log,
        )
    }

    pub fn file_size(&self) -> usize {
        self.end.as_ref().map_or(0, |end| end.len)
    }

    /// The entries after this index are still to be written.
    pub fn needed_after(&self, log: &Log) -> u64 {
        self.draft
            .as_ref()
            .map_or(log.saved_index(), |draft| draft.base.last.index.min(log.saved_index()))
    }

    /// Has the next save write and sync something, to time the disk.
    pub fn probe(&mut self) {
        self.needs_sync = true;
    }

    /// The log has been replaced by a leader's snapshot, so a draft of the old one is useless.
    pub fn drop_draft(&mut self) {
        self.draft = None;
    }

    /// Whether a write has failed, and has not been made up for yet.
    pub fn has_backlog(&self) -> bool {
        self.needs_sync
    }

    /// Whether [`Writer::poll`] has a save. A member that has never taken part in a term needs no file.
    pub fn is_due(&self, hard_state: &HardState, log: &Log) -> bool {
        self.running.is_none()
            && hard_state.term > 0
            && (self.has_changes(hard_state, log) || self.needs_repair || self.draft.is_some())
    }

    fn has_changes(&self, hard_state: &HardState, log: &Log) -> bool {
        self.needs_sync || self.hard_state != *hard_state || log.saved_id() != Some(log.last())
    }

    /// The next save, which [`Writer::finish`] must follow. Only if [`Writer::is_due`].
    pub fn poll(&mut self, hard_state: &HardState, log: &mut Log) -> Save {
        let (name, mut save) = (file_name(&self.owner.election), Save::default());
        let draft_name = format!("{name}.{DRAFT_EXTENSION}");
        if let Some(end) = self.end.clone().filter(|_| self.needs_repair) {
            // After a failed sync the kernel may never write the seal, unless it is written again.
            save.extend([
                DiskOp::Remove(draft_name),
                DiskOp::Truncate(name.clone(), end.len - end.seal.len()),
                DiskOp::Append(name.clone(), end.seal.clone()),
                DiskOp::Sync(name),
                DiskOp::SyncDir,
            ]);
            self.running = Some(Running::Save(end.into_synced().into(), self.hard_state));
            return save;
        }
        if let Some(Draft { end: Some(end), finished: Some(saved), .. }) =
            self.draft.take_if(|draft| draft.finished.is_some())
        {
            self.running = Some(Running::Rename(end, saved));
            save.extend([DiskOp::Rename(draft_name, name), DiskOp::SyncDir]);
            return save;
        }
        self.running = Some(self.append(hard_state, log, &name, &mut save));
        let (state, Sizes { retained, slack, .. }) = (log.state().bytes(), log.sizes);
        let longest = (2 * state + retained + slack.min(4 * state)).max(self.compact_after);
        let is_appendable = self.end.as_ref().is_some_and(|end| end.len <= longest);
        if self.draft.is_some() || !is_appendable || log.saved_id().is_none() {
            self.continue_draft(hard_state, log, &draft_name, &mut save);
        }
        save
    }

    /// Entries that only a snapshot can bring are left to the draft.
    fn append(
        &self,
        hard_state: &HardState,
        log: &mut Log,
        name: &str,
        save: &mut Save,
    ) -> Running {
        let entries = log.saved_id().filter(|&saved| saved != log.last());
        let is_due = self.needs_sync || self.hard_state != *hard_state || entries.is_some();
        let Some(end) = self.end.clone().filter(|_| is_due) else { return Running::Nothing };
        let mut items = vec![Item::HardState(*hard_state)];
        if let Some(saved) = entries {
            items.push(entries_after(log, saved));
            log.begin_save();
        }
        Running::Save(save.add_frame(name, Some(end), items, Seal::AfterSync), *hard_state)
    }

    fn continue_draft(
        &mut self,
        hard_state: &HardState,
        log: &mut Log,
        name: &str,
        save: &mut Save,
    ) {
        let mut items = Vec::new();
        // The entries that would repair this snapshot have been dropped.
        self.draft.take_if(|draft| log.id_at(draft.base.last.index).is_none());
        let draft = self.draft.get_or_insert_with(|| {
            save.extend([DiskOp::Remove(name.into()), DiskOp::Create(name.into())]);
            items.push(Item::Owner(self.owner.clone()));
            Draft {
                end: None,
                base: log.base(),
                after: None,
                last_index: log.last().index,
                finished: None,
            }
        });
        let pace = log.snapshot_pace(std::mem::replace(&mut draft.last_index, log.last().index));
        let size = pace.max(log.sizes.batch * BATCHES_PER_PIECE);
        let values = log.state().chunk(draft.after.as_ref(), size);
        draft.after =
            values.last().map(|last| (last.table, last.name.clone())).or(draft.after.take());
        items.push(Item::Values(values));
        if log.state().chunk(draft.after.as_ref(), 0).is_empty() {
            let base =
                if Rule::ReplayOverSnapshot.is_on() { draft.base.clone() } else { log.base() };
            let entries = entries_after(log, base.last);
            items.extend([Item::Base(base), Item::HardState(*hard_state), entries]);
            draft.finished = Some(*hard_state);
            log.begin_save();
        }
        // The rename comes after the sync, so the seal can come before it.
        let seal = if draft.finished.is_some() { Seal::BeforeSync } else { Seal::None };
        draft.end =
            Some(save.add_frame(name, draft.end.as_ref().map(PendingEnd::get), items, seal));
    }

    /// Takes the outcome of the save. Returns the hard state, if that save has made it durable.
    pub fn finish(&mut self, has_succeeded: bool, log: &mut Log) -> Option<HardState> {
        let running = self.running.take()?;
        if !has_succeeded {
            let was_repair = self.needs_repair;
            // A file that cannot be repaired, or may have been replaced, is written anew.
            self.end.take_if(|_| was_repair || matches!(running, Running::Rename(..)));
            (self.needs_repair, self.needs_sync) = (self.end.is_some(), true);
            // A full disk may still have room for entries.
            if self.draft.take().is_some() {
                self.compact_after = self.file_size() + log.sizes.retained;
            }
            if !was_repair {
                log.cancel_save();
            }
            return None;
        }
        let is_renamed = matches!(running, Running::Rename(..));
        let (Running::Save(end, saved) | Running::Rename(end, saved)) = running else {
            return None;
        };
        // A draft that is whole has entries that count only once it is renamed.
        if is_renamed || log.saved_id().is_some() || self.needs_repair {
            log.end_save();
        }
        if is_renamed {
            self.compact_after = 0;
        }
        self.needs_sync &= std::mem::take(&mut self.needs_repair);
        (self.end, self.hard_state) = (Some(end.get()), saved);
        Some(saved)
    }
}

fn entries_after(log: &Log, after: LogId) -> Item {
    let entries = log.entries_after(after.index, usize::MAX);
    Item::Entries { after: after.index, entries, commit: log.commit_index() }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a file of {} bytes", self.file_size())
    }
}

/// Rewrites a stopped voter's file as the newest log of a group with these voters. Only its owner
/// counts at first, and a leader adds the others as they answer.
pub(crate) fn recover(stored: Stored, voters: &[Uuid]) -> Result<Vec<DiskOp>> {
    let Stored { owner, mut hard_state, mut log, .. } = stored;
    if !voters.contains(&owner.uuid) {
        return Err(Error::invalid(format!(
            "voters must include {}, whose record this is",
            owner.uuid
        )));
    }
    if let Binding::Superseded { own, by } = hard_state.binding {
        // The operator has chosen this group, so it becomes the older of the two.
        let group = GroupId { founded_at: by.founded_at.saturating_sub(1), ..own };
        hard_state.binding = Binding::Bound(group);
    }
    hard_state.term = hard_state.term.saturating_add(RECOVERY_JUMP);
    log.commit(log.last().index);
    let (config_version, group) = (log.voters().config_version, log.voters().group);
    let listed = VoterSet {
        config_version,
        group: hard_state.binding.group().or(group),
        ..VoterSet::listed(voters)
    };
    let voters = Arc::new(listed.with(owner.uuid, Some(hard_state.disk)));
    let last = LogId { term: hard_state.term, index: log.last().index + 1 };
    let mut state = log.state().clone();
    state.count_recovery();
    let mut log = Log::new(Base { last, is_committed: true, voters }, state, log.sizes);
    let (mut writer, mut ops) = (Writer::blank(owner, hard_state), Vec::new());
    while writer.is_due(&hard_state, &log) {
        ops.extend(writer.poll(&hard_state, &mut log).into_ops());
        writer.finish(true, &mut log);
    }
    Ok(ops)
}
