//! The library from outside: its files, and its nodes on real sockets.

mod bindings;
mod captured_packets;
mod election;
mod ring;
mod router;
