//! The file: its formats, power cuts and damage.

use std::path::Path;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::base::safety::Rule;
use crate::sim::{Disk, assert_rule_is_needed, seeds, uuid_of};
use crate::{DiskOp, Result};

/// Written by the releases that brought these formats. Every later one must read them.
const FORMAT_1: &[u8] = include_bytes!("../../tests/data/format-1.election");
const FORMAT_2: &[u8] = include_bytes!("../../tests/data/format-2.election");
const FORMAT_3: &[u8] = include_bytes!("../../tests/data/format-3.election");
const PADDING: &[u8] = &[0; 50];
const NAME: &str = "default.election";
const SIZES: Sizes = Sizes { retained: 300, ..Sizes::TINY };

fn decode(file: &[u8]) -> Result<Stored> {
    Stored::decode(file, Path::new(NAME), SIZES)
}

fn assert_is_damaged(file: &[u8]) {
    let refusal = decode(file).err().map(|error| error.to_string());
    assert!(
        refusal.as_ref().is_some_and(|text| text.contains("is damaged")),
        "unsafe: {refusal:?}"
    );
}

/// The term, and the state as of the last entry.
type Contents = (u64, LogId, State);

fn contents(hard_state: &HardState, log: &Log) -> Contents {
    let mut log = log.clone();
    log.commit(log.last().index);
    (hard_state.term, log.last(), log.state().clone())
}

fn read(file: &[u8]) -> Contents {
    let stored = decode(file).unwrap_or_else(|error| panic!("unsafe: {error}"));
    contents(&stored.hard_state, &stored.log)
}

/// A voter's log and its file, which starts in format 1.
struct Voter {
    writer: Writer,
    hard_state: HardState,
    log: Log,
    disk: Disk,
}

impl Voter {
    fn open(file: &[u8]) -> Voter {
        let ((writer, hard_state, log), mut disk) =
            (Writer::open(decode(file).unwrap()), Disk::new(0));
        disk.apply(DiskOp::Create(NAME.into())).unwrap();
        disk.apply(DiskOp::Append(NAME.into(), file.into())).unwrap();
        Voter { writer, hard_state, log, disk }
    }

    fn write(&mut self, name: &str, value: Option<Vec<u8>>) -> u64 {
        let write = Write { table: Table::Rings, name: name.into(), value: value.map(Into::into) };
        self.log.propose(self.hard_state.term, write).unwrap()
    }

    fn write_at_random(&mut self, rng: &mut StdRng) {
        self.hard_state.term += u64::from(rng.random_bool(0.2));
        let value = rng.random_bool(0.8).then(|| vec![rng.random(); rng.random_range(0..20)]);
        let index = self.write(&rng.random_range(0..8).to_string(), value);
        self.log.commit(index - rng.random_range(0..2));
    }

    /// Runs one save, and shows `watch` each operation before it is done.
    fn save(&mut self, mut watch: impl FnMut(&[u8], &DiskOp)) {
        for op in self.writer.poll(&self.hard_state, &mut self.log).into_ops() {
            watch(self.disk.read(NAME).unwrap(), &op);
            self.disk.apply(op).unwrap();
        }
        self.writer.finish(true, &mut self.log);
        self.log.trim(self.writer.needed_after(&self.log));
    }

    fn save_all(&mut self) -> Vec<u8> {
        while self.writer.is_due(&self.hard_state, &self.log) {
            self.save(|_, _| {});
        }
        self.disk.read(NAME).unwrap().to_vec()
    }
}

#[test]
fn format_1_is_read_whole() {
    let Stored { owner, hard_state, log, .. } = decode(FORMAT_1).unwrap();
    assert_eq!(owner, Owner { uuid: uuid_of(0), election: "default".into() });
    assert_eq!((hard_state.term, hard_state.lease), (7, Duration::from_millis(1500)));
    assert_eq!(log.last(), LogId { term: 6, index: 42 });
    assert_eq!(
        (&log.voters().ids[..], log.voters().config_version),
        (&[0, 1, 2].map(uuid_of)[..], 2)
    );
    assert_eq!(
        (log.state().scan(Table::Rings, None).count(), log.read(Table::Rings, "jobs")),
        (1, Some(&[0, 1, 255].into()))
    );
}

