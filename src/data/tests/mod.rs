//! Channels and maps in the simulator.

mod channel_checker;
mod channels;
mod faults;
mod linearizability;
mod map_checker;
mod maps;
mod scale;
mod verbs;
mod workload;
