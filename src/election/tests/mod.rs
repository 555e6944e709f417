mod faults;
mod hooks;
mod identity;
mod model;
mod record;
mod rules;
mod scenarios;
