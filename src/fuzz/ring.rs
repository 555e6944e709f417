use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::{io, steps};
use crate::election::{Election, Output};
use crate::node::group::context;
use crate::ring::{LeaveMode, Outcome, Request, Rings, packet};
use crate::transport::Io;
use crate::{Answer, ElectionOptions, RequestId, Voters};

struct Member {
    io: Io,
    election: Election,
    rings: Rings,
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
        rings.open(io.now, "r").expect("the name is valid");
        Member { io, election, rings, fence: 0 }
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
                        && rings.held_until(member.io.now, 0, number).is_some()
                    {
                        member.fence = number;
                    }
                }
            }
            _ = rings.view(member.io.now, 0);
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
        let Member { io, rings, fence, .. } = &mut self.members[at];
        let mut ask = |request| {
            let queued =
                rings.request(io.now, 0, RequestId(id), request, io.now + Duration::from_secs(1));
            self.waiting.extend(queued.ok().map(|()| id));
        };
        match choice {
            0 | 1 => ask(Request::Lock),
            2 => ask(Request::Tickets(1 << (bytes.len() % 33))),
            3 => ask(Request::Holder),
            4 => _ = rings.unlock(io.now, 0, *fence),
            5 => _ = rings.set_cargo(io.now, 0, *fence, bytes),
            6 => rings.close(io.now, 0, LeaveMode::Immediate),
            _ => _ = rings.open(io.now, "r"),
        }
    }
}

/// A running ring whose packets are dropped, edited and invented, between its members' commands.
pub fn ring(input: &[u8]) {
    let members = [1, 2].map(Member::new);
    let mut pair = Pair { members, wire: VecDeque::new(), waiting: BTreeSet::new() };
    while pair.members.iter().any(|member| member.rings.view(member.io.now, 0).is_none()) {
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
    pair.pass_time(Duration::from_secs(1));
    pair.settle();
    assert!(pair.waiting.is_empty(), "a request outlived its timeout");
}
