//! What the tests of this directory share.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use swimring::{Config, Uuid};

pub const PATIENCE: Duration = Duration::from_secs(30);
const IS_ISOLATED: &str = "SWIMRING_TEST_IS_ISOLATED";

pub fn config(id: u128, uri: &str) -> Config {
    Config::new().uuid(Uuid::from_u128(id)).uri(uri.parse().unwrap())
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never held");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_fails<T>(result: swimring::Result<T>, words: &str) {
    let error = result.err().expect("it fails").to_string();
    assert!(error.contains(words), "{error}");
}

pub fn sh(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// Runs the calling test again, in network and mount namespaces of its own.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(IS_ISOLATED).is_some() {
        return test();
    }
    let mut command = Command::new("tests/isolated");
    command.args(["120", "unshare", "--mount"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(IS_ISOLATED, "1");
    let output = command.output().unwrap();
    let text = [output.stdout, output.stderr].concat();
    let text = String::from_utf8_lossy(&text);
    assert!(text.contains("1 passed"), "{text}");
}
