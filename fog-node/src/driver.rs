//! The main loop. In each turn it feeds the core its inputs, lets it work and sync, and then
//! carries out the core's actions.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fogcep_connectors::Attempt;
use fogcep_model::Time;
use fogcep_node_core::{Action, Bounds, Core, Error, Now};

use super::handle::{Answer, Input, Watch};
use super::inlets::Inlets;
use super::link::Links;
use super::sinks::Outboxes;

/// One turn takes at most this many inputs, so that answers still leave during a flood.
const MAX_TURN_INPUTS: usize = 8192;
/// Deadlines are on the steady clock, so the node must wake to notice a jump of the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

pub(super) struct Clock(Instant, Time);

impl Clock {
    pub(super) fn start() -> Self {
        Self(Instant::now(), wall())
    }

    pub(super) fn now(&self) -> Now {
        let elapsed = self.0.elapsed().as_micros() as i64;
        Now {
            steady: Time::from_micros(self.1.micros() + elapsed),
            wall: wall(),
            bounds: Bounds::NONE,
        }
    }

    fn until(&self, deadline: Time) -> Duration {
        let micros = deadline.micros().saturating_sub(self.now().steady.micros());
        Duration::from_micros(micros.max(0) as u64)
    }
}

fn wall() -> Time {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time::from_micros(since_epoch.as_micros() as i64)
}

pub(super) struct Driver<C> {
    core: C,
    clock: Clock,
    links: Links<C>,
    inlets: Inlets,
    sinks: Outboxes,
    answers: Vec<Answer>,
    watches: Vec<Watch<C>>,
    is_stopping: bool,
}

impl<C: Core + 'static> Driver<C> {
    pub(super) fn new(
        core: C,
        clock: Clock,
        links: Links<C>,
        inlets: Inlets,
        sinks: Outboxes,
    ) -> Self {
        let (answers, watches) = Default::default();
        Self { core, clock, links, inlets, sinks, answers, watches, is_stopping: false }
    }

    /// Each turn takes all the inputs that queued up during the last one, so a busier node covers
    /// more with each sync.
    pub(super) fn run(mut self, inputs: &Receiver<Input<C>>) -> Result<(), Error> {
        let mut pause = Duration::ZERO;
        while !self.is_stopping {
            let first = inputs.recv_timeout(pause).ok();
            let queued = first.into_iter().chain(inputs.try_iter()).take(MAX_TURN_INPUTS);
            self.turn(queued.collect())?;
            pause = match self.core.next_deadline() {
                _ if self.inlets.has_work(self.core.node()) => Duration::ZERO,
                Some(deadline) => self.clock.until(deadline).min(LONGEST_SLEEP),
                None => LONGEST_SLEEP,
            };
        }
        Ok(())
    }

    fn turn(&mut self, inputs: Vec<Input<C>>) -> Result<(), Error> {
        self.core.node().handle_time(self.clock.now());
        self.core.node().set_billed_bytes(self.links.billed_bytes());
        inputs.into_iter().try_for_each(|input| self.handle(input))?;
        self.inlets.offer(self.core.node());

        self.core.work()?;

        self.inlets.settle();
        self.answers.drain(..).for_each(|answer| answer());
        self.watches.retain_mut(|is_over| !is_over(&mut self.core));
        while let Some(action) = self.core.node().poll_action() {
            self.act(action);
        }
        self.links.fill(self.core.node());
        Ok(())
    }

    fn handle(&mut self, input: Input<C>) -> Result<(), Error> {
        let node = self.core.node();
        match input {
            Input::Arrival(broker, arrival) => self.inlets.queue(broker, arrival),
            Input::Trouble(broker, cause) => {
                if let Ok(mut intake) = node.intake() {
                    intake.handle_trouble(broker, cause);
                }
            }
            Input::Sink(sink, Attempt::Settled(outcomes)) => node.handle_settled(&sink, outcomes),
            Input::Sink(sink, Attempt::Refused { reason, attempts }) => {
                node.handle_refusal(&sink, reason, attempts);
            }
            Input::Sink(sink, Attempt::Failed(reason)) => node.handle_outage(&sink, reason),
            Input::Sink(sink, Attempt::Returned) => node.handle_return(&sink),
            Input::Accepted(child) => self.links.accept(node.handle_accepted(), child),
            Input::Up(link, message, _permit) => node.handle_up(link, message),
            Input::Down(link, message, _permit) => node.handle_down(link, message),
            Input::Closed(link, reason) => {
                if self.links.was_answered(link) {
                    node.handle_answered(link);
                }
                self.links.lose(link, reason);
                node.handle_closed(link);
            }
            Input::Room => {}
            Input::Call(call) => self.answers.push(call(&mut self.core)?),
            Input::Watch(watch) => self.watches.push(watch),
            Input::Stop => self.is_stopping = true,
        }
        Ok(())
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Dial { link, address } => self.links.dial(link, address),
            Action::Close(link) => self.links.close(link),
            Action::Subscribe { broker, topics } => self.inlets.subscribe(broker, topics),
            Action::PublishMarker(marker) => self.inlets.publish_marker(marker),
            Action::Deliver { sink, parcels } => _ = self.sinks[&sink].send(parcels),
        }
    }
}
