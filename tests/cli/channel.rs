//! `publish`, `subscribe` and the agent's `--subscribe`.

use serde_json::{Value, json};
use swimring::{Config, ElectionOptions, Node, Voters};

use crate::support::*;

#[test]
fn a_subscriber_gets_what_follows_or_starts_at_a_position_and_hears_of_a_gap() {
    let place = Place::new();
    let agents = place.voters(&["a"], "--lease 5");
    place.write("escape", "\x1b[2J\nx");
    let publish = "swimring publish news old; swimring publish news - < escape
                   swimring publish news '[1, 2]' --from-json";
    assert_eq!(place.run(publish).text(), "1\n2\n3\n");
    let read = |flags| place.run(&format!("swimring subscribe news {flags}"));
    assert_eq!(read("--from 1 -n 3").text(), "old\n\\u001b[2J\\u000ax\n[1,2]\n");
    let last = read("--from 3 -n 1 --json").json();
    assert!(last["position"] == 3 && last["message"][1] == 2, "{last}");
    let live = place.start("live", "swimring subscribe news");
    eventually(|| {
        place.run("swimring publish news new").text();
        live.log().starts_with("new\n").then_some(()).ok_or(live.log())
    });

    let node =
        Node::new(&Config::new().client(true).seeds([agents[0].addr().parse().unwrap()])).unwrap();
    let election = node.election(&ElectionOptions::new(Voters::Learn)).unwrap();
    let channel = election.channel("news", Some(1000)).unwrap();
    (0..3).for_each(|_| _ = channel.publish(&[b'x'; 900], PATIENCE).unwrap());
    assert!(read("--from 1 -n 1").err.contains("missed messages 1 to "));
}

#[test]
fn every_agents_handler_gets_each_message_in_order_and_never_as_a_command() {
    let place = Place::new();
    place.write("handler", r#"[ "$SWIMRING_EVENT" = message ] || exit 0
        cat >> $1.json; printf '%s\n' "$SWIMRING_CHANNEL $SWIMRING_POSITION $SWIMRING_MESSAGE" >> $1.lines"#);
    let flags =
        |name| format!("--subscribe deploys --subscribe deploys --handler 'sh handler {name}'");
    let mut agents = place.voters(&["a"], &format!("--lease 5 {}", flags("a")));
    agents.push(place.agent("b", &flags("b")));
    agents.iter().for_each(|agent| _ = agent.wait_for("subscribed to \"deploys\""));
    place
        .run(
            "swimring publish other x; swimring publish deploys '$(touch owned)'
               printf 'a\\0b' | swimring publish deploys -; swimring publish deploys v3",
        )
        .text();
    for name in ["a", "b"] {
        let lines = || place.read(&format!("{name}.lines"));
        eventually(|| lines().contains("v3").then_some(()).ok_or_else(lines));
        assert_eq!(lines(), "deploys 1 $(touch owned)\ndeploys 2 \ndeploys 3 v3\n");
        let second = place.read(&format!("{name}.json")).lines().nth(1).map(str::parse::<Value>);
        assert_eq!(second.unwrap().unwrap()["message"], "a\0b");
    }
    assert!(!place.path("owned").exists() && !agents[1].log().contains("v3"));
}

#[test]
fn storage_lists_channels_and_maps_and_deletes_a_channel() {
    let place = Place::new();
    let _agents = place.voters(&["a"], "--lease 5");
    place.run("swimring publish news hello; swimring put limit 10").text();
    let listed = "KIND     NAME      COUNT  BYTES\nchannel  news      1      69\nmap      settings  1      7\n";
    assert_eq!(place.run("swimring storage").text(), listed);
    assert!(place.run("swimring storage delete-channel settings").err.contains("no channel"));
    assert_eq!(place.run("swimring storage delete-channel news").text(), "news is deleted\n");
    let left = json!([{ "kind": "map", "name": "settings", "count": 1, "bytes": 7 }]);
    assert_eq!(place.run("swimring storage --json").json(), left);
}

#[test]
fn a_channel_with_spaces_around_its_name_is_told_from_the_one_without() {
    let place = Place::new();
    let agents = place.voters(&["a"], "--lease 5");
    let config = Config::new().client(true).seeds([agents[0].addr().parse().unwrap()]);
    let node = Node::new(&config).unwrap();
    let election = node.election(&ElectionOptions::new(Voters::Learn)).unwrap();
    for name in ["news", "news "] {
        election.channel(name, None).unwrap().publish(b"x", PATIENCE).unwrap();
    }
    assert!(place.run("swimring storage").text().contains("\"news \""));
    let delete = || place.run("swimring storage delete-channel 'news '").text();
    assert_eq!([delete(), delete()], ["\"news \" is deleted\n", "news is deleted\n"]);
}
