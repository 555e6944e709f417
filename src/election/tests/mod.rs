mod faults;
mod identity;
mod model;
mod record;
mod rules;
mod scenarios;
