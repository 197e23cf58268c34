//! Groups store requests into batches, and backs off while the store fails.

use std::collections::VecDeque;
use std::time::Duration;

use jobproof_model::backoff;

use super::page::BYTES_MAX;
use super::surveys::Survey;
use super::{Config, Ticket};
use crate::store::Request;

const PAUSE_FIRST: Duration = Duration::from_millis(10);

/// Requests for one round trip to the store.
#[derive(Debug)]
pub struct Batch {
    /// To be executed in this order.
    pub requests: Vec<Request>,
    /// To be given back with the answers.
    pub receipt: Receipt,
}

/// Who waits for each answer of a batch.
#[derive(Debug)]
pub struct Receipt(pub(super) Vec<Waiter>);

impl Receipt {
    /// For each request, the machine that made it, if one did.
    pub fn machines(&self) -> impl Iterator<Item = Option<Ticket>> {
        self.0.iter().map(|waiter| match waiter {
            Waiter::Machine(ticket) => Some(*ticket),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Waiter {
    Machine(Ticket),
    Query(Ticket),
    Heartbeat,
    Window,
    Queue(usize),
    Survey(Survey),
}

/// Requests gather while a batch is in flight, so batches grow with the load and with the store's
/// latency, and a lone request never waits for company.
#[derive(Default)]
pub(super) struct Batcher {
    queue: VecDeque<(Waiter, Request)>,
    in_flight: u32,
    failures: u32,
    paused_until: Option<Duration>,
}

impl Batcher {
    pub fn push(&mut self, waiter: Waiter, request: Request) {
        match waiter {
            // Behind a backlog, a heartbeat could come too late.
            Waiter::Heartbeat => self.queue.push_front((waiter, request)),
            _ => self.queue.push_back((waiter, request)),
        }
    }

    /// `backlog` is how many jobs a scan could bring. Each counts as a request.
    pub fn may_send(&self, backlog: u32, config: &Config) -> bool {
        let size = self.queue.len() + backlog as usize;
        let is_worth_it = self.in_flight == 0 || size >= config.overlap_min as usize;
        is_worth_it && self.in_flight < config.batches_in_flight_max && self.paused_until.is_none()
    }

    pub fn take(&mut self, size_max: u32) -> Option<Batch> {
        let mut bytes = 0;
        let fits = |(_, request): &&(Waiter, Request)| {
            let has_room = bytes < BYTES_MAX;
            bytes += request.bytes();
            has_room
        };
        let size = self.queue.iter().take(size_max as usize).take_while(fits).count();
        (size > 0).then(|| {
            self.in_flight += 1;
            let mut taken = Vec::from_iter(self.queue.drain(..size));
            taken.sort_by_key(|(_, request)| request.turn());
            let (waiters, requests) = taken.into_iter().unzip();
            Batch { requests, receipt: Receipt(waiters) }
        })
    }

    pub fn succeeded(&mut self) {
        self.in_flight -= 1;
        self.failures = 0;
        self.paused_until = None;
    }

    pub fn failed(&mut self, now: Duration, pause_max: Duration) {
        self.in_flight -= 1;
        self.paused_until = Some(now + backoff(PAUSE_FIRST, self.failures, pause_max));
        self.failures += 1;
        self.tick(now);
    }

    pub fn paused_until(&self) -> Option<Duration> {
        self.paused_until
    }

    pub fn tick(&mut self, now: Duration) {
        self.paused_until = self.paused_until.filter(|&until| until > now);
    }
}
