//! The `swimring` program, as real processes on real sockets.

mod agent;
mod election;
mod files;
mod handover;
mod host;
mod lock;
mod manual;
mod members;
mod nat;
mod support;
mod terminal;
mod tools;
mod watch;
