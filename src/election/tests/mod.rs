mod faults;
mod model;
mod record;
mod rules;
mod scenarios;
