use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::{io, steps};
use crate::channel::Start;
use crate::data::{Data, Message, Sessions};
use crate::election::{Election, Output};
use crate::log::Sizes;
use crate::node::group::context;
use crate::session::ParticipantId;
use crate::transport::Io;
use crate::{
    ChannelSpec, Delivery, ElectionOptions, PutOptions, RequestId, SubscriptionId, Voters,
};

const TIMEOUT: Duration = Duration::from_secs(1);
const SUBSCRIPTION: SubscriptionId = SubscriptionId(1);
const WATCH: SubscriptionId = SubscriptionId(2);

struct Member {
    io: Io,
    election: Election,
    data: Data,
    requests: BTreeSet<RequestId>,
    next_position: u64,
}

/// The only voter and a member that follows it, and the packets between them.
struct Pair {
    members: [Member; 2],
    /// Each with its receiver.
    wire: VecDeque<(usize, Vec<u8>)>,
}

impl Member {
    fn new(n: u8, spec: &ChannelSpec) -> Member {
        let mut options = ElectionOptions::new(Voters::List(vec![io(1).me().uuid]));
        options.log_sizes = Sizes { batch: 300, capacity: 20_000, ..Sizes::TINY };
        options.state_dir = (n == 1).then(|| "unused".into());
        let (mut io, mut data) = (io(n), Data::default());
        let mut election = Election::new(&mut context(&mut io), options, None);
        election.found(&mut context(&mut io));
        let start = Start { from: Some(1), takes_checkpoints: true };
        data.subscribe(None, SUBSCRIPTION, spec, start).expect("there is room");
        data.watch(&mut io.events, WATCH, ("m", "")).expect("there is room");
        Member { io, election, data, requests: BTreeSet::new(), next_position: 1 }
    }

    fn call(&mut self, spec: &ChannelSpec, kind: u8, bytes: &[u8]) {
        let (data, id) = (&mut self.data, self.io.events.requests.begin().expect("they end"));
        let (call, first) = ((id, self.io.now + TIMEOUT), bytes.first().copied().unwrap_or(0));
        let key = ("m", ["a", "b"][usize::from(first % 2)]);
        let started = match kind {
            0 | 1 => data.publish(call, spec, bytes),
            2 => data.checkpoint(call, spec, (first.into(), bytes.repeat(4).into())),
            3 => data.put(call, key, bytes, PutOptions::new()),
            4 => data.delete_key(call, key, None),
            5 => data.get(call, key),
            6 if first == 0 => data.delete_channel(call, spec),
            6 if first == 1 => data.storage(call),
            _ => data.list(call, ("m", "")),
        };
        self.requests.extend(started.ok().and(Some(id)));
    }

    /// Whatever a peer sends, a subscriber's positions have no hole that it is not told of.
    fn read(&mut self) {
        let events = &mut self.io.events;
        _ = self.data.take_updates(events, WATCH);
        let Ok(Some(delivery)) = self.data.take_delivery(events, SUBSCRIPTION) else { return };
        let next = &mut self.next_position;
        match delivery {
            Delivery::Messages(messages) => {
                assert!(
                    messages.iter().map(|it| it.position).eq(*next..*next + messages.len() as u64)
                );
                *next += messages.len() as u64;
            }
            Delivery::Checkpoint { position, .. } => {
                assert!(std::mem::replace(next, position + 1) <= position)
            }
            Delivery::Gap { first_lost, next: after } => {
                assert_eq!(std::mem::replace(next, after), first_lost)
            }
        }
    }
}

impl Pair {
    fn settle(&mut self, span: Duration) {
        for at in 0..2 {
            let [member, other] = self.members.get_disjoint_mut([at, 1 - at]).expect("they differ");
            let Member { io, election, data, .. } = member;
            io.now = io.now + span;
            election.handle_timeout(&mut context(io));
            while let Some(output) = election.poll_output() {
                match output {
                    Output::Save(save) => {
                        save.into_ops();
                        election.handle_saved(&mut context(io), Ok(()));
                    }
                    Output::Send(_, message) => {
                        other.election.handle_message(
                            &mut context(&mut other.io),
                            (io.me(), election.group()),
                            message,
                        );
                    }
                    _ => {}
                }
            }
            let me = ParticipantId { uuid: io.me().uuid, run: 0 };
            data.settle(io, election, Sessions { me, own: None, table: None });
            self.wire.extend(data.outbox.drain(..).map(|(_, it)| (1 - at, it.encode(election))));
            member.requests.retain(|&id| io.events.requests.take(id).is_none());
        }
    }

    fn deliver(&mut self, to: usize, bytes: &[u8]) {
        let (from, Member { io, election, data, .. }) =
            (self.members[1 - to].io.me(), &mut self.members[to]);
        if let Some((.., message)) = Message::decode(bytes) {
            data.handle(io, election, from, message);
        }
    }
}

/// Two members use a channel and a map while their packets are lost, repeated and damaged.
pub fn data(input: &[u8]) {
    let spec = ChannelSpec::new("c", Some(500)).expect("it is valid");
    let mut pair = Pair { members: [1, 2].map(|n| Member::new(n, &spec)), wire: VecDeque::new() };
    (0..10).for_each(|_| pair.settle(TIMEOUT / 10));
    assert!(pair.members[0].election.is_ready());
    for (operation, bytes) in steps(input) {
        let at = usize::from(operation >> 7);
        match operation % 32 {
            kind @ 0..8 => pair.members[at].call(&spec, kind, bytes),
            8..11 => pair.members[at].read(),
            11 => pair.deliver(at, bytes),
            12 => _ = pair.wire.pop_front(),
            13 => pair.wire.extend(pair.wire.front().cloned()),
            14 => pair.settle(TIMEOUT / 10),
            kind => {
                let Some((to, mut packet)) = pair.wire.pop_front() else { continue };
                for change in bytes.chunks_exact(2).take(if kind < 20 { 2 } else { 0 }) {
                    let offset = packet.len() - 1 - usize::from(change[0]) % packet.len();
                    packet[offset] = change[1];
                }
                pair.deliver(to, &packet);
            }
        }
        pair.settle(Duration::ZERO);
    }
    (0..12).for_each(|_| pair.settle(TIMEOUT / 10));
    for Member { io, data, requests, .. } in &pair.members {
        assert!(requests.is_empty(), "a request outlived its timeout");
        assert!(data.deadline() >= io.now, "a timer is overdue");
    }
}
