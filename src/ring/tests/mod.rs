//! The rings on top of real elections, in the election's simulated world.

mod checker;
mod faults;
mod member;
mod scale;
mod scenarios;
mod sim;
