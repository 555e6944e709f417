//! The stored format.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::election::group_id::{Binding, GroupId};
use crate::election::record::{Entry, LogId, Unreadable};
use crate::election::voter_set::VoterSet;
use crate::election::{Record, RecordOwner};
use crate::sim::{LEASE, uuid_of};

/// Written by the first release. Every later one must read it.
const FORMAT_1: &[u8] = include_bytes!("../../../tests/data/format-1.election");
const FORMAT_2: &[u8] = include_bytes!("../../../tests/data/format-2.election");

fn example() -> (RecordOwner, Record) {
    let mut record = Record {
        term: 7,
        lease: LEASE * 3 / 2,
        last_write: LogId { term: 6, index: 42 },
        parent: LogId { term: 4, index: 40 },
        voters: VoterSet::new(&[0, 1, 2].map(uuid_of), 2),
        ..Record::default()
    };
    record.entries.insert("jobs".into(), Entry { version: 42, value: vec![0, 1, 255] });
    (RecordOwner { uuid: uuid_of(0), election: "default".into() }, record)
}

#[test]
fn the_first_format_is_read() {
    assert_eq!(Record::decode(FORMAT_1), Ok(example()));
}

#[test]
fn the_second_format_is_read_and_written() {
    let (owner, mut record) = example();
    let own = GroupId { founded_at: 1_800_000_000_000, nonce: 77 };
    record.group = Some(own);
    record.binding = Binding::Superseded { own, by: GroupId { founded_at: 0, nonce: 88 } };
    assert_eq!(record.encode(&owner), FORMAT_2);
    assert_eq!(Record::decode(FORMAT_2), Ok((owner, record)));
}

#[test]
fn any_flipped_bit_or_lost_tail_is_damage() {
    for bit in 0..FORMAT_1.len() * 8 {
        let mut bytes = FORMAT_1.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Record::decode(&bytes), Err(Unreadable::Damaged));
        assert_eq!(Record::decode(&FORMAT_1[..bit / 8]), Err(Unreadable::Damaged));
    }
}

#[test]
fn a_record_that_no_voter_could_have_written_is_damaged_whatever_its_checksum() {
    let changes: [fn(&mut Record); 4] = [
        |record| record.term = u64::MAX,
        |record| record.term = record.last_write.term - 1,
        |record| record.lease = Duration::MAX,
        |record| record.voters.ids.clear(),
    ];
    for change in changes {
        let (owner, mut record) = example();
        change(&mut record);
        assert_eq!(Record::decode(&record.encode(&owner)), Err(Unreadable::Damaged));
    }
}

#[test]
fn a_later_format_is_told_from_damage() {
    let mut bytes = b"swimring\0\0\0\x03anything".to_vec();
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    assert_eq!(Record::decode(&bytes), Err(Unreadable::Newer { format: 3 }));
}
