//! The promises of a map, checked against all that its writers, readers and watches are told.

use std::collections::BTreeMap;

use super::linearizability::{Call, is_linearizable};
use crate::{Answer, Error, MapEntry, Result, Update};

/// Each put has a value of its own: a number, and padding.
fn number_of(value: &[u8]) -> u64 {
    u64::from_be_bytes(*value.first_chunk().unwrap())
}

/// Stands for any put whose value nobody has seen, since no call can tell those apart.
const UNSEEN: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) enum Input {
    Put { number: u64, if_version: Option<u64> },
    Delete { if_version: Option<u64> },
    Get,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Output {
    Unknown,
    NotApplied,
    Written,
    Existed(bool),
    Conflict(u64),
    Found(Option<u64>),
}

/// What one watch has reported.
#[derive(Default)]
pub(super) struct Watched {
    pub entries: BTreeMap<String, MapEntry>,
    versions: BTreeMap<String, u64>,
    /// The highest version that anybody knew of when it last caught up, and all that it reported since.
    caught_up: Option<(u64, Vec<u64>)>,
}

#[derive(Default)]
pub(super) struct MapChecker {
    clock: u64,
    calls: BTreeMap<String, Vec<Call<(Input, Output)>>>,
    /// The version of each put that anybody has seen, and the other way round.
    versions: BTreeMap<u64, u64>,
    numbers: BTreeMap<u64, (u64, String)>,
    /// The highest version that was known when each put began.
    floors: BTreeMap<u64, u64>,
}

impl MapChecker {
    fn last_version(&self) -> u64 {
        self.numbers.last_key_value().map_or(0, |(&version, _)| version)
    }

    /// The latest version that the key is known to have had.
    pub fn known_version(&self, key: &str) -> u64 {
        self.numbers.iter().rfind(|(_, (_, of))| of == key).map_or(0, |(&version, _)| version)
    }

    /// Returns the call's index among those of its key.
    pub fn begin(&mut self, key: &str, input: Input) -> usize {
        self.clock += 1;
        if let Input::Put { number, .. } = input {
            self.floors.insert(number, self.last_version());
        }
        let calls = self.calls.entry(key.into()).or_default();
        calls.push(Call {
            operation: (input, Output::Unknown),
            called: self.clock,
            returned: None,
        });
        calls.len() - 1
    }

    pub fn end(&mut self, key: &str, index: usize, result: Result<Answer>) {
        let output = match (self.calls[key][index].operation.0, result) {
            (Input::Put { number, .. }, Ok(Answer::Version(version))) => {
                self.note_version(key, number, version);
                Output::Written
            }
            (_, Ok(Answer::Existed(existed))) => Output::Existed(existed),
            (_, Ok(Answer::Entry(entry))) => Output::Found(entry.map(|entry| self.note(&entry))),
            (_, Err(Error::Conflict { version })) => Output::Conflict(version),
            (_, Err(Error::Unconfirmed(_))) => return,
            (_, Err(_)) => Output::NotApplied,
            (_, Ok(other)) => panic!("{other:?}"),
        };
        self.clock += 1;
        let call = &mut self.calls.get_mut(key).unwrap()[index];
        (call.operation.1, call.returned) = (output, Some(self.clock));
    }

    fn note(&mut self, entry: &MapEntry) -> u64 {
        self.note_version(&entry.key, number_of(&entry.value), entry.version);
        number_of(&entry.value)
    }

    fn note_version(&mut self, key: &str, number: u64, version: u64) {
        assert!(version > self.floors[&number], "unsafe: version {version} does not rise");
        let known = *self.versions.entry(number).or_insert(version);
        assert!(known == version, "unsafe: put {number} has versions {known} and {version}");
        let known = self.numbers.entry(version).or_insert((number, key.into()));
        assert!(known.0 == number && known.1 == key, "unsafe: version {version} is used twice");
    }

    pub fn update(&mut self, watched: &mut Watched, update: Update) {
        let (key, version) = match update {
            Update::CaughtUp => return watched.caught_up = Some((self.last_version(), Vec::new())),
            Update::Put(entry) => {
                self.note(&entry);
                let (key, version) = (entry.key.clone(), entry.version);
                watched.entries.insert(key.clone(), entry);
                (key, version)
            }
            Update::Deleted { key, version } => {
                assert!(watched.entries.remove(&key).is_some(), "unsafe: {key} is deleted twice");
                (key, version)
            }
        };
        assert!(
            watched.versions.insert(key, version) < Some(version),
            "unsafe: a watch went back to {version}"
        );
        watched.caught_up.iter_mut().for_each(|(_, reported)| reported.push(version));
    }

    /// Checks a watch that is quiet against the true entries. It has reported each put that began after
    /// it last caught up.
    pub fn check_watch(&self, watched: &Watched, entries: &[MapEntry]) {
        assert!(
            watched.entries.values().eq(entries),
            "unsafe: a watch has {:?}, not {entries:?}",
            watched.entries
        );
        let (known, reported) = watched.caught_up.as_ref().expect("a watch catches up");
        let later = self.versions.iter().filter(|(number, _)| self.floors[number] > *known);
        later.for_each(|(_, version)| {
            assert!(reported.contains(version), "unsafe: a watch skipped {version}")
        });
    }

    /// A key's state is the number of the put that set it.
    fn step(&self, state: Option<u64>, (input, output): (Input, Output)) -> Option<Option<u64>> {
        // Nobody has seen the version of some puts, so no call can have asked for it.
        let version = state.map_or(Some(0), |number| self.versions.get(&number).copied());
        let (if_version, written, result) = match input {
            _ if output == Output::NotApplied => return Some(state),
            Input::Get => {
                return [Output::Unknown, Output::Found(state)].contains(&output).then_some(state);
            }
            Input::Put { number, if_version } => {
                let seen = if self.versions.contains_key(&number) { number } else { UNSEEN };
                (if_version, Some(seen), Output::Written)
            }
            Input::Delete { if_version } => (if_version, None, Output::Existed(state.is_some())),
        };
        match output {
            _ if if_version.is_none() || if_version == version => {
                [Output::Unknown, result].contains(&output).then_some(written)
            }
            Output::Conflict(found) => version
                .map_or(found > 0 && !self.numbers.contains_key(&found), |it| it == found)
                .then_some(state),
            _ => (output == Output::Unknown).then_some(state),
        }
    }

    pub fn check_history(&self, key: &str) {
        let mut calls = self.calls.get(key).cloned().unwrap_or_default();
        calls.sort_by_key(|call| {
            matches!(
                call.operation.0,
                Input::Put { if_version: None, .. } | Input::Delete { if_version: None }
            )
        });
        // The puts whose versions are known must come in the order of those, so the state counts them.
        let known = self.numbers.values().filter(|(_, of)| of == key);
        let order: Vec<u64> = known.map(|&(number, _)| number).collect();
        let step = |&(state, count): &(Option<u64>, usize), &operation: &(Input, Output)| {
            let next = self.step(state, operation)?;
            match next.filter(|number| next != state && self.versions.contains_key(number)) {
                Some(number) => (order.get(count) == Some(&number)).then_some((next, count + 1)),
                None => Some((next, count)),
            }
        };
        let is_read = |(input, output): &(Input, Output)| {
            matches!(input, Input::Get)
                || matches!(
                    output,
                    Output::NotApplied | Output::Conflict(_) | Output::Existed(false)
                )
        };
        assert!(
            is_linearizable(&calls, (None, 0), step, is_read),
            "unsafe: {key} is not linearizable: {calls:?}"
        );
        for call in calls {
            if let (Input::Put { number, .. }, Output::NotApplied | Output::Conflict(_)) =
                call.operation
            {
                assert!(
                    !self.versions.contains_key(&number),
                    "unsafe: put {number} failed, yet was applied"
                );
            }
        }
    }
}
