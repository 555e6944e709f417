//! `sim`: scenarios in the library's simulator, where a seed decides the whole run.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use swimring::sim::Cluster;
use swimring::{Config, Kind};

use crate::options::{ack_timeout_help, duration, set};
use crate::text;

const MAX_MEMBERS: i64 = 2000;
const STRIKES: usize = 40;
/// The heartbeats that a cluster gets to agree, beyond the time for a silent member to die.
const SETTLING_BEATS: u32 = 200;

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// A new member joins
    Join,
    /// A process dies, and its host refuses packets
    Crash,
    /// A host falls silent
    Silence,
    /// The network splits in two, and heals
    Partition,
    /// Random crashes, pauses, restarts, cuts and loss, and then a healthy network
    Storm,
}

#[derive(Args)]
pub struct Options {
    /// What happens to the cluster
    #[arg(default_value = "storm", ignore_case = true)]
    scenario: Scenario,
    /// The size of the cluster
    #[arg(short, long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(3..=MAX_MEMBERS))]
    members: u16,
    /// The seed of the first run; the same seed gives the same run
    #[arg(short, long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run; with more than one, only a summary is printed
    #[arg(short, long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    runs: u32,
    /// The share of datagrams that is lost, in percent
    #[arg(long, default_value = "0", value_name = "PERCENT", value_parser = percent)]
    loss: f64,
    /// The time between probes
    #[arg(long, value_name = "TIME", value_parser = timer)]
    #[arg(default_value = format!("{:?}", Config::default_heartbeat_rate()))]
    heartbeat_rate: Duration,
    #[arg(long, value_name = "TIME", value_parser = timer, help = ack_timeout_help())]
    ack_timeout: Option<Duration>,
}

fn percent(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
    Ok(number.filter(|n| (0.0..100.0).contains(n)).context("expected 0 to 99")? / 100.0)
}

fn timer(text: &str) -> Result<Duration> {
    let range = swimring::limits::MIN_TIMER..=Duration::from_secs(3600);
    Some(duration(text)?).filter(|span| range.contains(span)).context("expected 1ms to 1h")
}

pub fn run(options: &Options) -> Result<()> {
    let mut progress = Progress::new();
    let mut times = Vec::new();
    for done in 0..options.runs {
        let seed = options.seed.wrapping_add(done.into());
        let config = Config::new().heartbeat_rate(options.heartbeat_rate);
        let cluster = Cluster::new(seed, set(config, options.ack_timeout, Config::ack_timeout));
        let mut run = Run { start: cluster.now(), cluster, options, done, progress: &mut progress };
        let replay = || format!("replay it with the same options and --seed {seed} --runs 1");
        times.push(run.play().with_context(replay)?);
    }
    progress.clear();
    times.sort();
    if let [least, .., most] = times[..] {
        let [least, median, most] = [least, times[times.len() / 2], most].map(text::span);
        let runs = options.runs;
        text::say(format_args!(
            "{runs} runs recovered: least {least}, median {median}, most {most}"
        ))?;
    }
    Ok(())
}

struct Run<'a> {
    cluster: Cluster,
    start: swimring::Time,
    options: &'a Options,
    /// The runs before this one.
    done: u32,
    progress: &'a mut Progress,
}

