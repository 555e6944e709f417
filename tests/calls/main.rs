//! Calls and their protection, in the simulator and on real sockets.

mod codecs;
mod hosts;
mod services;
mod simulated;
mod sockets;
