//! One simulated host: its process, its clock and its disk.

use std::net::SocketAddr;

use super::clock::Clock;
use super::disk::Disk;
use super::network::{Input, Network};
use crate::election::Election;
use crate::node::{ElectionId, Machine};
use crate::{Changes, Config, ElectionOptions, Event, Time};

/// What is at an address.
pub(super) enum Process {
    Running(Box<Machine>),
    /// Stopped, with what has reached its socket since.
    Paused(Box<Machine>, Vec<Input>),
    /// Gone; its host says so.
    Crashed,
    /// Gone with its host.
    Vanished,
}

pub(super) struct Host {
    pub process: Process,
    pub config: Config,
    pub addr: SocketAddr,
    /// Its address of the other family, if it serves both.
    pub second_addr: Option<SocketAddr>,
    pub clock: Clock,
    pub disk: Disk,
    /// The election that the program opens each time it starts.
    pub election: Option<ElectionOptions>,
    /// Whether the program has stopped polling its node.
    pub is_hung: bool,
    pub events: Vec<Event>,
    /// While it is `Some`, the link's events go here and not to the layers above the link.
    #[cfg(test)]
    pub link_events: Option<Vec<crate::link::LinkEvent>>,
    /// When its node or its disk is next due.
    pub wake_at: Time,
    /// When a process that is down starts again, or a paused one goes on.
    pub recover_at: Time,
}

impl Host {
    pub fn new(config: Config, addr: SocketAddr, clock: Clock, disk: Disk) -> Host {
        Host {
            process: Process::Crashed,
            config,
            addr,
            second_addr: None,
            clock,
            disk,
            election: None,
            is_hung: false,
            events: Vec::new(),
            #[cfg(test)]
            link_events: None,
            wake_at: Time::NEVER,
            recover_at: Time::NEVER,
        }
    }

    /// Its node, running or paused.
    pub fn machine(&self) -> Option<&Machine> {
        match &self.process {
            Process::Running(machine) | Process::Paused(machine, _) => Some(machine),
            Process::Crashed | Process::Vanished => None,
        }
    }

    /// Its node with the time set, if it runs.
    pub fn running(&mut self, now: Time) -> Option<&mut Machine> {
        let Process::Running(machine) = &mut self.process else { return None };
        Some(machine.at(self.clock.read(now)))
    }

    /// Ends the present process, if there is one.
    pub fn replace(&mut self, process: Process) {
        self.disk.cancel();
        (self.process, self.is_hung, self.recover_at) = (process, false, Time::NEVER);
    }

    /// The elections in which `is_leader` would be true now.
    pub fn leases(&self, now: Time) -> impl Iterator<Item = &Election> {
        let reading = self.clock.read(now);
        let elections = self.machine().into_iter().flat_map(Machine::open_elections);
        elections.filter(move |election| reading < election.lease_until())
    }

    /// Plays the driver's and the program's part after an input, and returns when to wake next.
    pub fn flush(&mut self, now: Time, network: &mut Network) -> Time {
        let Process::Running(machine) = &mut self.process else { return Time::NEVER };
        #[cfg(test)]
        if let Some(events) = &mut self.link_events {
            machine.take_link_events(events);
        }
        loop {
            let outbox = machine.outbox();
            for (to, bytes) in outbox.iter() {
                let second = self.second_addr.filter(|it| it.is_ipv6() == to.is_ipv6());
                network.send(now, second.unwrap_or(self.addr), to, bytes);
            }
            outbox.clear();
            while let Some((id, ops)) = machine.poll_save() {
                self.disk.submit(id.0, ops);
            }
            let Some((id, outcome)) = self.disk.poll(now) else { break };
            machine.handle_saved(ElectionId(id), outcome.map_err(|error| error.to_string()));
        }
        if !self.is_hung {
            machine.feed_watchdog(self.clock.read(now));
            while let Some(event) = machine.poll_event() {
                match event {
                    Event::Member { changes, .. } if !changes.contains(Changes::STATUS) => {}
                    event => self.events.push(event),
                }
            }
        }
        self.clock.fires_at(now, machine.deadline()).min(self.disk.deadline())
    }
}
