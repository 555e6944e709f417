//! Explores every run of the real [`Consensus`] on three voters, within bounds.
//!
//! Either of two voters may stand at any moment, and a leader may write or change the voters. Each message and each save happens at once, is
//! held back for any time, or, for a message, is lost. A held message may also arrive twice, and a voter may be cut off. The
//! voters share a clock that moves in steps of just over half a lease.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::{self, Rule};
use crate::election::consensus::{Consensus, Role};
use crate::election::step::Step;
use crate::election::voter::Voter;
use crate::election::{
    AdminRequest, Context, ElectionOptions, Leadership, Message, Output, To, Voters,
};
use crate::log::{
    Base, Binding, DiskId, Entry, GroupId, HardState, Log, LogId, Sizes, Table, VoterSet, Write,
};
use crate::sim::{LEASE, index_of, uuid_of};

/// How many of each may happen in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Bounds {
    candidacies: u8,
    ticks: u8,
    holds: u8,
    /// Lost messages, and voters that are cut off.
    losses: u8,
    /// Crashes, lost disks and resignations.
    upsets: u8,
    writes: u8,
    changes: u8,
}

/// What a disk holds. The file's format and its snapshots have tests of their own.
type Saved = (HardState, Log);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Work {
    Deliver { from: Peer, to: usize, message: Message },
    Save { by: Peer, saved: Saved },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    me: Peer,
    consensus: Consensus,
    disk: Option<Saved>,
    is_saving: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    now: Time,
    members: [Member; 3],
    queue: VecDeque<Work>,
    held: Vec<Work>,
    isolated: Option<usize>,
    left: Bounds,
    latest: Option<Leadership>,
    /// Every entry that any voter has applied.
    committed: Vec<Entry>,
    has_succession: bool,
    is_history_sound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Do,
    Lose,
    Hold,
    Release {
        at: usize,
        keep_copy: bool,
    },
    Tick,
    Isolate(Option<usize>),
    Campaign(usize),
    Resign(usize),
    Write(usize),
    /// The leader removes a voter, or adds it again.
    Change {
        leader: usize,
        voter: usize,
    },
    Restart {
        index: usize,
        wipe: bool,
    },
}

struct Voting {
    bounds: Bounds,
    options: ElectionOptions,
    removed_rule: Option<Rule>,
}

const FOUNDED: LogId = LogId { term: 1, index: 1 };

fn empty_log() -> Log {
    Log::empty(VoterSet::listed(&[0, 1, 2].map(uuid_of)), Sizes::DEFAULT)
}

fn founded(index: usize) -> Saved {
    let group = GroupId { founded_at: 1, nonce: 1 };
    let disks = (0..3).map(|index| Some(DiskId(index))).collect();
    let voters = VoterSet { disks, group: Some(group), ..empty_log().voters().clone() }.into();
    let (disk, binding) = (DiskId(index as u64), Binding::Bound(group));
    let hard_state =
        HardState { term: 1, disk, binding, has_counted: true, ..HardState::default() };
    let base = Base { last: FOUNDED, is_committed: true, voters };
    (hard_state, Log::new(base, Default::default(), Sizes::DEFAULT))
}

fn boot(index: usize, boot: u64, now: Time, disk: Option<Saved>) -> Member {
    let me =
        Peer { uuid: uuid_of(index), addr: SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 1), boot };
    let blank = HardState { disk: DiskId(boot * 3 + index as u64), ..HardState::default() };
    let (hard_state, mut log) = disk.clone().unwrap_or((blank, empty_log()));
    log.begin_save();
    log.end_save();
    let consensus = Consensus::new(Voter::new(now, hard_state, log));
    Member { me, consensus, disk, is_saving: false }
}

/// `None` past the end, and for an entry that only a snapshot holds.
fn entry_at(log: &Log, index: u64) -> Option<Entry> {
    log.id_at(index - 1).and_then(|_| log.entries_after(index - 1, 0).pop())
}

impl State {
    fn leaders(&self) -> impl Iterator<Item = &Member> {
        let leads = |m: &&Member| m.consensus.leading().is_some_and(|t| self.now < t.lease_until());
        self.members.iter().filter(leads)
    }

    /// Checks a member after an input: what it has applied agrees with all others, and if it leads, its
    /// term is new and it has every committed entry.
    fn check(&mut self, index: usize) {
        let Member { me, consensus, .. } = &self.members[index];
        let log = &consensus.voter.log;
        let next = FOUNDED.index + 1 + self.committed.len() as u64;
        self.committed
            .extend((next..=log.commit_index()).map(|index| entry_at(log, index).unwrap()));
        let has_committed_up_to = |last| {
            let mut committed = (FOUNDED.index + 1..=last).zip(&self.committed);
            committed.all(|(index, entry)| {
                log.contains(LogId { term: entry.term, index })
                    && entry_at(log, index).is_none_or(|own| own == *entry)
            })
        };
        self.is_history_sound &= has_committed_up_to(log.commit_index());
        let Some(state) = consensus.leading().filter(|it| self.now < it.lease_until()) else {
            return;
        };
        let leader = Leadership { peer: *me, term: state.term };
        if let Some(old) = self.latest.replace(leader).filter(|&old| old != leader) {
            self.has_succession = true;
            self.is_history_sound &= old.term < leader.term;
        }
        self.is_history_sound &= has_committed_up_to(u64::MAX);
    }
}

