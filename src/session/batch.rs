//! What callers are told about a batch, and how its budget is shared out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BatchId, Limits, Outcome, Timestamp, Usage};

pub const BATCH_COMPLETED: &str = "batch.completed";
/// What an input is taken to need until one has been paid for.
const UNKNOWN_COST_USD: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BatchState {
    Running,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputState {
    Pending,
    Running,
    Ready,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub total: u32,
    pub pending: u32,
    pub running: u32,
    pub ready: u32,
    /// Cancelled inputs, and those that the budget did not reach, are among these.
    pub failed: u32,
    /// Ready inputs whose value differs from their key's last.
    pub changed: u32,
}

/// How hard a batch may work.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    pub concurrency: u32,
    pub concurrency_per_site: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { concurrency: 16, concurrency_per_site: 4 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchStatus {
    pub batch_id: BatchId,
    /// Null for a task that was given in place.
    pub task: Option<String>,
    pub task_version: Option<u32>,
    pub scheduled: bool,
    pub status: BatchState,
    /// `errored` means that the budget ran out. A batch that tried every input has `succeeded`, however many failed.
    pub outcome: Option<Outcome>,
    pub counts: Counts,
    pub usage: Usage,
    /// `maxCostUsd` is for the whole batch, and the others are for each input.
    pub limits: Limits,
    #[serde(flatten)]
    pub pace: Pace,
    pub created_at: Timestamp,
    pub completed_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchUrls {
    pub status_url: String,
    pub results_url: String,
    pub share_url: String,
}

impl BatchUrls {
    pub fn of(id: &BatchId) -> Self {
        let status_url = format!("/api/batches/{id}");
        Self { results_url: format!("{status_url}/results"), status_url, share_url: format!("/batches/{id}") }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchCompletedWebhook {
    #[schemars(extend("const" = BATCH_COMPLETED))]
    pub event: &'static str,
    pub batch_id: BatchId,
    pub timestamp: Timestamp,
    pub data: BatchCompleted,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchCompleted {
    #[serde(flatten)]
    pub batch: BatchStatus,
    #[serde(flatten)]
    pub urls: BatchUrls,
    /// As many as fit in 48 KiB. `counts.changed` says how many there are.
    pub changed_keys: Vec<String>,
}

/// What a batch's finished inputs cost, and what is set aside for its running ones.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub reserved_usd: f64,
    pub dearest_usd: f64,
    /// How many inputs cost anything.
    pub paid: u32,
}

#[derive(Debug, PartialEq)]
pub enum Share {
    /// The input starts, with this as its own `maxCostUsd`.
    Granted(f64),
    /// A running input may hand back enough.
    Wait,
    Spent,
}

impl Ledger {
    /// The next input's part of the budget. Inputs run side by side only while each can have four times what the
    /// dearest took, since a share too small to finish on is money lost.
    pub fn share(&self, budget: f64, spent: f64, running: u32, free_places: u32, most: Option<f64>) -> Share {
        let (left, most) = (budget - spent - self.reserved_usd, most.unwrap_or(f64::MAX));
        let ample = if self.paid == 0 { UNKNOWN_COST_USD } else { 4.0 * self.dearest_usd }.min(most);
        if left >= ample {
            Share::Granted(ample.max(left / f64::from(free_places)).min(most))
        } else if running > 0 {
            Share::Wait
        } else if left > 0.0 && left >= spent / f64::from(self.paid.max(1)) {
            Share::Granted(left)
        } else {
            Share::Spent
        }
    }

    pub fn settle(&mut self, reserved: f64, cost: f64) {
        self.reserved_usd = (self.reserved_usd - reserved).max(0.0);
        self.dearest_usd = self.dearest_usd.max(cost);
        self.paid += u32::from(cost > 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_budget_is_tried_on_one_input_and_a_large_one_is_split() {
        let new = Ledger::default();
        assert_eq!(new.share(0.5, 0.0, 0, 8, None), Share::Granted(0.5));
        assert_eq!(Ledger { reserved_usd: 0.5, ..new }.share(0.5, 0.0, 1, 7, None), Share::Wait);
        assert_eq!(new.share(80.0, 0.0, 0, 8, None), Share::Granted(10.0));
        assert_eq!(new.share(0.5, 0.0, 0, 8, Some(0.125)), Share::Granted(0.125));
    }

    #[test]
    fn the_last_input_to_start_is_one_that_the_rest_would_usually_pay_for() {
        let known = Ledger { reserved_usd: 0.0, dearest_usd: 0.25, paid: 3 };
        assert_eq!(known.share(2.0, 0.75, 0, 8, None), Share::Granted(1.0));
        assert_eq!(known.share(1.0, 0.75, 0, 8, None), Share::Granted(0.25));
        assert_eq!(known.share(0.875, 0.75, 0, 8, None), Share::Spent);
    }
}
