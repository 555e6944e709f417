//! The library from outside: its files, and its nodes on real sockets.

mod addresses;
mod bindings;
mod captured_packets;
mod cluster_names;
mod election;
mod ipv6;
mod layers;
mod record_links;
mod ring;
mod router;
mod support;