impl Voting {
    fn input(
        &self,
        state: &mut State,
        index: usize,
        input: impl FnOnce(&mut Consensus, &mut Step),
    ) {
        let Member { me, consensus, disk, is_saving } = &mut state.members[index];
        let cx = &mut Context {
            now: state.now,
            unix_time: Duration::ZERO,
            me: *me,
            rng: &mut StdRng::from_seed([0; 32]),
        };
        let mut out = VecDeque::new();
        let step = &mut Step::new(cx, &self.options, true, &mut out);
        input(consensus, step);
        consensus.settle(step);
        while let Some(message) = step.local.pop_front() {
            consensus.handle(step, *me, message);
            consensus.settle(step);
        }
        let isolated = state.isolated;
        state.queue.extend(out.into_iter().filter_map(|output| match output {
            Output::Send(_, Message::AdminResponse { .. }) | Output::Warning(_) => None,
            Output::Send(To::Member(uuid) | To::Peer(Peer { uuid, .. }), message) => {
                let to = index_of(uuid);
                (isolated != Some(index) && isolated != Some(to)).then_some(Work::Deliver {
                    from: *me,
                    to,
                    message,
                })
            }
            other => unreachable!("{other:?}"),
        }));
        let Voter { hard_state, log, .. } = &mut consensus.voter;
        let saved_term = disk.as_ref().map(|(saved, _)| saved);
        let has_news = saved_term.map_or(hard_state.term > 0, |saved| saved != hard_state);
        if !*is_saving && (has_news || log.saved_id() != Some(log.last())) {
            *is_saving = true;
            log.begin_save();
            state.queue.push_back(Work::Save { by: *me, saved: (*hard_state, log.clone()) });
        }
        state.check(index);
    }

    /// Tells a member that has just started what its disk has.
    fn reload(&self, state: &mut State, index: usize) {
        if let Some((saved, _)) = state.members[index].disk {
            self.input(state, index, |consensus, step| consensus.voter.handle_saved(step, saved));
        }
    }

    fn perform(&self, state: &mut State, work: Work) {
        match work {
            Work::Deliver { from, to, message } => self.input(state, to, |consensus, step| {
                if message.echo().is_none_or(|echo| step.owns(echo)) {
                    consensus.handle(step, from, message);
                }
            }),
            Work::Save { by, saved } => {
                let (index, hard_state) = (index_of(by.uuid), saved.0);
                let member = &mut state.members[index];
                if member.me == by {
                    (member.disk, member.is_saving) = (Some(saved), false);
                    self.input(state, index, |consensus, step| {
                        consensus.voter.log.end_save();
                        consensus.voter.handle_saved(step, hard_state);
                    });
                }
            }
        }
    }