/// The example of format 1, migrated and then added to.
fn example() -> Voter {
    let mut voter = Voter::open(FORMAT_1);
    voter.save_all();
    let own = GroupId { founded_at: 1_800_000_000_000, nonce: 77 };
    voter.hard_state.binding =
        Binding::Superseded { own, by: GroupId { founded_at: 0, nonce: 88 } };
    let voters = VoterSet { group: Some(own), ..voter.log.voters().with(uuid_of(3), None) };
    for command in [Command::Noop, Command::Voters(voters.into())] {
        voter.log.push(Entry { term: 7, command });
    }
    let write =
        Write { table: Table::Counters, name: "orders".into(), value: Some(vec![9].into()) };
    let index = voter.log.propose(7, write).unwrap();
    voter.log.commit(index);
    voter.write("jobs", None);
    voter
}

#[test]
fn format_2_is_read_and_then_replaced() {
    let voter = example();
    let stored = decode(FORMAT_2).unwrap();
    assert_eq!((stored.hard_state, stored.log.voters()), (voter.hard_state, voter.log.voters()));
    assert_eq!(stored.log.commit_index(), 45);
    assert_eq!(read(FORMAT_2), contents(&voter.hard_state, &voter.log));
    let migrated = Voter::open(FORMAT_2).save_all();
    assert!(migrated.starts_with(b"swimring\0\0\0\x03") && read(&migrated) == read(FORMAT_2));
}

#[test]
fn format_3_is_read_and_written() {
    let mut voter = example();
    let mut transaction = OpenTransaction::new(&mut voter.log, 7);
    for name in ["1/a", "1/b", "10/a"] {
        transaction.write(Table::Segments, name, Some([1].into()));
    }
    transaction.delete_under(Table::Segments, 1);
    transaction.append();
    assert_eq!(voter.save_all(), FORMAT_3);
    let (.., state) = read(FORMAT_3);
    assert!(state.scan(Table::Segments, None).map(|(name, _)| &**name).eq(["10/a"]));
    assert_eq!(read(FORMAT_3), contents(&voter.hard_state, &voter.log));
}

/// 0.1.0 checks the checksum at the end, and then the format.
#[test]
fn a_later_format_is_told_from_damage_by_this_release_and_the_first() {
    let (covered, checksum) = FORMAT_3.split_last_chunk().unwrap();
    assert!(
        covered.starts_with(b"swimring\0\0\0\x03") && xxh3_64(covered).to_be_bytes() == *checksum
    );
    let mut file = b"swimring\0\0\0\x04anything".to_vec();
    file.extend(xxh3_64(&file).to_be_bytes());
    assert!(decode(&file).err().unwrap().to_string().contains("has format 4"));
    assert!(decode(&[&file, PADDING].concat()).err().unwrap().to_string().contains("has format 4"));
}

#[test]
fn a_power_cut_at_any_byte_loses_nothing_that_was_acknowledged() {
    for seed in seeds(3) {
        let (mut rng, mut voter) = (StdRng::seed_from_u64(seed), Voter::open(FORMAT_1));
        let (mut renames, mut history) = (0, vec![read(FORMAT_1)]);
        for _ in 0..60 {
            voter.write_at_random(&mut rng);
            history.push(contents(&voter.hard_state, &voter.log));
            let acknowledged = voter.log.saved_index();
            let check = |file: &[u8]| {
                let found = read(file);
                assert!(found.1.index >= acknowledged && history.contains(&found));
            };
            voter.save(|file, op| match op {
                DiskOp::Append(name, bytes) if name == NAME => {
                    for at in 0..=bytes.len() {
                        // The write is cut short, or its pages reach the disk out of order.
                        let (head, tail) = bytes.split_at(at);
                        check(&[file, head].concat());
                        check(&[file, head, &vec![0; tail.len()]].concat());
                        check(&[file, &vec![0; at], tail].concat());
                        check(&[file, &vec![0; at], tail, PADDING].concat());
                    }
                }
                _ => {
                    renames += usize::from(matches!(op, DiskOp::Rename(..)));
                    check(file);
                }
            });
        }
        assert!(renames > 2, "the migration and compactions");
        assert_eq!(Some(&read(&voter.save_all())), history.last());
    }
}

