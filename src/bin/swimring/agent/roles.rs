//! What an agent does besides being a member: vote, sit in rings, read channels and own keys.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use swimring::{Algorithm, Channel, Election, ElectionOptions, Node, Ring, Router, Voters};

use crate::names::Identity;
use crate::options::{duration, election_defaults as defaults, help, trimmed};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Leader, rings and keys")]
pub struct Options {
    /// The first voters, as names or UUIDs; `learn` only follows, and `none` allows two leaders
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub voters: Vec<Identity>,
    /// Where a voter keeps its record; it must survive restarts
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    #[arg(help = help("The live voter with the lowest rank should lead", defaults().rank))]
    #[arg(long)]
    rank: Option<u32>,
    #[arg(help = help("How long a leader or a lock lasts without renewal; the same on all voters",
        defaults().lease))]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    lease: Option<Duration>,
    #[arg(help = help("How long a better voter must be up before it takes over, or `never`",
        defaults().preempt_after.unwrap_or_default()))]
    #[arg(long, value_name = "TIME", value_parser = delay)]
    preempt_after: Option<Delay>,
    #[arg(help = help("How a candidate is nominated: bully or ring", defaults().algorithm))]
    #[arg(long)]
    algorithm: Option<Algorithm>,
    /// As the only voter, found a group without waiting for silent seeds
    #[arg(long, value_parser = BoolishValueParser::new())]
    found: bool,
    /// A ring to be a member of, which keeps its cargo alive; may be repeated
    #[arg(long = "ring", alias = "rings", value_name = "NAME", value_parser = trimmed)]
    rings: Vec<String>,
    /// A channel whose messages go to the handler; may be repeated
    #[arg(long, value_name = "CHANNEL", value_parser = trimmed)]
    subscribe: Vec<String>,
    #[arg(help = format!("Own a share of the keys, in proportion to N ({} if left out) \
        [default: own none]", Router::DEFAULT_POINTS))]
    #[arg(long, value_name = "N", num_args = 0..=1)]
    #[arg(default_missing_value = Router::DEFAULT_POINTS.to_string())]
    points: Option<u16>,
}

#[derive(Clone, Copy)]
struct Delay(Option<Duration>);

fn delay(text: &str) -> Result<Delay> {
    let is_never = ["never", "false"].contains(&&*text.trim().to_lowercase());
    Ok(Delay(if is_never { None } else { Some(duration(text)?) }))
}

/// The agent has its roles until this is dropped.
pub struct Roles {
    _rings: Vec<Ring>,
    pub channels: Vec<Channel>,
    pub election: Option<Arc<Election>>,
    _router: Option<Router>,
}

impl Options {
    pub fn take(&self, node: &Node, election: &str) -> Result<Roles> {
        let options = self.election(node, election)?;
        let election = options.map(|options| node.election(&options)).transpose()?;
        let rings = election.iter().flat_map(|one| self.rings.iter().map(|name| one.ring(name)));
        let names: BTreeSet<_> = self.subscribe.iter().collect();
        let channels =
            election.iter().flat_map(|one| names.iter().map(|name| one.channel(name, None)));
        Ok(Roles {
            channels: channels.collect::<Result<_, _>>()?,
            _rings: rings.collect::<Result<_, _>>()?,
            election: election.map(Arc::new),
            _router: self.points.map(|points| node.router(points)).transpose()?,
        })
    }

    fn election(&self, node: &Node, name: &str) -> Result<Option<ElectionOptions>> {
        let Some(voters) = self.voters(node)? else { return Ok(None) };
        let mut options = ElectionOptions::new(voters);
        (options.name, options.state_dir) = (name.into(), self.state_dir.clone());
        options.found = self.found;
        options.rank = self.rank.unwrap_or(options.rank);
        options.lease = self.lease.unwrap_or(options.lease);
        options.algorithm = self.algorithm.unwrap_or(options.algorithm);
        options.preempt_after = self.preempt_after.map_or(options.preempt_after, |delay| delay.0);
        Ok(Some(options))
    }

    fn voters(&self, node: &Node) -> Result<Option<Voters>> {
        let has = |word| self.voters.iter().any(|voter| voter.name.as_deref() == Some(word));
        let uuids: Vec<_> = self.voters.iter().map(|voter| voter.uuid).collect();
        let (has_dir, is_ranked) = (self.state_dir.is_some(), self.rank.is_some());
        Ok(Some(match uuids.len() {
            0 if has_dir || is_ranked => bail!("an agent that is to vote needs --voters NAME,..."),
            0 if self.rings.is_empty() && self.subscribe.is_empty() => return Ok(None),
            0 => Voters::Learn,
            1 if has("learn") => Voters::Learn,
            1 if has("none") => Voters::None,
            _ => {
                ensure!(
                    !has("learn") && !has("none"),
                    "`learn` and `none` stand alone in --voters"
                );
                ensure!(
                    has_dir || !uuids.contains(&node.me().uuid),
                    "this agent is a voter, so it needs a directory that survives restarts: add \
                     --state-dir /var/lib/swimring"
                );
                Voters::List(uuids)
            }
        }))
    }
}
