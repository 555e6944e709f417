//! What the parts of an election are handed with each input.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

use super::message::{Echo, Message, Priority, To};
use super::options::ElectionOptions;
use super::timers::Timer;
use crate::RequestId;
use crate::Time;
use crate::base::member::Peer;
use crate::log::Save;

/// What comes with each input.
pub(crate) struct Context<'a> {
    pub now: Time,
    /// The wall clock, which only tells which of two groups is the older.
    pub unix_time: Duration,
    pub me: Peer,
    pub rng: &'a mut StdRng,
}

#[derive(Debug)]
pub(crate) enum Output {
    Send(To, Message),
    /// Must be answered with `Election::handle_saved`. No other follows until it is.
    Save(Save),
    /// A line for the log, which an operator should act on.
    Warning(String),
    /// The end of a call to `Election::ask_leader`.
    Completed {
        id: RequestId,
        result: Result<(), Failure>,
    },
}

/// Why a request to the leader did not complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// It was not made.
    Refused(String),
    /// It may still be made.
    TimedOut(String),
}

/// One input being handled, and the outputs so far.
pub(super) struct Step<'a> {
    pub now: Time,
    pub unix_time: Duration,
    pub me: Peer,
    pub rng: &'a mut StdRng,
    pub options: &'a ElectionOptions,
    /// Whether the host would take the lead: it is not stalled, and has not declined or just resigned.
    pub is_willing: bool,
    /// Whether it must campaign even so, since its longer log keeps the others from winning. It then
    /// only passes its entries on, and hands over.
    pub must_campaign: bool,
    pub out: &'a mut VecDeque<Output>,
    /// Messages to this member, which is one of its own voters. They are handled within the step.
    pub local: VecDeque<Message>,
}

impl<'a> Step<'a> {
    pub fn new(
        cx: &'a mut Context,
        options: &'a ElectionOptions,
        is_willing: bool,
        out: &'a mut VecDeque<Output>,
    ) -> Step<'a> {
        let local = VecDeque::new();
        let Context { now, unix_time, me, .. } = *cx;
        Step {
            now,
            unix_time,
            me,
            rng: cx.rng,
            options,
            is_willing,
            must_campaign: false,
            out,
            local,
        }
    }

    pub fn send(&mut self, to: To, message: Message) {
        if to == To::Member(self.me.uuid) || to == To::Peer(self.me) {
            self.local.push_back(message);
        } else {
            self.out.push_back(Output::Send(to, message));
        }
    }

    pub fn send_each(&mut self, ids: impl IntoIterator<Item = Uuid>, message: &Message) {
        ids.into_iter().for_each(|id| self.send(To::Member(id), message.clone()));
    }

    pub fn reply(&mut self, to: Peer, message: Message) {
        self.send(To::Peer(to), message);
    }

    pub fn warn(&mut self, text: String) {
        self.out.push_back(Output::Warning(text));
    }

    pub fn echo(&self) -> Echo {
        Echo { boot: self.me.boot, nanos: self.now.as_nanos() }
    }

    /// Whether an answer is to a question that this run of the member asked.
    pub fn owns(&self, echo: Echo) -> bool {
        echo.boot == self.me.boot && echo.asked_at() <= self.now
    }

    pub fn priority(&self) -> Priority {
        (self.options.rank, self.me.uuid)
    }

    pub fn after(&self, timer: Timer) -> Time {
        self.now + timer.of(self.options.lease)
    }

    /// A random span of up to the timer's length.
    pub fn jitter(&mut self, timer: Timer) -> Duration {
        timer.of(self.options.lease).mul_f64(self.rng.random())
    }
}