#[test]
fn a_torn_tail_is_cut_off_before_the_next_write() {
    let mut voter = Voter::open(&[FORMAT_3, b"torn"].concat());
    voter.write("next", Some(vec![1]));
    let file = voter.save_all();
    assert_eq!(decode(&file).unwrap().torn, 0);
    assert_eq!(read(&file), contents(&voter.hard_state, &voter.log));
}

#[test]
fn padding_is_no_torn_write_and_hides_no_damage() {
    let mut file = [FORMAT_3, PADDING].concat();
    assert_eq!((decode(&file).unwrap().torn, read(&file)), (0, read(FORMAT_3)));
    file[FORMAT_3.len() / 2] ^= 1;
    assert_is_damaged(&file);
}

#[test]
fn a_flipped_bit_is_found_and_never_served() {
    /// The last frame holds nothing, so it may pass for a torn write.
    const SEAL: usize = 24;
    assert_rule_is_needed(Rule::RefuseDamage, 0..1, |_| {
        for (whole, seal) in [(FORMAT_1, 0), (FORMAT_2, SEAL), (FORMAT_3, SEAL)] {
            for bit in 0..whole.len() * 8 {
                let mut file = whole.to_vec();
                file[bit / 8] ^= 1 << (bit % 8);
                if bit / 8 < whole.len() - seal {
                    assert_is_damaged(&file);
                } else {
                    assert_eq!((decode(&file).unwrap().torn, read(&file)), (SEAL, read(whole)));
                }
            }
        }
    });
    (0..FORMAT_1.len()).for_each(|len| assert_is_damaged(&FORMAT_1[..len]));
}

#[test]
fn a_file_that_no_voter_could_have_written_is_damaged_whatever_its_checksums() {
    let changes: [fn(&mut Voter); 4] = [
        |voter| voter.hard_state.term = u64::MAX,
        |voter| voter.hard_state.term -= 1,
        |voter| voter.hard_state.lease = Duration::MAX,
        |voter| _ = voter.log.push(Entry { term: 7, command: Command::Voters(Default::default()) }),
    ];
    for change in changes {
        let mut voter = example();
        change(&mut voter);
        assert_is_damaged(&voter.save_all());
    }
}

#[test]
fn entries_that_replace_others_are_not_taken_for_saved() {
    assert_rule_is_needed(Rule::ResaveAfterTruncation, 0..1, |_| {
        let mut voter = example();
        voter.save_all();
        voter.hard_state.term += 1;
        let entry = Entry { term: voter.hard_state.term, command: Command::Noop };
        assert!(voter.log.extend(voter.log.commit_index(), vec![entry]));
        let found = read(&voter.save_all());
        assert!(found == contents(&voter.hard_state, &voter.log), "unsafe: {found:?}");
    });
}

#[test]
fn a_file_stays_in_proportion_to_its_state() {
    let (mut rng, mut voter) = (StdRng::seed_from_u64(1), Voter::open(FORMAT_1));
    for _ in 0..2000 {
        voter.write_at_random(&mut rng);
        voter.save(|file, _| assert!(file.len() < 4000, "{} bytes", file.len()));
    }
}

#[test]
fn a_compaction_ends_even_if_each_sync_takes_many_writes() {
    let mut voter = Voter::open(FORMAT_1);
    for serial in 0..3000 {
        let index = voter.write(&(serial % 100).to_string(), Some(vec![1]));
        voter.log.commit(index);
        if serial % 10 == 0 {
            let limit = 3 * voter.log.state().bytes() + 1000;
            voter.save(|file, _| assert!(file.len() < limit, "{} bytes", file.len()));
        }
    }
}
