//! A voter's record that is reached through a link or a mount.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use swimring::{Election, ElectionOptions, Node, Result, Uuid, Voters};
use tempfile::{TempDir, tempdir};

use crate::support::{PATIENCE, assert_fails, config, isolated, sh};

const VOTER: [Uuid; 1] = [Uuid::from_u128(1)];

fn record(dir: &TempDir) -> PathBuf {
    dir.path().join("default.election")
}

fn open(dir: &Path) -> Result<(Election, Node)> {
    let node = Node::new(&config(1, "127.0.0.1:0"))?;
    let mut options = ElectionOptions::new(Voters::List(VOTER.into()));
    (options.state_dir, options.lease) = (Some(dir.into()), options.lease / 2);
    Ok((node.election(&options)?, node))
}

/// Runs the voter until it leads, and returns the term.
fn lead(dir: &TempDir) -> u64 {
    open(dir.path()).unwrap().0.wait_leader(PATIENCE).unwrap().term
}

fn volume_with_record() -> TempDir {
    let volume = tempdir().unwrap();
    lead(&volume);
    // Opening it again waits for any save that is still running.
    open(volume.path()).unwrap();
    volume
}

fn linked_to(target: &Path) -> TempDir {
    let dir = tempdir().unwrap();
    symlink(target, record(&dir)).unwrap();
    dir
}

#[test]
fn saves_and_recovery_reach_the_volume_through_a_chain_of_links() {
    let volume = volume_with_record();
    fs::rename(record(&volume), volume.path().join("other-name")).unwrap();
    symlink("other-name", record(&volume)).unwrap();
    let linked = || linked_to(&record(&volume));
    let first = lead(&linked());
    assert!(lead(&linked()) > first);
    Election::recover(linked().path(), "default", &VOTER).unwrap();
    assert!(lead(&volume) > 1_000_000);
}

#[test]
fn members_that_reach_one_record_by_different_links_exclude_each_other() {
    let volume = volume_with_record();
    let dirs = [(); 2].map(|()| linked_to(&record(&volume)));
    let _running = open(dirs[0].path()).unwrap();
    assert_fails(open(dirs[1].path()), "is locked");
    assert_fails(Election::recover(volume.path(), "default", &VOTER), "is locked");
}

#[test]
fn a_lock_or_a_draft_that_is_a_link_harms_no_file() {
    let (dir, other) = (tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&other, "kept").unwrap();
    for suffix in ["lock", "new"] {
        symlink(&other, record(&dir).with_added_extension(suffix)).unwrap();
    }
    lead(&dir);
    assert_eq!(fs::read_to_string(&other).unwrap(), "kept");
    assert!(!record(&dir).is_symlink());
}

#[test]
fn a_link_to_a_missing_volume_is_no_first_start() {
    let mount_point = tempdir().unwrap();
    let dir = linked_to(&record(&mount_point));
    assert_fails(open(dir.path()), "is a link to");
    assert_fails(open(&record(&dir).join("below")), "is a link to");
    assert_fails(Election::recover(dir.path(), "default", &VOTER), "is a link to");
    assert_eq!(fs::read_dir(&mount_point).unwrap().count(), 0);
}

#[test]
fn a_record_that_a_save_would_split_or_could_not_replace_is_refused() {
    isolated(|| {
        let (volume, dir) = (volume_with_record(), tempdir().unwrap());
        let (real, other) = (record(&volume), record(&dir));
        fs::hard_link(&real, &other).unwrap();
        assert_fails(open(dir.path()), "hard link");
        assert_fails(Election::recover(volume.path(), "default", &VOTER), "hard link");

        sh(&format!("rm {other:?}; touch {other:?}; mount --bind {real:?} {other:?}"));
        assert_fails(open(dir.path()), "mount its directory");
        sh(&format!("umount {other:?}"));
    });
}
