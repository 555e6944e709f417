//! Calls and their protection, in the simulator and on real sockets.

mod codecs;
mod hosts;
mod simulated;
mod sockets;
