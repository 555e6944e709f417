//! The command line, in the order that the parser needs, and hints for its usual mistakes.
//!
//! Each subcommand declares its own flags, since not all of them share the same ones. So that a
//! flag also works before the subcommand, as in `swimring -c FILE voters -t 9 add db4`, such flags
//! are moved behind it.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, Error};

pub fn ordered(program: &Command) -> Vec<OsString> {
    let mut rest = std::env::args_os().peekable();
    let (mut words, mut flags) = (Vec::from_iter(rest.next()), Vec::new());
    // Flags are known only once their command is built, and usually one command is enough.
    let named = rest.peek().and_then(|word| program.find_subcommand(word));
    words.extend(named.and_then(|_| rest.next()));
    let mut top = named.unwrap_or(program).clone();
    top.build();
    let mut level = &top;
    while level.has_subcommands()
        && let Some(word) = rest.peek().map(|word| word.to_string_lossy())
    {
        if let Some(subcommand) = level.find_subcommand(&*word) {
            level = subcommand;
            words.extend(rest.next());
        } else if let Some(count) = words_of_flag(level, &word) {
            flags.extend(rest.by_ref().take(count));
        } else {
            break;
        }
    }
    words.into_iter().chain(flags).chain(rest).collect()
}

/// Adds what the parser cannot guess from spelling. `words` are [`ordered`].
pub fn with_hint(mut error: Error, words: &[OsString]) -> Error {
    let lacks_dashes = !words.iter().any(|word| word == "--");
    let is_flag =
        error.get(ContextKind::InvalidArg).is_some_and(|it| it.to_string().starts_with('-'));
    match (words.get(1).and_then(|word| word.to_str()), error.kind()) {
        (Some("set"), ErrorKind::InvalidSubcommand) => {
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::String("put".into()));
        }
        (Some("lock"), ErrorKind::UnknownArgument) if lacks_dashes && !is_flag => {
            let hint = "put '--' before the command, as in 'swimring lock NAME -- COMMAND'";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
        }
        _ => {}
    }
    error
}

/// How many words a flag takes with its value; `None` if no command under `level` has it.
fn words_of_flag(level: &Command, word: &str) -> Option<usize> {
    let (arg, has_value) = match word.strip_prefix("--") {
        Some(long) => {
            let name = long.split('=').next()?;
            let is_meant = |arg: &Arg| {
                arg.get_long() == Some(name)
                    || arg.get_all_aliases().is_some_and(|all| all.contains(&name))
            };
            (find(level, &is_meant)?, name != long)
        }
        None => {
            let mut letters = word.strip_prefix('-')?.chars();
            let short = letters.next()?;
            (find(level, &|arg| arg.get_short() == Some(short))?, letters.next().is_some())
        }
    };
    Some(if arg.get_action().takes_values() && !has_value { 2 } else { 1 })
}

fn find<'a>(level: &'a Command, is_meant: &dyn Fn(&Arg) -> bool) -> Option<&'a Arg> {
    let own = level.get_arguments().find(|arg| is_meant(arg));
    own.or_else(|| level.get_subcommands().find_map(|below| find(below, is_meant)))
}
