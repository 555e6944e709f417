//! The programs on simulated nodes: they make numbered calls, answer them and check both ends.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use swimring::sim::Cluster;
use swimring::{Config, Error, Event, RequestId, Status};

pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub struct Hosts {
    pub cluster: Cluster,
    /// The numbers of the calls that a handler has seen.
    pub ran: HashSet<u64>,
    pub succeeded: usize,
    pub failed: Vec<(u64, Error)>,
    /// How often any node saw a member that was not alive.
    pub alarms: usize,
    pub pending: HashMap<(usize, RequestId), (u64, usize)>,
    last_number: u64,
}

fn request(number: u64, len: usize) -> Vec<u8> {
    (number..).flat_map(u64::to_le_bytes).take(len).collect()
}

fn reply_to(request: &[u8]) -> Vec<u8> {
    request.iter().rev().copied().collect()
}

impl Hosts {
    pub fn new(size: usize, seed: u64, config: Config) -> Hosts {
        let mut cluster = Cluster::converged(size, seed, config);
        (0..size).for_each(|id| cluster.with(id, |node| node.accept_calls(true)));
        let (ran, failed, pending) = Default::default();
        Hosts { cluster, ran, succeeded: 0, failed, alarms: 0, pending, last_number: 0 }
    }

    /// `len` is at least 8.
    pub fn call(&mut self, from: usize, to: usize, len: usize, timeout: Duration) {
        self.last_number += 1;
        let (number, uuid) = (self.last_number, self.cluster.uuid(to));
        match self.cluster.with(from, |node| node.start_call(uuid, &request(number, len), timeout))
        {
            Ok(id) => _ = self.pending.insert((from, id), (number, len)),
            Err(error) => self.failed.push((number, error)),
        }
    }

    pub fn call_at_random(&mut self, lengths: &[usize], timeout: Duration) {
        let running = self.cluster.running();
        let [from, to] = [(); 2].map(|()| running[self.cluster.random_below(running.len())]);
        let len = lengths[self.cluster.random_below(lengths.len())];
        self.call(from, to, len, timeout);
    }

    pub fn restart(&mut self, id: usize) {
        self.pending.retain(|&(caller, _), _| caller != id);
        self.cluster.take_events(id);
        self.cluster.restart(id);
        self.cluster.with(id, |node| node.accept_calls(true));
    }

    pub fn run_for(&mut self, span: Duration) {
        let until = self.cluster.now() + span;
        while self.cluster.now() < until {
            self.cluster.run_for((MS * 10).min(until - self.cluster.now()));
            for id in self.cluster.running() {
                self.cluster.take_events(id).into_iter().for_each(|event| self.handle(id, event));
            }
        }
    }

    fn handle(&mut self, id: usize, event: Event) {
        match event {
            Event::Call(call) => {
                let number = u64::from_le_bytes(*call.data.first_chunk().unwrap());
                assert!(call.data == request(number, call.data.len()), "call {number} is damaged");
                assert!(self.ran.insert(number), "call {number} ran twice");
                let reply = reply_to(&call.data);
                self.cluster.with(id, |node| node.reply(call.id, Ok(&reply))).unwrap();
            }
            Event::Completed(request_id) => {
                let (number, len) = self.pending.remove(&(id, request_id)).unwrap();
                match self.cluster.with(id, |node| node.take_result(request_id)).unwrap() {
                    Ok(answer) => {
                        assert!(
                            answer.into_reply().unwrap().data == reply_to(&request(number, len)),
                            "reply {number}"
                        );
                        self.succeeded += 1;
                    }
                    Err(error) => self.failed.push((number, error)),
                }
            }
            Event::Member { member, .. } => {
                self.alarms += usize::from(member.status != Status::Alive);
            }
            _ => {}
        }
    }

    pub fn stat(&self, id: usize, name: &str) -> u64 {
        self.cluster.node(id).stats().get(name).unwrap_or(0)
    }
}
