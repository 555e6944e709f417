use serde_json::json;
use swimring::{Config, Node, Uuid};

use crate::support::*;

#[test]
fn tags_change_while_an_agent_runs_and_select_members() {
    let place = Place::new();
    let a = place.agent("a", "--tag zone=east --tag role=db");
    place.write("seeds", a.addr());
    let _b = place.agent("b", &format!("--tag zone=west --uuid {}", Uuid::from_u128(7)));
    assert_eq!(place.run("swimring tags A").text(), "role=db\nzone=east\n");
    let changed = place.run("swimring tags b ' role = db ' url=a=b --delete zone --json").json();
    assert_eq!(changed, json!({ "role": "db", "url": "a=b" }));
    assert!(a.wait_for("update  b at ").ends_with("role=db url=a=b"));
    // The file's tags are the agent's, and no filter.
    place.write("a.toml", "[tags]\nzone = 'east'");
    let names =
        |flags| column(&place.run(&format!("swimring members --json {flags}")).json(), "name");
    let filters =
        ["--tag role=db -c a.toml", "--tag zone", "--tag role=db --tag url", "--tag role=d"];
    assert_eq!(filters.map(names), ["a b", "a", "b", ""]);
}

#[test]
fn a_change_that_is_refused_changes_nothing() {
    let place = Place::new();
    let a = place.agent("a", "--tag zone=east");
    place.write("seeds", a.addr());
    place
        .run(&format!("swimring tags a zone=west x={}", "x".repeat(1200)))
        .fails_with("a kept its tags");
    place.run("swimring tags a name=b").fails_with("cannot be a tag");
    place.run("swimring tags a zone=west -d zone").fails_with("both set and deleted");
    place.run("swimring tags b zone=west").fails_with("no member is named b");

    let config = Config::new().uuid(Uuid::from_u128(1)).uri("127.0.0.1:0".parse().unwrap());
    let program = Node::new(&config.seeds([a.addr().parse().unwrap()])).unwrap();
    program.wait_joined(PATIENCE).unwrap();
    let agent = program.members().into_iter().find(|it| it.uuid != program.me().uuid).unwrap();
    let rename = rmp_serde::to_vec(&json!({ "a": "b", "name": "c" })).unwrap();
    for request in [&rename[..], b"text"] {
        program.service("swimring.tags").unwrap().call(agent.uuid, request, PATIENCE).unwrap_err();
    }
    assert_eq!(place.run("swimring tags a").text(), "zone=east\n");
    place.run(&format!("swimring tags {} a=b", program.me().uuid)).fails_with("is not an agent");
}

#[test]
fn a_list_of_tags_in_one_argument_is_refused_and_one_of_statuses_may_have_spaces() {
    let place = Place::new();
    let a = place.agent("a", "");
    place.write("seeds", a.addr());
    for line in ["tags a x=1,y=2", "tags a 'x=1, y = 2'", "members --tag x=1,y=2"] {
        place.run(&format!("swimring {line}")).fails_with("separate argument");
    }
    let set = place.run(r"swimring tags a 'x=1\,y=2' zones=b,c").text();
    assert_eq!(set, "x=1,y=2\nzones=b,c\n");
    let listed = place.run(r"swimring members --json --tag 'x=1\,y=2' --status 'dead, Alive '");
    assert_eq!(column(&listed.json(), "name"), "a");
    place.run("swimring members --status 'alive, gone'").fails_with("alive, unreachable");
}
