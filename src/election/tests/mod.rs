mod disks;
mod faults;
mod hooks;
mod identity;
mod model;
mod rules;
mod scenarios;
