//! The `swimring` program, as real processes on real sockets.

mod agent;
mod channel;
mod election;
mod files;
mod handover;
mod hold;
mod host;
mod keys;
mod lock;
mod locks;
mod manual;
mod map;
mod members;
mod nat;
mod restart;
mod session;
mod status;
mod support;
mod tags;
mod terminal;
mod tools;
mod virtual_ip;
mod watch;
