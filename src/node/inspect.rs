//! What the simulator and its tests reach inside a machine.

use super::Machine;
use crate::election::Election;
#[cfg(test)]
use crate::{
    election::Context,
    link::{Link, LinkEvent},
    ring::Rings,
    transport::Io,
    wire::trailer::Layer,
};
#[cfg(test)]
use {super::ElectionId, crate::Result};

impl Machine {
    #[cfg(test)]
    pub(crate) fn election(&self, id: ElectionId) -> Result<&Election> {
        self.groups.get(id).map(|group| &group.election)
    }

    pub(crate) fn open_elections(&self) -> impl Iterator<Item = &Election> {
        self.groups.open.values().map(|group| &group.election)
    }
}

#[cfg(test)]
impl Machine {
    pub(crate) const ELECTION_LAYER: Layer = super::forwarding::ELECTION;

    pub(crate) fn election_mut(&mut self, id: ElectionId) -> (&mut Election, Context<'_>) {
        (&mut self.groups.get_mut(id).unwrap().election, super::group::context(&mut self.io))
    }

    pub(crate) fn rings(&self, id: ElectionId) -> Option<&Rings> {
        self.groups.get(id).ok().map(|group| &group.rings)
    }

    pub(crate) fn rings_mut(&mut self, id: ElectionId) -> (&mut Rings, &mut Election) {
        let group = self.groups.get_mut(id).unwrap();
        (&mut group.rings, &mut group.election)
    }

    pub(crate) fn link_mut(&mut self) -> (&mut Link, &mut Io) {
        (&mut self.link, &mut self.io)
    }

    /// Lets the link transmit, and takes its events before a relay hands them to the layers.
    pub(crate) fn take_link_events(&mut self, events: &mut Vec<LinkEvent>) {
        self.link.flush(&mut self.io);
        events.extend(std::iter::from_fn(|| self.link.poll()));
    }
}
