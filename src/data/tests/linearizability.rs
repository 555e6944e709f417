//! A linearizability checker: Wing and Gong's search, with Lowe's cache of the states already tried.

use std::hash::Hash;

use foldhash::HashSet;

/// An operation, with the logical times of its call and its return. One that never returned may have
/// taken effect at any time after its call, or not at all.
#[derive(Clone, Debug)]
pub(super) struct Call<O> {
    pub operation: O,
    pub called: u64,
    pub returned: Option<u64>,
}

/// `step` gives the state after an operation, or `None` if its result is not that of this state.
/// `is_read` says that an operation changes no state. Of two calls that never returned and that have
/// one effect on a state, the earlier in `calls` is taken, so put the less useful ones first.
pub(super) fn is_linearizable<O, S: Clone + Eq + Hash>(
    calls: &[Call<O>],
    initial: S,
    step: impl Fn(&S, &O) -> Option<S>,
    is_read: impl Fn(&O) -> bool,
) -> bool {
    let mut stack = vec![(vec![false; calls.len()], initial)];
    let mut tried = HashSet::default();
    while let Some((is_done, state)) = stack.pop() {
        let left = || (0..calls.len()).filter(|&at| !is_done[at]);
        let Some(first_return) = left().filter_map(|at| calls[at].returned).min() else {
            return true;
        };
        let candidates = left().filter(|&at| calls[at].called < first_return);
        let mut moves: Vec<_> =
            candidates.filter_map(|at| Some((at, step(&state, &calls[at].operation)?))).collect();
        // A read that fits now takes nothing from any order that might follow.
        if let Some(read) = moves.iter().position(|&(at, _)| is_read(&calls[at].operation)) {
            moves = vec![moves.swap_remove(read)];
        }
        // One that never returned is not needed where it changes nothing, or does what another does.
        let mut reached = vec![state.clone()];
        moves.retain(|(at, next)| {
            let is_needed = calls[*at].returned.is_some() || is_read(&calls[*at].operation);
            is_needed
                || !reached.contains(next) && {
                    reached.push(next.clone());
                    true
                }
        });
        // The one that returned first is tried first.
        moves.sort_by_key(|&(at, _)| std::cmp::Reverse(calls[at].returned.unwrap_or(u64::MAX)));
        for (at, next) in moves {
            let mut is_done = is_done.clone();
            is_done[at] = true;
            stack.extend(tried.insert((is_done.clone(), next.clone())).then_some((is_done, next)));
        }
    }
    false
}

#[test]
fn it_agrees_with_staterights_checker_on_random_histories_of_a_register() {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use stateright::semantics::register::{Register, RegisterOp, RegisterRet};
    use stateright::semantics::{ConsistencyTester, LinearizabilityTester};

    let mut verdicts = [0; 2];
    for seed in 0..500 {
        let (mut rng, mut theirs) =
            (StdRng::seed_from_u64(seed), LinearizabilityTester::new(Register(0)));
        let (mut calls, mut running) = (Vec::<Call<(bool, u8)>>::new(), [None::<usize>; 3]);
        for time in 0..14 {
            let thread = rng.random_range(0..3);
            if let Some(at) = running[thread].take() {
                let (is_write, value) = calls[at].operation;
                calls[at].returned = Some(time);
                let result =
                    if is_write { RegisterRet::WriteOk } else { RegisterRet::ReadOk(value) };
                theirs.on_return(thread, result).unwrap();
            } else {
                let operation @ (is_write, value) = (rng.random(), rng.random_range(0..2));
                running[thread] = Some(calls.len());
                calls.push(Call { operation, called: time, returned: None });
                theirs
                    .on_invoke(
                        thread,
                        if is_write { RegisterOp::Write(value) } else { RegisterOp::Read },
                    )
                    .unwrap();
            }
        }
        let step = |&state: &u8, &(is_write, value): &(bool, u8)| {
            (is_write || value == state).then_some(value)
        };
        let verdict = is_linearizable(&calls, 0, step, |&(is_write, _)| !is_write);
        assert_eq!(verdict, theirs.is_consistent(), "{calls:?}");
        verdicts[usize::from(verdict)] += 1;
    }
    assert!(verdicts[0] > 0 && verdicts[1] > 0, "{verdicts:?}");
}
