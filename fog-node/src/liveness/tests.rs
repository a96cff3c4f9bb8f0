//! The timers of both ends against each other, in virtual time.

use std::collections::VecDeque;

use super::*;

const CHILD: usize = 0;
const PARENT: usize = 1;
const STEP: Duration = Duration::from_millis(50);

struct End {
    timers: Timers,
    next: Instant,
    heard: Option<Instant>,
    /// The core's messages that wait to be sent.
    queued: usize,
    /// The packets that take one step to reach this end.
    arriving: VecDeque<Vec<Option<Signal>>>,
    is_deaf: bool,
    gave_up: Option<f64>,
}

struct Link {
    ends: [End; 2],
    began: Instant,
    now: Instant,
    packets: usize,
}

impl Link {
    /// A link with those keepalives and an interval of 200 s, ten seconds after it was dialled.
    fn new(keepalives: [u64; 2]) -> Self {
        let (now, [child, parent]) = (Instant::now(), keepalives.map(Duration::from_secs));
        let end = |timers| End {
            timers,
            next: now,
            heard: None,
            queued: 0,
            arriving: VecDeque::new(),
            is_deaf: false,
            gave_up: None,
        };
        let ends = [Timers::at_child(child, now), Timers::at_parent(parent, now)].map(end);
        let mut link = Self { ends, began: now, now, packets: 0 };
        link.ends[CHILD].timers.set_interval(Duration::from_secs(200), now);
        link.until(10.0).packets = 0;
        link
    }

    fn until(&mut self, second: f64) -> &mut Self {
        while self.now < self.began + Duration::from_secs_f64(second) {
            self.now += STEP;
            let sent = [CHILD, PARENT].map(|side| self.step(side));
            for (packet, to) in sent.into_iter().zip([PARENT, CHILD]) {
                self.packets += usize::from(!packet.is_empty());
                self.ends[to].arriving.extend((!packet.is_empty()).then_some(packet));
            }
        }
        self
    }

    fn step(&mut self, side: usize) -> Vec<Option<Signal>> {
        let (end, now) = (&mut self.ends[side], self.now);
        if end.gave_up.is_some() {
            return Vec::new();
        }
        while !end.timers.is_busy
            && let Some(packet) = end.arriving.pop_front().filter(|_| !end.is_deaf)
        {
            end.heard = Some(now);
            for signal in packet {
                end.timers.receive(signal, now);
                end.next = if let Some(Signal::Ping(_)) = signal { now } else { end.next };
            }
        }
        if end.next <= now {
            match end.timers.work(end.heard, now) {
                Ok(next) => end.next = next,
                Err(Silent) => end.gave_up = Some((now - self.began).as_secs_f64()),
            }
        }
        let messages = std::mem::take(&mut end.queued);
        let signals = end.timers.send(messages, now).into_iter().flatten();
        std::iter::repeat_n(None, messages).chain(signals.map(Some)).collect()
    }

    fn send(&mut self, side: usize) -> &mut Self {
        self.ends[side].queued += 1;
        self
    }

    fn cut(&mut self) -> &mut Self {
        self.ends.iter_mut().for_each(|end| end.is_deaf = true);
        self
    }

    /// The whole second in which each end gave up.
    fn gave_up(&self) -> [Option<u64>; 2] {
        [CHILD, PARENT].map(|side| self.ends[side].gave_up.map(|second| second as u64))
    }
}

#[test]
fn an_idle_link_has_one_ping_and_one_answer_in_each_interval() {
    let mut link = Link::new([2, 2]);
    assert_eq!((link.until(2010.0).packets, link.gave_up()), (2 * 10, [None, None]));
}

#[test]
fn both_ends_of_an_idle_link_notice_its_death_after_one_interval() {
    assert_eq!(Link::new([2, 2]).cut().until(300.0).gave_up(), [Some(204), Some(206)]);
}

#[test]
fn an_end_that_sends_notices_within_three_keepalives() {
    assert_eq!(Link::new([2, 2]).cut().send(CHILD).until(99.0).gave_up(), [Some(16), None]);
    assert_eq!(Link::new([2, 2]).cut().send(PARENT).until(99.0).gave_up(), [None, Some(16)]);
}

#[test]
fn an_acknowledgement_that_crosses_a_lost_message_does_not_vouch_for_it() {
    let mut link = Link::new([2, 2]);
    link.send(CHILD).until(11.0).ends[PARENT].is_deaf = true;
    assert_eq!(link.send(CHILD).until(99.0).gave_up(), [Some(18), None]);
}

#[test]
fn a_parent_asks_after_a_watermark_only_once_it_is_overdue() {
    let mut link = Link::new([2, 2]);
    link.ends[PARENT].timers.awaited = Some(link.began + Duration::from_secs(100));
    assert_eq!(link.until(101.0).packets, 0);
    assert_eq!(link.cut().until(150.0).gave_up(), [None, Some(106)]);
}

#[test]
fn an_answer_carries_the_acknowledgement_of_its_question() {
    let mut link = Link::new([2, 2]);
    assert_eq!(link.send(PARENT).until(10.5).send(CHILD).until(99.0).packets, 3);
}

#[test]
fn a_shorter_interval_holds_at_both_ends_at_once() {
    let mut link = Link::new([2, 2]);
    link.ends[CHILD].timers.set_interval(Duration::from_secs(20), link.now);
    assert_eq!(link.until(11.0).cut().until(99.0).gave_up(), [Some(34), Some(36)]);
}

#[test]
fn ends_with_different_keepalives_keep_their_link() {
    for keepalives in [[600, 1], [1, 600], [60, 2], [2, 60]] {
        let mut link = Link::new(keepalives);
        link.send(CHILD).until(1000.0).send(PARENT).until(5000.0);
        assert_eq!(link.gave_up(), [None, None], "{keepalives:?}");
    }
}

#[test]
fn a_message_that_takes_minutes_to_arrive_keeps_its_link() {
    let mut link = Link::new([2, 2]);
    link.ends[PARENT].is_deaf = true;
    link.send(CHILD);
    for second in 11..500 {
        link.ends[PARENT].heard = Some(link.until(second.into()).now);
    }
    assert_eq!(link.gave_up(), [None, None]);
}

#[test]
fn a_core_that_is_behind_for_minutes_keeps_its_link() {
    for side in [CHILD, PARENT] {
        let mut link = Link::new([2, 2]);
        link.ends[side].timers.set_busy(true, link.now);
        link.send(CHILD).send(PARENT).until(500.0);
        link.ends[side].timers.set_busy(false, link.now);
        assert_eq!(link.until(1000.0).gave_up(), [None, None]);
    }
}
