use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::{io, steps};
use crate::election::{Election, Output};
use crate::limits::MAX_LEASE;
use crate::node::group::context;
use crate::ring::{LeaveMode, Outcome, Query, Request, Rings, packet};
use crate::transport::Io;
use crate::{Answer, ElectionOptions, RequestId, RingId, Voters};

const TIMEOUT: Duration = Duration::from_secs(1);

struct Member {
    io: Io,
    election: Election,
    rings: Rings,
    ring: RingId,
    fence: u64,
}

/// Two members of one ring, and the packets between them.
struct Pair {
    members: [Member; 2],
    /// Each with its receiver.
    wire: VecDeque<(usize, Vec<u8>)>,
    waiting: BTreeSet<u64>,
}

impl Member {
    fn new(n: u8) -> Member {
        let mut io = io(n);
        let election =
            Election::new(&mut context(&mut io), ElectionOptions::new(Voters::None), None);
        let mut rings = Rings::new(io.me(), n.into(), &election);
        let ring = rings.open(io.now, "r", RingId(0)).expect("the name is valid");
        Member { io, election, rings, ring, fence: 0 }
    }
}

impl Pair {
    fn pass_time(&mut self, span: Duration) {
        for Member { io, election, .. } in &mut self.members {
            io.now = io.now + span;
            election.handle_timeout(&mut context(io));
        }
    }

    fn settle(&mut self) {
        for at in 0..2 {
            let [member, other] = self.members.get_disjoint_mut([at, 1 - at]).expect("they differ");
            while let Some(Output::Send(_, message)) = member.election.poll_output() {
                other.election.handle_message(
                    &mut context(&mut other.io),
                    (member.io.me(), None),
                    message,
                );
            }
            let rings = &mut member.rings;
            rings.settle(member.io.now, &mut member.election);
            let send = |_, bytes| self.wire.push_back((1 - at, bytes));
            packet::pack(&member.election, rings.me().1, rings.outbox(), send);
            while let Some(outcome) = rings.poll() {
                if let Outcome::Done(RequestId(id), result) = outcome {
                    assert!(self.waiting.remove(&id), "a request ended twice");
                    if let Ok(Answer::Fence(number)) = result
                        && rings.held_until(member.io.now, member.ring, number).is_some()
                    {
                        member.fence = number;
                    }
                }
            }
            _ = rings.view(member.io.now, member.ring);
        }
    }

    fn deliver(&mut self, to: usize, bytes: &[u8]) {
        let Some(packet) = packet::unpack(bytes) else { return };
        let from = (self.members[1 - to].io.me(), packet.run);
        let Member { io, election, rings, .. } = &mut self.members[to];
        for message in packet.messages {
            rings.handle(io.now, election, from, message);
        }
        self.settle();
    }

    /// Bounded, since a forged token may go round for ever.
    fn deliver_all(&mut self) {
        for _ in 0..64 {
            let Some((to, bytes)) = self.wire.pop_front() else { return };
            self.deliver(to, &bytes);
        }
    }

    fn command(&mut self, at: usize, id: u64, choice: u8, bytes: &[u8]) {
        let Member { io, rings, ring, fence, .. } = &mut self.members[at];
        let (now, request_id, fresh) = (io.now, RequestId(id), RingId(id));
        let deadline = now + TIMEOUT;
        let started = match (choice, bytes.len() % 4) {
            (0, _) => rings.request(now, *ring, request_id, Request::Lock, deadline),
            (1, variant) => {
                let timeout = if variant == 0 { Duration::ZERO } else { TIMEOUT };
                rings
                    .request_named_lock(now, ("r", fresh), request_id, timeout)
                    .map(|it| *ring = it)
            }
            (2, _) => {
                let tickets = Request::Tickets(1 << (bytes.len() % 33));
                rings.request(now, *ring, request_id, tickets, deadline)
            }
            (3, variant) => {
                let query = match variant {
                    0 if bytes.len() > 4 => Query::LockInfo("r".into()),
                    1 if bytes.len() > 4 => Query::Revoke("r".into(), (*fence).max(1)),
                    0 => Query::Holder("r".into()),
                    1 => Query::LockHolder("r".into()),
                    2 => Query::List(String::new()),
                    _ => Query::Delete("r".into(), None),
                };
                rings.query(now, request_id, query, deadline)
            }
            (4, 0) => return drop(rings.release_named_lock(now, *ring, *fence)),
            (4, _) => return drop(rings.unlock(now, *ring, *fence)),
            (5, _) => return drop(rings.set_cargo(now, *ring, *fence, bytes)),
            (6, _) => return rings.close(now, *ring, LeaveMode::Immediate),
            _ => return *ring = rings.open(now, "r", fresh).expect("the name is valid"),
        };
        self.waiting.extend(started.ok().map(|()| id));
    }
}

/// A running ring whose packets are dropped, edited and invented, between its members' commands.
pub fn ring(input: &[u8]) {
    let members = [1, 2].map(Member::new);
    let mut pair = Pair { members, wire: VecDeque::new(), waiting: BTreeSet::new() };
    while pair.members.iter().any(|member| member.rings.view(member.io.now, member.ring).is_none())
    {
        pair.pass_time(Duration::from_millis(100));
        pair.settle();
        pair.deliver_all();
    }
    for (id, (operation, bytes)) in (1..).zip(steps(input)) {
        let at = usize::from(operation / 8 % 2);
        match (operation % 8, bytes) {
            (0, _) => pair.pass_time(Duration::from_millis(5 * bytes.len() as u64)),
            (1, _) => pair.deliver_all(),
            (2, [offset, removed, inserted @ ..]) => {
                if let Some((to, mut packet)) = pair.wire.pop_front() {
                    let start = usize::from(*offset) % packet.len();
                    let end = packet.len().min(start + usize::from(removed % 16));
                    packet.splice(start..end, inserted.iter().copied());
                    pair.deliver(to, &packet);
                }
            }
            (2 | 3, _) => _ = pair.wire.pop_front(),
            (4, _) => pair.deliver(at, bytes),
            _ => pair.command(at, id, operation / 16 % 8, bytes),
        }
        pair.settle();
    }
    // A try-lock waits for some leases, and a forged grant can make those as long as any.
    pair.pass_time(MAX_LEASE * 10);
    pair.settle();
    assert!(pair.waiting.is_empty(), "a request outlived its timeout");
}
