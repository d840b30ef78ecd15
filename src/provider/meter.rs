//! What a call has used so far. The caller keeps a handle, so it can bill a call that it cancels.

use std::sync::Arc;

use parking_lot::Mutex;

use super::price::{Rates, Tokens};
use crate::session::Usage;

const BYTES_PER_TOKEN: usize = 4;

#[derive(Clone)]
pub struct Meter {
    rates: Option<Rates>,
    estimated_input: u64,
    readings: Arc<Mutex<Readings>>,
}

struct Readings {
    /// Of the call's requests that are over.
    finished: Usage,
    /// For the request in flight: the tokens that its stream has reported, and the bytes of content so far.
    open: Option<(Tokens, usize)>,
}

impl Meter {
    pub(super) fn new(rates: Option<Rates>, estimated_input: u64) -> Self {
        let readings = Readings { finished: Tokens::default().priced(rates), open: None };
        Self { rates, estimated_input, readings: Arc::new(Mutex::new(readings)) }
    }

    /// What to bill if the call ended now. Counts that the provider has not reported are estimated.
    pub fn usage(&self) -> Usage {
        let readings = self.readings.lock();
        let mut usage = readings.finished;
        if let Some((reported, bytes)) = readings.open {
            usage += self.estimate(reported, bytes);
        }
        usage
    }

    /// Opens a request, or updates the open one.
    pub(super) fn record(&self, reported: Tokens, bytes: usize) {
        self.readings.lock().open = Some((reported, bytes));
    }

    /// Closes the open request. One that failed before it reported or wrote anything is free.
    pub(super) fn close(&self, succeeded: bool) {
        let mut readings = self.readings.lock();
        match readings.open.take() {
            Some((reported, _)) if succeeded && reported.input > 0 => readings.finished += reported.priced(self.rates),
            Some((reported, bytes)) if succeeded || reported.input > 0 || bytes > 0 => {
                readings.finished += self.estimate(reported, bytes);
            }
            _ => {}
        }
    }

    fn estimate(&self, reported: Tokens, bytes: usize) -> Usage {
        let input = if reported.input > 0 { reported.input } else { self.estimated_input };
        let output = reported.output.max((bytes / BYTES_PER_TOKEN) as u64);
        let estimated = (input, output) != (reported.input, reported.output);
        Usage { estimated, ..Tokens { input, output, ..reported }.priced(self.rates) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(meter: &Meter) -> (u64, u64, bool) {
        let usage = meter.usage();
        (usage.input_tokens, usage.output_tokens, usage.estimated)
    }

    #[test]
    fn reported_counts_replace_estimates() {
        let meter = Meter::new(None, 1000);
        assert_eq!(read(&meter), (0, 0, false));
        meter.record(Tokens::default(), 0);
        assert_eq!(read(&meter), (1000, 0, true));
        meter.record(Tokens { input: 900, output: 1, ..Tokens::default() }, 400);
        assert_eq!(read(&meter), (900, 100, true));
        meter.record(Tokens { input: 900, output: 80, ..Tokens::default() }, 400);
        meter.close(true);
        assert_eq!(read(&meter), (900, 80, false));
    }

    #[test]
    fn a_refusal_is_free_and_a_reply_without_usage_is_not() {
        let meter = Meter::new(None, 1000);
        meter.record(Tokens::default(), 0);
        meter.close(false);
        assert_eq!(read(&meter), (0, 0, false));
        for succeeded in [false, true] {
            meter.record(Tokens::default(), 40);
            meter.close(succeeded);
        }
        assert_eq!(read(&meter), (2000, 20, true));
    }
}
