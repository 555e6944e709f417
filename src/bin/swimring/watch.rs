//! `watch`: a live view. Without a terminal it prints a line for each change.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use swimring::{Election, Endpoint, Status};

use crate::client::{self, Client, Scope};
use crate::event::{EventNamer, NamedEvent};
use crate::members::{self, Row};
use crate::names::Names;
use crate::table::{self, Style};
use crate::terminal::{self, Screen};
use crate::{ping_sweep, text};

const FRAME: Duration = Duration::from_millis(100);
const FIRST_SWEEP: Duration = Duration::from_millis(300);
/// Round trips are kept fresh for the members on the screen, at this pace.
const PING_PERIOD: Duration = Duration::from_secs(2);
const TOKEN_PERIOD: Duration = Duration::from_millis(250);
const RECENT_LINES: usize = 6;
const CTRL_C: u8 = 3;

#[derive(Args)]
pub struct Options {
    /// Any member, stock or native, as HOST:PORT [default: --join, or else 127.0.0.1:3301]
    addr: Vec<Endpoint>,
    /// A ring whose token to show; may be repeated
    #[arg(short, long = "ring", value_name = "NAME", value_parser = crate::options::trimmed)]
    rings: Vec<String>,
    #[command(flatten)]
    client: client::Options,
}

/// A line for each ring, on who has its token.
type Tokens = Arc<Mutex<Vec<String>>>;

struct View<'a> {
    client: &'a Client,
    election: Arc<Election>,
    tokens: Tokens,
    namer: EventNamer,
    recent: VecDeque<String>,
    /// The first row of members on the screen, and how many fit.
    top: usize,
    page: usize,
    pinged_at: Instant,
}

pub fn run(options: &Options) -> Result<()> {
    // While there is a screen to put back, a signal only ends the loop.
    let has_screen = Arc::new(AtomicBool::new(false));
    let flag = has_screen.clone();
    let ends_on = move |_| !flag.swap(false, Ordering::Relaxed);
    let client =
        Client::connect_with(&options.client, &options.addr, ("watch", Scope::Cluster), ends_on)?;
    let election = Arc::new(client.follow()?);
    ping_sweep::complete(&client, FIRST_SWEEP);
    let mut view = View {
        client: &client,
        tokens: track_tokens(election.clone(), client.names.clone(), &options.rings)?,
        election,
        namer: EventNamer::new(client.names.clone()),
        recent: VecDeque::new(),
        top: 0,
        page: 0,
        pinged_at: Instant::now(),
    };
    client.distrust_gossip()?;
    if !terminal::is_capable() {
        return view.print_changes();
    }
    // The table shows how things stood at the start.
    while view.next_event(Duration::ZERO).is_some() {}
    has_screen.store(true, Ordering::Relaxed);
    let (screen, mut drawn) = (Screen::open()?, None);
    while has_screen.load(Ordering::Relaxed) {
        let size = terminal::size();
        let frame = (view.frame(size), size);
        if drawn.as_ref() != Some(&frame) {
            screen.draw(&drawn.insert(frame).0)?;
        }
        match screen.read_keys(FRAME).as_slice() {
            [b'q' | b'Q' | CTRL_C, ..] => break,
            keys => view.scroll(keys),
        }
    }
    Ok(())
}

/// Asks the leader, on a thread of its own so that a silent one freezes nothing.
fn track_tokens(election: Arc<Election>, names: Names, rings: &[String]) -> Result<Tokens> {
    let ask = move |ring: &String| {
        let holder = match election.holder(ring, TOKEN_PERIOD * 4) {
            Ok(holder) => {
                holder.map_or("nobody".into(), |uuid| names.locate_in_ring(&election, uuid))
            }
            Err(error @ swimring::Error::InvalidArgument(_)) => return Err(error),
            Err(_) => "unknown".into(),
        };
        Ok(format!("token   {}: {holder}", text::printable(ring)))
    };
    let first = rings.iter().map(&ask).collect::<Result<_, _>>()?;
    let (tokens, rings) = (Tokens::new(Mutex::new(first)), rings.to_vec());
    let shared = tokens.clone();
    std::thread::spawn(move || {
        while let Ok(latest) = rings.iter().map(&ask).collect() {
            *shared.lock().expect("nothing panics under it") = latest;
            std::thread::sleep(TOKEN_PERIOD);
        }
    });
    Ok(tokens)
}

