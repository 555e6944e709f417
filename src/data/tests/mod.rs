//! Channels and maps in the simulator.

mod channel_checker;
mod channels;
mod faults;
mod linearizability;
mod malformed;
mod map_checker;
mod maps;
mod recovery;
mod scale;
mod steady_load;
mod storage;
mod verbs;
mod workload;
