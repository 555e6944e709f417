//! Datagrams captured from Tarantool 2.6.0 decode to what they were known to mean.

use serde_json::{Value, json};
use swimring::wire::{Body, Meta, Record};
use swimring::{Codec, Incarnation};

fn captures() -> Vec<Value> {
    let lines = include_str!("../data/packets.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn plaintext(capture: &Value) -> Vec<u8> {
    let field = |name| capture["codec"][name].as_str();
    let codec = field("key").map_or(Codec::PLAIN, |key| {
        let (algo, mode) = (field("algo").unwrap(), field("mode").unwrap());
        Codec::new(algo.parse().unwrap(), mode.parse().unwrap(), key.as_bytes()).unwrap()
    });
    let datagram = hex::decode(capture["hex"].as_str().unwrap()).unwrap();
    codec.open(&datagram, &mut Vec::new()).unwrap().to_vec()
}

fn with_incarnation(mut object: Value, incarnation: Incarnation) -> Value {
    object["generation"] = incarnation.generation.into();
    object["version"] = incarnation.version.into();
    object
}

fn describe_record(record: &Record) -> Value {
    let mut object =
        json!({"status": record.status.name(), "addr": record.addr, "uuid": record.uuid});
    if let Some(payload) = record.payload {
        object["payload"] = hex::encode(payload).into();
    }
    with_incarnation(object, record.incarnation)
}

fn describe(meta: Meta, body: Body) -> Value {
    let mut packet =
        json!({"meta": {"version": meta.version, "src": meta.source}, "src_uuid": body.source});
    if let Some(route) = meta.route {
        packet["meta"]["route"] = json!({"src": route.origin, "dst": route.target});
    }
    if let Some(probe) = body.probe {
        let kind = if probe.is_ack { "ack" } else { "ping" };
        packet["fd"] = with_incarnation(json!({"type": kind}), probe.incarnation);
        for (section, is_anti_entropy) in [("dissemination", false), ("anti_entropy", true)] {
            let records = body.records.iter().filter(|r| r.is_anti_entropy == is_anti_entropy);
            packet[section] = records.map(describe_record).collect();
        }
    }
    if let Some(incarnation) = body.quit {
        packet["quit"] = with_incarnation(json!({}), incarnation);
    }
    packet
}

#[test]
fn every_capture_decodes_to_its_meaning() {
    assert_eq!(captures().len(), 42);
    for capture in captures() {
        let plaintext = plaintext(&capture);
        if let Some(expected) = capture["plain_hex"].as_str() {
            assert_eq!(hex::encode(&plaintext), expected, "{}", capture["name"]);
        }
        let (meta, rest) = Meta::read(&plaintext).unwrap();
        let (body, rest) = Body::read(rest).unwrap();
        assert_eq!(describe(meta, body), capture["decoded"], "{}", capture["name"]);
        assert!(rest.is_empty());
    }
}

#[test]
fn a_capture_cut_anywhere_is_refused_whole() {
    for capture in captures() {
        let plaintext = plaintext(&capture);
        for len in 0..plaintext.len() {
            let packet = Meta::read(&plaintext[..len]).and_then(|(_, rest)| Body::read(rest));
            assert!(packet.is_err(), "{} cut to {len}", capture["name"]);
        }
    }
}