    fn apply(&self, mut state: State, action: Action) -> Option<State> {
        let spend = |left: &mut u8| left.checked_sub(1).map(|rest| *left = rest);
        match action {
            Action::Do => state.queue.pop_front().map(|work| self.perform(&mut state, work))?,
            Action::Lose => {
                spend(&mut state.left.losses)?;
                state.queue.pop_front_if(|work| matches!(work, Work::Deliver { .. }))?;
            }
            Action::Isolate(index) => {
                index.map_or(Some(()), |_| spend(&mut state.left.losses))?;
                (std::mem::replace(&mut state.isolated, index) != index).then_some(())?;
            }
            Action::Hold => {
                spend(&mut state.left.holds)?;
                state.held.push(state.queue.pop_front()?);
            }
            Action::Release { at, keep_copy } => {
                let work = state.held.remove(at);
                if keep_copy && matches!(work, Work::Deliver { .. }) {
                    spend(&mut state.left.holds)?;
                    state.held.push(work.clone());
                }
                self.perform(&mut state, work);
            }
            Action::Tick => {
                spend(&mut state.left.ticks)?;
                state.now = state.now + LEASE * 51 / 100;
                (0..3).for_each(|index| self.input(&mut state, index, |_, _| {}));
            }
            Action::Campaign(index) => {
                spend(&mut state.left.candidacies)?;
                state.members[index].consensus.is_follower().then_some(())?;
                self.input(&mut state, index, |consensus, step| consensus.campaign(step));
            }
            Action::Resign(index) => {
                spend(&mut state.left.upsets)?;
                state.members[index].consensus.leading()?;
                self.input(&mut state, index, |consensus, step| consensus.release(step, None));
            }
            Action::Restart { index, wipe } => {
                spend(&mut state.left.upsets)?;
                let Member { me, disk, .. } = &state.members[index];
                state.members[index] =
                    boot(index, me.boot + 1, state.now, disk.clone().filter(|_| !wipe));
                self.reload(&mut state, index);
            }
            Action::Write(index) => {
                spend(&mut state.left.writes)?;
                let term = state.members[index].consensus.leading()?.term;
                let write = Write {
                    table: Table::Rings,
                    name: "key".into(),
                    value: Some(vec![state.left.writes].into()),
                };
                self.input(&mut state, index, |consensus, _| {
                    _ = consensus.voter.log.propose(term, write)
                });
            }
            Action::Change { leader, voter } => {
                spend(&mut state.left.changes)?;
                let Member { me, consensus, .. } = &state.members[leader];
                let (Role::Leader(own), voters) = (&consensus.role, consensus.voter.log.voters())
                else {
                    return None;
                };
                let (from, voter) = (*me, uuid_of(voter));
                let request = if voters.has(voter) {
                    AdminRequest::Remove(voter)
                } else {
                    AdminRequest::Add(voter)
                };
                let message = Message::AdminRequest {
                    id: 0,
                    term: own.term,
                    config_version: voters.config_version,
                    request,
                };
                self.perform(&mut state, Work::Deliver { from, to: leader, message });
            }
        }
        Some(state)
    }
}

impl Model for Voting {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let now = Time::ZERO + LEASE;
        vec![State {
            now,
            members: [0, 1, 2].map(|index| boot(index, 0, now, Some(founded(index)))),
            queue: VecDeque::new(),
            held: Vec::new(),
            isolated: None,
            left: self.bounds,
            latest: None,
            committed: Vec::new(),
            has_succession: false,
            is_history_sound: true,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if !state.queue.is_empty() {
            return actions.extend([Action::Do, Action::Lose, Action::Hold]);
        }
        actions.extend([0, 1].into_iter().flat_map(|i| [Action::Campaign(i), Action::Resign(i)]));
        for leader in 0..2 {
            actions.push(Action::Write(leader));
            actions.extend((0..3).map(|voter| Action::Change { leader, voter }));
        }
        actions.extend([None, Some(0), Some(1), Some(2)].map(Action::Isolate));
        actions.push(Action::Tick);
        for either in [false, true] {
            actions
                .extend((0..state.held.len()).map(|at| Action::Release { at, keep_copy: either }));
            actions.extend((0..3).map(|index| Action::Restart { index, wipe: either }));
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        safety::without(self.removed_rule, || self.apply(state.clone(), action))
    }

    fn properties(&self) -> Vec<Property<Voting>> {
        vec![
            Property::always("one lease", |_, state: &State| state.leaders().count() <= 1),
            Property::always("terms rise, writes last", |_, state: &State| state.is_history_sound),
            Property::sometimes("a succession", |_, state: &State| state.has_succession),
        ]
    }
}

fn check(bounds: Bounds, removed_rule: Option<Rule>) -> impl Checker<Voting> {
    let options = ElectionOptions::new(Voters::List([0, 1, 2].map(uuid_of).into()));
    let checker = Voting { bounds, options, removed_rule }.checker();
    checker.finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join()
}

/// `BOUNDS=candidacies,ticks,holds,losses,upsets,writes,changes` explores further.
#[test]
fn no_run_of_three_voters_has_two_leaders() {
    let all = std::env::var("BOUNDS")
        .unwrap_or("2,2,0,1,0,1,0 2,0,1,0,1,1,0 2,0,0,1,1,1,1 2,2,0,1,0,0,2".into());
    for text in all.split_whitespace() {
        let numbers: Vec<u8> = text.split(',').map(|number| number.parse().unwrap()).collect();
        let [candidacies, ticks, holds, losses, upsets, writes, changes] = numbers[..] else {
            panic!("seven numbers")
        };
        let bounds = Bounds { candidacies, ticks, holds, losses, upsets, writes, changes };
        let checker = check(bounds, None);
        checker.assert_properties();
        println!("{bounds:?}: {} states", checker.unique_state_count());
    }
}

#[test]
fn the_model_finds_the_absence_of_a_rule() {
    let bounds =
        Bounds { candidacies: 2, ticks: 0, holds: 0, losses: 2, upsets: 1, writes: 0, changes: 0 };
    for rule in [Rule::WaitOutLease, Rule::LeaseOutlivesRestart] {
        assert!(check(bounds, Some(rule)).discovery("one lease").is_some(), "{rule:?}");
    }
}
