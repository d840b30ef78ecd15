//! Works on the turns that the queue starts: the turn loop, the deliverable, compaction and delegation.

mod approvals;
mod caller;
mod calls;
mod clock;
mod compaction;
mod delegation;
mod deliverable;
mod fallback;
mod later_turns;
mod limits;
mod offer;
mod opening;
mod outage;
mod prompt;
mod repeats;
mod retry;
mod run;
mod seen;
mod sourcing;
mod step;
mod summary;
mod superseded;
mod task;
mod transcript;
mod value_file;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
pub use limits::DefaultLimits;
use tracing::Instrument;

use crate::provider::Providers;
use crate::session::Caps;
use crate::store;
use crate::tools::Toolbox;
use crate::turn::{Claim, End, RETRY_PAUSE, Turns};

pub struct Settings {
    pub retry_base: Duration,
    /// How long a turn waits for a model that serves nobody.
    pub retry_for: Duration,
    pub limits: DefaultLimits,
    pub ceiling: Caps,
}

pub struct Agent {
    pub settings: Settings,
    pub providers: Providers,
    pub turns: Arc<Turns>,
    toolbox: Arc<Toolbox>,
    outages: Arc<outage::Outages>,
}

impl Agent {
    pub fn new(settings: Settings, providers: Providers, toolbox: Arc<Toolbox>, turns: Arc<Turns>) -> Arc<Self> {
        let outages = outage::Outages::new(turns.clone(), settings.retry_base);
        Arc::new(Self { settings, providers, turns, toolbox, outages })
    }

    /// Starts the queue, and a task for each turn that it hands over.
    pub async fn start(self: &Arc<Self>) -> store::Result<()> {
        let (mut claims, agent) = (self.turns.start().await?, self.clone());
        tokio::spawn(async move {
            while let Some(claim) = claims.recv().await {
                let span = tracing::info_span!("run", session = %claim.lease.session.id, run = %claim.turn.run_id);
                tokio::spawn(agent.clone().supervise(claim).instrument(span));
            }
        });
        Ok(())
    }

    /// Dropping the run is the cancel. A run that breaks down is ended, so that its session is not busy for ever.
    async fn supervise(self: Arc<Self>, mut claim: Claim) {
        let (lease, transcript) = (claim.lease.clone(), claim.transcript.take());
        let run = run::execute(&self, lease.clone(), &claim.turn, claim.start, transcript);
        let fault = tokio::select! {
            biased;
            _ = claim.halted => return,
            ended = Box::pin(AssertUnwindSafe(run).catch_unwind()) => match ended {
                Ok(Ok(()) | Err(store::Error::RunClosed)) => return,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "a panic".into(),
            },
        };
        tracing::error!(fault, "a run broke down");
        loop {
            let (lease, end) = (lease.clone(), End::errored("internal error; the server's log has the cause"));
            match self.turns.write(move |change| change.finish(&lease.session, lease.turn, end)).await {
                Err(store::Error::Unwritable(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                _ => return,
            }
        }
    }
}
