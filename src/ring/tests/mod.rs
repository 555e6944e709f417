//! The rings of whole nodes in the simulator.

mod checker;
mod faults;
mod hosts;
mod inspection;
mod names;
mod probe;
mod scale;
mod scenarios;
mod sessions;
