//! The TOML file. Its keys are the agent's flags, and its values become those flags' defaults, so
//! each option is declared and parsed in one place.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, ValueHint};
use toml::de::{DeTable, DeValue};

use crate::text;

/// What web pages and word processors put in place of spaces and quotes.
const LOOKALIKES: [char; 5] = ['\u{a0}', '‘', '’', '“', '”'];

/// An option's id, and its values as they would be typed.
type Settings = Vec<(String, Vec<String>)>;

/// The file that the command line names, as it was when the program started.
pub struct ConfigFile {
    path: PathBuf,
    settings: Settings,
    agent: Command,
    /// The name of the command that is being run.
    command: String,
    /// The command's flags and variables, without the file.
    given: ArgMatches,
}

/// An option whose value in the file is no longer the one that the program started with.
pub struct Change {
    pub option: String,
    /// None if it was deleted.
    pub values: Vec<String>,
    /// Whether a flag or a variable sets it, so that a restart would not apply it either.
    pub is_overridden: bool,
}

impl ConfigFile {
    pub fn find(program: &Command, words: &[OsString]) -> Result<Option<ConfigFile>> {
        let Some((command, path, given)) = find_path(program, words) else { return Ok(None) };
        let agent = crate::agent::Options::augment_args(Command::new("agent"));
        let mut file = ConfigFile { path, settings: Settings::new(), agent, command, given };
        file.settings = file.read()?;
        Ok(Some(file))
    }

    /// Gives the command that is being run its defaults from the file.
    pub fn apply(&self, program: Command) -> Command {
        program.mut_subcommand(&self.command, |mut command| {
            // Until then it has no flags.
            command.build();
            apply(command, &self.settings)
        })
    }

    /// Reads the file of a running agent again.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let latest = self.read()?;
        let change = |arg: &Arg| {
            let (option, values) = (arg.get_id().to_string(), items(arg, &latest));
            let source = self.given.value_source(&option);
            let is_overridden = source.is_some_and(|source| source != ValueSource::DefaultValue);
            (values != items(arg, &self.settings)).then_some(Change {
                option,
                values,
                is_overridden,
            })
        };
        Ok(self.agent.get_arguments().filter_map(change).collect())
    }

    fn read(&self) -> Result<Settings> {
        read(&self.path, &self.agent)
            .with_context(|| format!("config file {}", self.path.display()))
    }
}

/// An option's values, whichever way and in whichever order a list of them was written.
fn items(arg: &Arg, settings: &Settings) -> Vec<String> {
    let values = settings.iter().filter(|(id, _)| arg.get_id() == id).flat_map(|(_, all)| all);
    let parts = values.flat_map(|value| value.split(|c| Some(c) == arg.get_value_delimiter()));
    let mut items: Vec<_> = parts.map(|part| part.trim().to_owned()).collect();
    items.sort();
    items
}

fn find_path(program: &Command, words: &[OsString]) -> Option<(String, PathBuf, ArgMatches)> {
    let matches = program.clone().try_get_matches_from(words).ok()?;
    let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    // Every level reads the environment, and only the last one has the flag.
    let (path, given) = levels
        .filter_map(|level| Some((level.try_get_one("config").ok()?.cloned()?, level.clone())))
        .last()?;
    Some((matches.subcommand_name()?.into(), path, given))
}

fn apply(command: Command, settings: &Settings) -> Command {
    let with_default = |arg: Arg| match settings.iter().find(|(id, _)| arg.get_id() == id) {
        Some((_, values)) if !arg.is_positional() => arg.default_values(values),
        _ => arg,
    };
    command.mut_args(with_default).mut_subcommands(|command| apply(command, settings))
}

fn read(path: &Path, agent: &Command) -> Result<Settings> {
    let text = text::read_file(path)?;
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    // The parser's own report would quote the line, which may hold a misplaced key.
    let table = DeTable::parse(&text).map_err(|error| {
        let line = line_at(error.span().map_or(0, |span| text.floor_char_boundary(span.start)));
        let is_pasted = text.lines().nth(line - 1).is_some_and(|line| line.contains(LOOKALIKES));
        let hint = if is_pasted { "; retype its no-break spaces and curly quotes" } else { "" };
        anyhow!("line {line}: {}{hint}", error.message())
    })?;
    let mut settings = Settings::new();
    for (key, value) in table.get_ref() {
        let mut add = || {
            let arg = find_option(agent, key.get_ref())?;
            let id = arg.get_id().to_string();
            ensure!(settings.iter().all(|(other, _)| *other != id), "{id} is set twice");
            let values = values_of(arg, value.get_ref(), path).context(id.clone())?;
            settings.push((id, values));
            Ok(())
        };
        add().with_context(|| format!("line {}", line_at(key.span().start)))?;
    }
    Ok(settings)
}

fn find_option<'a>(agent: &'a Command, key: &str) -> Result<&'a Arg> {
    let options = || agent.get_arguments().filter(|arg| arg.get_id() != "config");
    let flag = key.trim().to_lowercase().replace('_', "-");
    let is_meant = |arg: &&Arg| {
        arg.get_long() == Some(&flag)
            || arg.get_all_aliases().is_some_and(|all| all.contains(&&*flag))
    };
    options().find(is_meant).with_context(|| {
        let ids: Vec<_> = options().map(|arg| arg.get_id().as_str()).collect();
        format!("unknown option {key:?}; the options are {}", ids.join(", "))
    })
}

fn values_of(arg: &Arg, value: &DeValue, file: &Path) -> Result<Vec<String>> {
    let takes_many = matches!(arg.get_action(), ArgAction::Append);
    let values: Result<Vec<_>> = match value {
        DeValue::Array(items) if takes_many => {
            items.iter().map(|one| word(one.get_ref())).collect()
        }
        DeValue::Table(pairs) if takes_many => {
            pairs.iter().map(|(key, one)| pair(arg, key.get_ref(), one.get_ref())).collect()
        }
        _ => word(value).map(|one| vec![one]),
    };
    let is_path = [ValueHint::AnyPath, ValueHint::DirPath].contains(&arg.get_value_hint());
    let finish = |value: String| {
        check(arg, &value)?;
        ensure!(
            !(is_path && value.starts_with('~')),
            "only a shell expands `~`; write the path out"
        );
        // Relative to the file, so that a voter finds its record from any working directory.
        Ok(if is_path { file.with_file_name("").join(value).display().to_string() } else { value })
    };
    values?.into_iter().map(finish).collect()
}

/// The key is checked first: a misplaced option's value may be a list, or not fit to be quoted.
fn pair(arg: &Arg, key: &str, value: &DeValue) -> Result<String> {
    check(arg, &format!("{key}=..."))?;
    Ok(format!("{key}={}", word(value).with_context(|| format!("{key:?}"))?))
}

fn word(value: &DeValue) -> Result<String> {
    Ok(match value {
        DeValue::String(text) => text.trim().to_owned(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix())?.to_string()
        }
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(_) | DeValue::Table(_) => bail!("expected one value, not a list or a table"),
    })
}

/// Parses a value now, while its line is known.
fn check(arg: &Arg, value: &str) -> Result<()> {
    let alone = Arg::new("value").value_parser(arg.get_value_parser().clone());
    let alone = Command::new("").arg(alone.value_delimiter(arg.get_value_delimiter()));
    alone.try_get_matches_from(["", "--", value]).map(drop).map_err(|error| {
        let cause =
            error.source().map_or_else(|| "it must not be empty".into(), ToString::to_string);
        anyhow!("invalid value {value:?}: {cause}")
    })
}