impl Run<'_> {
    /// Returns how long the last step took.
    fn play(&mut self) -> Result<Duration> {
        let (size, beat) = (usize::from(self.options.members), self.options.heartbeat_rate);
        self.cluster.network.loss = self.options.loss;
        (0..size).for_each(|_| _ = self.cluster.add());
        self.tell(&format!("{size} members start"))?;
        self.wait_until("they all know each other", Cluster::is_converged)?;
        let phase = self.cluster.random_below(100) as u32;
        self.pass(beat * 10 + beat * phase / 100);
        let victim = 1 + self.cluster.random_below(size - 1);
        match self.options.scenario {
            Scenario::Join => {
                self.cluster.add();
                self.tell(&format!("member {size} starts"))?;
            }
            Scenario::Crash => {
                self.cluster.crash(victim);
                self.tell(&format!("member {victim} crashes"))?;
            }
            Scenario::Silence => {
                self.cluster.vanish(victim);
                self.tell(&format!("the host of member {victim} falls silent"))?;
            }
            Scenario::Partition => self.split_and_heal(size)?,
            Scenario::Storm => self.storm(size)?,
        }
        self.wait_until("every table lists just the running members", Cluster::is_converged)
    }

    fn split_and_heal(&mut self, size: usize) -> Result<()> {
        let ids: Vec<_> = (0..size).collect();
        let (left, right) = ids.split_at(size / 2);
        self.cluster.partition(left);
        self.tell(&format!("the network splits into {} and {}", left.len(), right.len()))?;
        let is_split = |cluster: &Cluster| cluster.agree(left) && cluster.agree(right);
        self.wait_until("each side has buried the other", is_split)?;
        self.cluster.heal();
        self.cluster.network.loss = self.options.loss;
        self.tell("the network heals")
    }

    fn storm(&mut self, size: usize) -> Result<()> {
        for _ in 0..STRIKES {
            let story = self.cluster.strike();
            self.tell(&story)?;
            let pause = self.cluster.random_below(300) as u32;
            self.pass(self.options.heartbeat_rate * pause / 100);
        }
        self.cluster.heal();
        self.cluster.network.loss = self.options.loss;
        (0..size).for_each(|id| self.cluster.resume(id));
        if !self.cluster.running().contains(&0) {
            self.cluster.restart(0);
        }
        self.tell("the network heals, paused members go on, and member 0, the seed, runs")
    }

    fn elapsed(&self) -> Duration {
        self.cluster.now() - self.start
    }

    fn pass(&mut self, span: Duration) {
        let until = self.cluster.now() + span;
        while self.cluster.now() < until {
            self.cluster
                .run_for((until - self.cluster.now()).min(self.options.heartbeat_rate / 10));
            let (run, runs, elapsed) = (self.done + 1, self.options.runs, self.elapsed());
            self.progress
                .show(|| format!("run {run} of {runs}, {} simulated", text::span(elapsed)));
        }
    }

    fn wait_until(&mut self, goal: &str, holds: impl Fn(&Cluster) -> bool) -> Result<Duration> {
        let Options { heartbeat_rate, ack_timeout, .. } = *self.options;
        let (since, sent) = (self.cluster.now(), self.cluster.network.sent.datagrams);
        let limit = (heartbeat_rate
            + ack_timeout.unwrap_or(Config::default_ack_timeout(Kind::Native)))
            * SETTLING_BEATS;
        while !holds(&self.cluster) {
            let waited = self.cluster.now() - since;
            ensure!(waited < limit, "after {} it is still not so that {goal}", text::span(limit));
            self.pass((waited / 100).max(Duration::from_micros(100)));
        }
        let (took, sent) = (self.cluster.now() - since, self.cluster.network.sent.datagrams - sent);
        self.tell(&format!("{goal}, after {} and {sent} datagrams", text::span(took)))?;
        Ok(took)
    }

    fn tell(&mut self, story: &str) -> Result<()> {
        if self.options.runs == 1 {
            self.progress.clear();
            text::say(format_args!("{:8.3} s  {story}", self.elapsed().as_secs_f64()))?;
        }
        Ok(())
    }
}

/// A line on standard error once a run has taken a while: rewritten on a terminal, else repeated.
struct Progress {
    next: Instant,
    is_on_screen: bool,
}

impl Progress {
    fn new() -> Progress {
        Progress { next: Instant::now() + Duration::from_secs(1), is_on_screen: false }
    }

    fn show(&mut self, line: impl FnOnce() -> String) {
        if Instant::now() >= self.next {
            self.is_on_screen = stderr().is_terminal();
            let (end, millis) = if self.is_on_screen { ("\x1b[K\r", 200) } else { ("\n", 5000) };
            eprint!("{}{end}", line());
            self.next = Instant::now() + Duration::from_millis(millis);
        }
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_on_screen) {
            eprint!("\x1b[K");
        }
    }
}
