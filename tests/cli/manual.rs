//! Runs every sample of a page of the manual, in order and in one directory.
//!
//! A block that starts with `# NAME` is saved as that file. In a `console` block each command must
//! print what follows it, but for times, terms and absolute paths.

use crate::support::*;

fn shape(text: &str) -> Vec<Vec<&str>> {
    let is_unit = |word: &str| ["ms", "s"].contains(&word.trim_end_matches(','));
    let line = |line| {
        let words: Vec<_> =
            [""].into_iter().chain(str::split_whitespace(line)).chain([""]).collect();
        let varies = |&[before, word, after]: &[&str; 3]| {
            let is_time = is_unit(word) || is_unit(after) || word.ends_with('Z');
            is_time || before.trim_matches(['"', ':']) == "term" || word.starts_with("\"/")
        };
        words.array_windows().map(|three| if varies(three) { "#" } else { three[1] }).collect()
    };
    text.trim().lines().map(line).collect()
}

fn check(place: &Place, command: &str, expected: &str) {
    // Agents that were just started need a moment to find each other.
    eventually(|| {
        let outcome = place.run(&format!("{{ {command}\n}} 2>&1"));
        let is_same = shape(&outcome.out) == shape(expected);
        let is_right = is_same && outcome.status.success() != expected.starts_with("swimring: ");
        is_right.then_some(()).ok_or(format!("$ {command}\n{}{}", outcome.out, outcome.status))
    });
}

#[test]
fn cli() {
    run_page(include_str!("../../docs/cli.md"));
}

#[test]
fn agent() {
    run_page(include_str!("../../docs/agent.md"));
}

fn run_page(page: &str) {
    in_own_network(|| {
        let (place, mut running, mut commands) = (Place::new(), Vec::new(), 0);
        let mut exports = String::new();
        for block in page.split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            if language != "console" {
                let name = body.lines().next().and_then(|line| line.strip_prefix("# "));
                place.write(name.expect("a block is a session or a named file"), body);
                continue;
            }
            for step in format!("\n{body}").split("\n$ ").skip(1).map(|step| format!("{step}\n")) {
                let (command, expected) = step.split_once('\n').unwrap();
                match command.strip_suffix(" &") {
                    None if command.starts_with("export ") => exports += &format!("{command}\n"),
                    Some(command) => running.push(place.start("background", command)),
                    None => check(&place, &format!("{exports}{command}"), expected),
                }
                commands += 1;
            }
        }
        assert!(commands > 0);
    });
}