impl View<'_> {
    fn print_changes(&mut self) -> Result<()> {
        let (mut told, say) =
            (Vec::new(), |line: &str| text::say(format_args!("{} {line}", text::timestamp())));
        loop {
            if let Some(event) = self.next_event(FRAME) {
                say(&event.to_string())?;
            }
            let lines = self.token_lines();
            lines.iter().filter(|line| !told.contains(*line)).try_for_each(|line| say(line))?;
            told = lines;
        }
    }

    fn token_lines(&self) -> Vec<String> {
        self.tokens.lock().expect("nothing panics under it").clone()
    }

    /// Nothing, in a cluster that has no election.
    fn leader_line(&self) -> Option<(String, Style)> {
        let (status, names) = (self.election.status().ok()?, &self.client.names);
        if let Some(leader) = status.leader {
            let line = format!("leader  {}, term {}", names.locate(&leader.member), leader.term);
            return Some((line, Style::Plain));
        }
        let reason = status.reason.filter(|_| !status.voters.is_empty())?;
        Some((format!("leader  none: {}", names.fill_in(&reason)), Style::Red))
    }

    fn next_event(&mut self, timeout: Duration) -> Option<NamedEvent> {
        let events = std::iter::from_fn(|| self.client.node.inbox().poll(timeout));
        events.filter_map(|(_, event)| self.namer.name(&event)).next()
    }

    fn scroll(&mut self, keys: &[u8]) {
        self.top = match keys {
            [b'j', ..] | [0x1b, _, b'B', ..] => self.top + 1,
            [b'k', ..] | [0x1b, _, b'A', ..] => self.top.saturating_sub(1),
            [b' ', ..] | [0x1b, _, b'6', ..] => self.top + self.page,
            [b'b', ..] | [0x1b, _, b'5', ..] => self.top.saturating_sub(self.page),
            _ => self.top,
        };
    }

    fn frame(&mut self, (width, height): (usize, usize)) -> Vec<String> {
        while let Some(event) = self.next_event(Duration::ZERO) {
            self.recent.push_front(format!("{} {event}", &text::timestamp()[11..19]));
            self.recent.truncate(RECENT_LINES);
        }
        let has_color = terminal::has_color();
        let line = |text: &str, style: Style| style.paint(&table::clip(text, width), has_color);
        let rows = members::rows(self.client, false);
        let mut lines = vec![line(&status_counts(&rows), Style::Bold)];
        lines.extend(self.leader_line().map(|(text, style)| line(&text, style)));
        lines.extend(self.token_lines().iter().map(|text| line(text, Style::Plain)));
        lines.push(String::new());

        // The heading, an empty line and the hint take three. Members come before events.
        let room = height.saturating_sub(lines.len() + 3);
        let events = room.saturating_sub(rows.len() + 1).max(room / 4);
        let recent = self.recent.iter().take(events).rev().map(|text| line(text, Style::Plain));
        let mut below: Vec<_> = recent.collect();
        if !below.is_empty() {
            below.insert(0, String::new());
        }
        self.page = room.saturating_sub(below.len()).max(1);
        self.top = self.top.min(rows.len().saturating_sub(self.page));
        let shown = &rows[self.top..rows.len().min(self.top.saturating_add(self.page))];
        self.refresh_round_trips(shown);
        lines.extend(table::render(&members::columns(shown), width, has_color));
        lines.extend(below);

        let (first, last) = (self.top + 1, self.top + shown.len());
        let hint = match shown.len() < rows.len() {
            true => format!("{first}-{last} of {}  ↑↓ scroll  q quit", rows.len()),
            false => "q quit".into(),
        };
        lines.extend([String::new(), line(&hint, Style::Dim)]);
        lines.truncate(height);
        lines
    }

    fn refresh_round_trips(&mut self, shown: &[Row]) {
        if self.pinged_at.elapsed() >= PING_PERIOD {
            self.pinged_at = Instant::now();
            shown.iter().for_each(|row| _ = self.client.node.ping(row.member.uuid));
        }
    }
}

fn status_counts(rows: &[Row]) -> String {
    let part = |status: Status| {
        let count = rows.iter().filter(|row| row.member.status == status).count();
        (count > 0).then(|| format!("{count} {}", status.name()))
    };
    let statuses = [Status::Alive, Status::Suspected, Status::Dead, Status::Left];
    let parts: Vec<_> = statuses.into_iter().filter_map(part).collect();
    format!("{}: {}", text::count(rows.len(), "member"), parts.join(", "))
}
