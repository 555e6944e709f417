//! SIGHUP: reads the keys again, and logs each change of the config file that it does not apply.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use swimring::{Codec, Config, Election, Node, Uuid};

use super::log::log;
use crate::config_file::{Change, ConfigFile};
use crate::names::{Identity, Names};
use crate::{keys, text};

pub fn read_keys(source: &keys::Source) -> Result<Vec<Codec>> {
    let codecs = source.codecs()?;
    if let Some(path) = &source.key_file
        && path.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
    {
        log("warning", format_args!("every user can read {}; chmod 600 it", path.display()));
    }
    Ok(codecs)
}

pub fn apply_keys(node: &Node, source: &keys::Source) {
    let reloaded = read_keys(source).and_then(|codecs| {
        node.configure(&Config::new().codec(keys::keyring(&codecs)?))?;
        Ok(codecs)
    });
    match reloaded {
        Ok(codecs) => {
            let accepted = text::count(codecs.len() - 1, "other key");
            log("reload", format_args!("sending {}, and accepting {accepted}", codecs[0]));
        }
        Err(error) => log("warning", format_args!("kept the old keys: {error:#}")),
    }
}

pub fn report_changes(file: &ConfigFile, names: &Names, election: Option<&Election>) {
    let changes = match file.changes() {
        Ok(changes) => changes,
        Err(error) => return log("warning", format_args!("the next start will fail: {error:#}")),
    };
    let voters = election.and_then(|one| one.status().ok()).map_or(Vec::new(), |now| now.voters);
    for Change { option, values, is_overridden } in changes {
        let is_list = option == "voters" && !voters.is_empty();
        let advice = match is_list.then(|| voter_commands(&voters, &values, names)).flatten() {
            _ if is_overridden => "a flag or a variable overrides it".into(),
            // The file has been brought up to date.
            Some(commands) if commands.is_empty() => continue,
            Some(commands) => format!("run {}", commands.join(", then ")),
            None => "restart the agent".into(),
        };
        log("warning", format_args!("{option} has changed, and is not applied: {advice}"));
    }
}

/// The commands that make `wanted` the voters; `None` if that is no list of members.
fn voter_commands(voters: &[Uuid], wanted: &[String], names: &Names) -> Option<Vec<String>> {
    let wanted: Vec<Identity> = wanted.iter().map(|one| one.parse().ok()).collect::<Option<_>>()?;
    let is_mode = |one: &Identity| matches!(one.name.as_deref(), Some("learn" | "none"));
    if wanted.iter().all(is_mode) {
        return None;
    }
    let added = wanted.iter().filter(|one| !voters.contains(&one.uuid));
    let removed = voters.iter().filter(|&&uuid| wanted.iter().all(|one| one.uuid != uuid));
    let remove = |&uuid: &Uuid| {
        // A member that was given a --uuid has a name that stands for another.
        let stands_for_it = |name: &String| name.parse().is_ok_and(|id: Identity| id.uuid == uuid);
        let name = names.name(uuid).filter(stands_for_it).unwrap_or_else(|| uuid.to_string());
        format!("`swimring voters remove {name}`")
    };
    Some(
        added
            .map(|one| format!("`swimring voters add {one}`"))
            .chain(removed.map(remove))
            .collect(),
    )
}
