//! The `swimring` program, as real processes on real sockets.

mod agent;
mod files;
mod manual;
mod members;
mod support;
mod tools;
mod watch;
