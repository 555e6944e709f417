use rustix::process::Signal;
use swimring::{Config, KEYS_SERVICE, Keyring, Node, Uuid};

use crate::support::*;

#[test]
fn keys_succeeds_once_every_member_has_finished_a_pass() {
    let place = Place::new();
    place.run("swimring keygen old && swimring keygen new && cp old keys").text();
    let keyring = |name| place.read(name).parse::<Keyring>().unwrap();
    let [old, new] = ["old", "new"].map(|name| keyring(name).codecs()[0].fingerprint());
    let agent = place.agent("a", "-k keys");
    place.write("seeds", agent.addr());
    // A program answers with no code of its own, and without polling.
    let config = Config::new().uuid(Uuid::from_u128(1)).uri("127.0.0.1:0".parse().unwrap());
    let program =
        Node::new(&config.codec(keyring("keys")).seeds([agent.addr().parse().unwrap()])).unwrap();
    agent.wait_for(" join ");
    program.service(KEYS_SERVICE).unwrap().accept_calls(true).unwrap_err();

    for (files, sends) in [("old new", &old), ("new old", &new), ("new", &new)] {
        place.run(&format!("cat {files} > keys")).text();
        agent.signal(Signal::HUP);
        place.json_when("swimring keys -k keys --json", |rows| rows[0]["matches"] == true);
        let table =
            place.run("swimring keys -k keys").fails_with("1 of 2 members have the keys").out;
        assert!(table.ends_with("differs\n") && table.contains(&old), "{table}");
        assert!(!table.contains(&place.read("old")[11..19]));
        program.configure(&Config::new().codec(keyring("keys"))).unwrap();
        let rows = place.run("swimring keys -k keys --json").json();
        assert_eq!(column(&rows, "sends"), format!("{sends} {sends}"));
    }
    program.configure(&Config::new().codec(keyring("old"))).unwrap();
    let outcome = place.run("swimring keys -k keys").fails_with("1 of 2 members");
    assert!(outcome.out.contains("it does not answer"), "{}", outcome.out);
}
