//! Putting a variant on the agent's own pages.

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::browser::Page;
use crate::session::Note;
use crate::session::variant::Variant;
use crate::tools::{Context, ToolError};

pub const SCRIPT_NAME: &str = "variant";

/// The version that the session's pages show.
#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub id: u32,
    /// The page that was open then, which is where the target led if it redirects.
    pub url: Option<String>,
}

impl Note for Applied {
    const NAME: &'static str = "applied";
}

/// A script for a page's every new document. With `sites`, it keeps to those hosts and their subdomains.
pub fn in_top_frame(script: &str, sites: &[String]) -> String {
    let on_site = match sites {
        [] => "true".into(),
        sites => format!("{}.some((site) => `.${{location.host}}`.endsWith(`.${{site}}`))", json!(sites)),
    };
    format!("if (window === top && {on_site}) {script}")
}

impl Context {
    pub(super) async fn applied(&self) -> Result<Option<Variant>, ToolError> {
        self.read(|db, session| db.variant(session, db.note::<Applied>(session)?.id)).await
    }

    /// The page to check and test on, where none is named.
    pub(super) async fn default_page(&self) -> Result<Option<String>, ToolError> {
        let profile = &self.session.profile;
        match profile.target_url.as_ref().or(profile.target_page_urls.first()) {
            Some(target) => Ok(Some(target.clone())),
            None => match self.open_address().await {
                Some(open) => Ok(Some(open)),
                None => self.read(|db, session| Ok(db.note::<Applied>(session)?.url)).await,
            },
        }
    }

    pub(super) async fn open_address(&self) -> Option<String> {
        self.current_page().await.map(|(url, _)| url).filter(|url| url.starts_with("http"))
    }

    /// Shows the applied variant on `page`, now and after each navigation, while the page is on a target's site.
    pub async fn show_variant(&self, page: &Page) -> Result<(), ToolError> {
        if self.editing.shown_on.lock().contains(page.id()) {
            return Ok(());
        }
        let find = |db: &crate::store::Db, session| {
            let Applied { id, url } = db.note(session)?;
            Ok((db.variant(session, id)?, url))
        };
        if let (Some(variant), url) = self.read(find).await? {
            let profile = &self.session.profile;
            let targets = profile.target_url.iter().chain(&profile.target_page_urls).chain(&url);
            let sites: Vec<_> = targets.filter_map(|url| site(url)).collect();
            page.set_script(SCRIPT_NAME, &in_top_frame(&variant.draft_script(&self.session.id), &sites)).await?;
        }
        self.editing.shown_on.lock().insert(page.id().into());
        Ok(())
    }
}

fn site(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}{port}", url.host_str()?.trim_start_matches("www.")))
}
