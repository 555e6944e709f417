use std::collections::VecDeque;
use std::time::Duration;

use super::{io, steps};
use crate::base::member::Peer;
use crate::election::{AdminRequest, Election, Message, Output, Table, To};
use crate::log::{Sizes, file_name};
use crate::node::group::context;
use crate::sim::Disk;
use crate::transport::Io;
use crate::{Algorithm, DiskOp, ElectionOptions, Uuid, Voters};

const MEMBERS: u8 = 4;

struct Member {
    io: Io,
    election: Election,
    saving: Option<Vec<DiskOp>>,
    disk: Disk,
}

struct Group {
    members: Vec<Member>,
    /// The sender, the receiver and the bytes of each message on its way.
    network: VecDeque<(Peer, usize, Vec<u8>)>,
}

/// Members that exchange real messages and save real files, either of which the input may
/// overwrite. Until it does, no two may lead.
pub fn election(input: &[u8]) {
    let Some((&setup, input)) = input.split_first() else { return };
    let list = Voters::List((1..MEMBERS).map(|n| Uuid::from_u128(n.into())).collect());
    let mut options = ElectionOptions::new(if setup % 4 == 0 { Voters::None } else { list });
    options.algorithm = if setup % 4 == 1 { Algorithm::Ring } else { Algorithm::Bully };
    (options.state_dir, options.preempt_after) = (Some("fuzzed".into()), Some(options.lease));
    options.log_sizes = Sizes { batch: 100, retained: 200, ..Sizes::TINY };
    let start = |n| {
        let mut io = io(n);
        let election = Election::new(&mut context(&mut io), options.clone(), None);
        Member { io, election, saving: None, disk: Disk::new(0) }
    };
    let mut group = Group { members: (1..=MEMBERS).map(start).collect(), network: VecDeque::new() };
    let mut is_honest = true;
    for (operation, bytes) in steps(input) {
        let (at, other) = (usize::from(operation / 16 % MEMBERS), usize::from(operation / 64));
        let other = group.members[other].io.me();
        let Member { io, election, disk, .. } = &mut group.members[at];
        is_honest &= operation % 16 > 2;
        match operation % 16 {
            0 => group.network.push_front((other, at, bytes.to_vec())),
            1 => group.network.iter_mut().take(1).for_each(|(.., old)| overwrite(old, bytes)),
            2 => {
                let name = file_name(&options.name);
                let mut file = disk.read(&name).unwrap_or_default().to_vec();
                overwrite(&mut file, bytes);
                _ = disk
                    .apply(DiskOp::Truncate(name.clone(), 0))
                    .and(disk.apply(DiskOp::Append(name, file)));
            }
            3 => group.members[at].restart(),
            4 => _ = group.network.pop_front(),
            5 => _ = election.resign(&mut context(io)),
            6 => _ = election.write(Table::Rings, &bytes.len().to_string(), Some(bytes.to_vec())),
            7 => {
                let change = [AdminRequest::Add, AdminRequest::Remove][bytes.len() % 2](other.uuid);
                _ = election.ask_leader(
                    &mut context(io),
                    crate::RequestId(1),
                    change,
                    options.lease,
                );
            }
            8..12 => group.pass_time(Duration::from_millis(4 * bytes.len() as u64)),
            _ => (0..=bytes.len()).for_each(|_| group.deliver()),
        }
        group.collect_output();
        let leaders = group.members.iter().filter(|m| m.io.now < m.election.lease_until()).count();
        assert!(leaders <= 1 || !is_honest || options.voters == Voters::None, "two members lead");
    }
}

/// The first byte of `patch` says where the others go.
fn overwrite(bytes: &mut [u8], patch: &[u8]) {
    if let Some((&at, patch)) = patch.split_first() {
        bytes.iter_mut().skip(at.into()).zip(patch).for_each(|(old, &new)| *old = new);
    }
}

impl Member {
    fn restart(&mut self) {
        let options = self.election.options().clone();
        if let Ok(stored) = options.decode(self.disk.read(&file_name(&options.name))) {
            (self.election, self.saving) =
                (Election::new(&mut context(&mut self.io), options, stored), None);
        }
    }
}

impl Group {
    fn pass_time(&mut self, span: Duration) {
        for Member { io, election, .. } in &mut self.members {
            io.now = io.now + span + Duration::from_nanos(1);
            election.handle_timeout(&mut context(io));
            assert_eq!(election.vacancy(io.now).is_none(), election.leader().is_some());
        }
    }

    fn deliver(&mut self) {
        for Member { io, election, saving, disk } in &mut self.members {
            if let Some(ops) = saving.take() {
                let outcome = ops.into_iter().try_for_each(|op| disk.apply(op));
                election.handle_saved(&mut context(io), outcome.map_err(|error| error.to_string()));
            }
        }
        if let Some((from, to, bytes)) = self.network.pop_front()
            && let Some((_, group, message)) = Message::decode(&bytes)
        {
            let Member { io, election, .. } = &mut self.members[to];
            if from.uuid != io.me().uuid {
                election.handle_message(&mut context(io), (from, group), message);
            }
        }
        self.collect_output();
    }

    fn collect_output(&mut self) {
        for Member { io, election, saving, .. } in &mut self.members {
            if election.is_first_start() {
                election.found(&mut context(io));
            }
            while let Some(output) = election.poll_output() {
                match output {
                    Output::Send(to, message) => {
                        let is_receiver = |&at: &usize| match to {
                            To::Member(uuid) | To::Peer(Peer { uuid, .. }) => {
                                uuid.as_u128() == at as u128 + 1
                            }
                            To::Everyone | To::Anyone => true,
                        };
                        let receivers = (0..MEMBERS.into()).filter(is_receiver);
                        let bytes = message.encode("", election.group());
                        self.network.extend(receivers.map(|at| (io.me(), at, bytes.clone())));
                    }
                    Output::Save(save) => *saving = Some(save.into_ops()),
                    Output::Completed { .. } | Output::Warning(_) => {}
                }
            }
        }
    }
}
