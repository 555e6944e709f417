//! Runs every sample of `docs/cli.md`, in order and in one directory.
//!
//! A block that starts with `# NAME` is saved as that file. In a `console` block each command must
//! print what follows it, but for words with digits in them; a line of `...` ends the comparison.

use crate::support::*;

fn shape(text: &str) -> Vec<Vec<&str>> {
    let word = |word| if str::contains(word, |c: char| c.is_ascii_digit()) { "#" } else { word };
    let is_unit = |word: &&str| ["ms", "s"].contains(&word.trim_end_matches(','));
    let line = |line| str::split_whitespace(line).filter(|one| !is_unit(one)).map(word).collect();
    text.trim().lines().map(line).collect()
}

fn check(place: &Place, command: &str, expected: &str) {
    let (expected, is_cut) =
        expected.split_once("...\n").map_or((expected, false), |(a, _)| (a, true));
    // Agents that were just started need a moment to find each other.
    eventually(|| {
        let outcome = place.run(&format!("{{ {command}\n}} 2>&1"));
        let (printed, wanted) = (shape(&outcome.out), shape(expected));
        let is_same = if is_cut { printed.starts_with(&wanted) } else { printed == wanted };
        let is_right = is_same && outcome.status.success() != expected.starts_with("swimring: ");
        is_right.then_some(()).ok_or(format!("$ {command}\n{}{}", outcome.out, outcome.status))
    });
}

#[test]
fn every_sample_does_what_it_shows() {
    in_own_network(|| {
        let (place, mut running, mut commands) = (Place::new(), Vec::new(), 0);
        for block in include_str!("../../docs/cli.md").split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            if language != "console" {
                let name = body.lines().next().and_then(|line| line.strip_prefix("# "));
                place.write(name.expect("a block is a session or a named file"), body);
                continue;
            }
            for step in format!("\n{body}").split("\n$ ").skip(1).map(|step| format!("{step}\n")) {
                let (command, expected) = step.split_once('\n').unwrap();
                match command.strip_suffix(" &") {
                    Some(command) => running.push(place.start("background", command)),
                    None => check(&place, command, expected),
                }
                commands += 1;
            }
        }
        assert!(commands > 10);
    });
}
