//! The tools that change a page, prove the change and publish it.

mod apply;
mod check;
mod code;
mod compare;
mod controls;
mod hosting;
mod import;
mod inspector;
mod pixels;
mod previews;
mod publish;
mod report;
mod showing;
mod testing;

use std::collections::{HashMap, HashSet};

pub use apply::{ApplyVariant, apply_from_script};
pub use check::CheckVariant;
pub use hosting::Hosting;
pub use import::ImportLegacySession;
use parking_lot::Mutex;
pub use previews::{RefreshPreviews, SetPreviews};
pub use publish::{DeployLandingPage, PublishVariant};
pub use report::PublishQaReport;
pub use testing::{RunTests, WaitForTestResults};

use super::{Context, ToolError};
use crate::session::text::excerpt;
use crate::session::variant::Variant;

/// What the editing tools hold for the length of a run.
#[derive(Default)]
pub struct Editing {
    /// The ids of the pages that show the applied variant, or need none.
    shown_on: Mutex<HashSet<String>>,
    /// Test runs by id. Dropping a set stops its task.
    test_runs: Mutex<HashMap<String, tokio::task::JoinSet<()>>>,
}

impl Context {
    /// Without a `version`, the newest. Without a `name`, the one that is applied.
    async fn variant(&self, name: Option<&str>, version: Option<u32>) -> Result<Variant, ToolError> {
        let Some(name) = name.map(code::normalize_name).filter(|name| !name.is_empty()) else {
            return self.applied().await?.ok_or_else(|| "No variant is applied. Call apply_variant first.".into());
        };
        let sought = name.clone();
        if let Some(variant) = self.read(move |db, session| db.variant_named(session, &sought, version)).await? {
            return Ok(variant);
        }
        let known = self.read(|db, session| db.variant_names(session)).await?;
        let known: Vec<_> = known.iter().map(|(name, newest)| format!("\"{name}\" (up to version {newest})")).collect();
        let version = version.map(|version| format!("version {version} of a ")).unwrap_or_default();
        let hint =
            if known.is_empty() { "There are none yet".into() } else { format!("There is {}", known.join(", ")) };
        Err(format!("There is no {version}variant \"{}\". {hint}.", excerpt(&name, 100)).into())
    }
}

fn title(variant: &Variant) -> String {
    format!("\"{}\" version {}", variant.name, variant.version)
}
