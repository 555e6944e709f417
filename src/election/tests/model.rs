//! Explores every run of the real [`Consensus`] on three voters, within bounds.
//!
//! Either of two voters may stand at any moment. Each message and each save happens at once, is
//! held back for any time, or, for a message, is lost. A held message may also arrive twice. The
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
use crate::election::consensus::Consensus;
use crate::election::record::LogId;
use crate::election::step::Step;
use crate::election::voter::Voter;
use crate::election::voter_set::VoterSet;
use crate::election::{Context, ElectionOptions, Leadership, Message, Output, Record, To, Voters};
use crate::sim::{LEASE, index_of, uuid_of};

/// How many of each may happen in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Bounds {
    candidacies: u8,
    ticks: u8,
    holds: u8,
    /// Crashes, lost disks and resignations.
    upsets: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Work {
    Deliver { from: Peer, to: usize, message: Message },
    Save { by: Peer, record: Record },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    me: Peer,
    consensus: Consensus,
    disk: Option<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    now: Time,
    members: [Member; 3],
    queue: VecDeque<Work>,
    held: Vec<Work>,
    left: Bounds,
    /// The latest leader, and what a majority had saved for it.
    latest: Option<(Leadership, LogId)>,
    has_succession: bool,
    is_history_sound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Do,
    Lose,
    Hold,
    Release { at: usize, keep_copy: bool },
    Tick,
    Campaign(usize),
    Resign(usize),
    Restart { index: usize, wipe: bool },
}

struct Voting {
    bounds: Bounds,
    options: ElectionOptions,
    removed_rule: Option<Rule>,
}

fn voters() -> VoterSet {
    VoterSet::new(&[0, 1, 2].map(uuid_of), 0)
}

fn boot(index: usize, boot: u64, now: Time, disk: Option<Record>) -> Member {
    let me =
        Peer { uuid: uuid_of(index), addr: SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 1), boot };
    Member { me, consensus: Consensus::new(Voter::new(now, voters(), disk.clone())), disk }
}

impl State {
    fn leaders(&self) -> impl Iterator<Item = &Member> {
        let leads = |m: &&Member| m.consensus.leading().is_some_and(|t| self.now < t.lease_until());
        self.members.iter().filter(leads)
    }

    fn note_leader(&mut self) {
        let Some(Member { me, consensus, .. }) = self.leaders().next() else { return };
        let state = consensus.leading().expect("it leads");
        let leader = Leadership { peer: *me, term: state.term };
        let (saved, parent) =
            (LogId { term: state.term, index: state.commit_index }, consensus.voter.record.parent);
        if let Some((old, old_saved)) = self.latest.filter(|&(old, _)| old != leader) {
            self.has_succession = true;
            self.is_history_sound &= old.term < leader.term && old_saved <= parent;
        }
        self.latest = Some((leader, saved));
    }
}

impl Voting {
    fn input(
        &self,
        state: &mut State,
        index: usize,
        input: impl FnOnce(&mut Consensus, &mut Step),
    ) {
        let Member { me, consensus, .. } = &mut state.members[index];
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
        state.queue.extend(out.into_iter().map(|output| match output {
            Output::Send(To::Member(uuid) | To::Peer(Peer { uuid, .. }), message) => {
                Work::Deliver { from: *me, to: index_of(uuid), message }
            }
            Output::Save(record) => Work::Save { by: *me, record },
            other => unreachable!("{other:?}"),
        }));
        state.note_leader();
    }

    fn perform(&self, state: &mut State, work: Work) {
        match work {
            Work::Deliver { from, to, message } => self.input(state, to, |consensus, step| {
                if message.echo().is_none_or(|echo| step.owns(echo)) {
                    consensus.handle(step, from, message);
                }
            }),
            Work::Save { by, record } => {
                let index = index_of(by.uuid);
                if state.members[index].me == by {
                    state.members[index].disk = Some(record);
                    self.input(state, index, |consensus, step| {
                        consensus.voter.handle_saved(step, Ok(()))
                    });
                }
            }
        }
    }

    fn apply(&self, mut state: State, action: Action) -> Option<State> {
        let spend = |left: &mut u8| left.checked_sub(1).map(|rest| *left = rest);
        match action {
            Action::Do => state.queue.pop_front().map(|work| self.perform(&mut state, work))?,
            Action::Lose => drop(state.queue.pop_front_if(|w| matches!(w, Work::Deliver { .. }))?),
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
                let may_wipe = state.members.iter().all(|member| member.disk.is_some());
                let disk = disk.clone().filter(|_| !(wipe && may_wipe));
                state.members[index] = boot(index, me.boot + 1, state.now, disk);
            }
        }
        Some(state)
    }
}

impl Model for Voting {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let last_write = LogId { term: 1, index: 1 };
        let record = Record { term: 1, last_write, voters: voters(), ..Record::default() };
        let now = Time::ZERO + LEASE;
        vec![State {
            now,
            members: [0, 1, 2].map(|index| boot(index, 0, now, Some(record.clone()))),
            queue: VecDeque::new(),
            held: Vec::new(),
            left: self.bounds,
            latest: None,
            has_succession: false,
            is_history_sound: true,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if !state.queue.is_empty() {
            return actions.extend([Action::Do, Action::Lose, Action::Hold]);
        }
        actions.extend([0, 1].into_iter().flat_map(|i| [Action::Campaign(i), Action::Resign(i)]));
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
    let options = ElectionOptions::new(Voters::List(voters().ids));
    let checker = Voting { bounds, options, removed_rule }.checker();
    checker.finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join()
}

/// `BOUNDS=candidacies,ticks,holds,upsets` explores further.
#[test]
fn no_run_of_three_voters_has_two_leaders() {
    let all = std::env::var("BOUNDS").unwrap_or("2,2,0,0 2,0,1,1".into());
    for text in all.split_whitespace() {
        let numbers: Vec<u8> = text.split(',').map(|number| number.parse().unwrap()).collect();
        let [candidacies, ticks, holds, upsets] = numbers[..] else { panic!("four numbers") };
        let bounds = Bounds { candidacies, ticks, holds, upsets };
        let checker = check(bounds, None);
        checker.assert_properties();
        println!("{bounds:?}: {} states", checker.unique_state_count());
    }
}

#[test]
fn the_model_finds_the_absence_of_a_rule() {
    let bounds = Bounds { candidacies: 2, ticks: 0, holds: 0, upsets: 1 };
    for rule in [Rule::WaitOutLease, Rule::LeaseOutlivesRestart] {
        assert!(check(bounds, Some(rule)).discovery("one lease").is_some(), "{rule:?}");
    }
}
