//! Runs a task's recipe, and keeps what the page showed before and after.

use super::open::OpenPage;
use crate::browser::script;
use crate::store::{Progress, TargetLoad};
use crate::tools::{Context, ToolError};

/// A view leaves them out.
const READ_ADDRESSES: &str = r"return page.evaluate(() =>
    [...document.querySelectorAll('a[href], img[src]')].map((it) => it.href ?? it.src).join('\n'))";

pub struct RecipeRun {
    /// As JSON, if it was an object.
    pub returned: String,
    pub pages: Vec<SeenPage>,
}

pub struct SeenPage {
    pub url: String,
    /// Its view, and the addresses behind that.
    pub text: String,
    /// Whether it was read before the script ran.
    pub is_untouched: bool,
}

impl Context {
    /// As `browser_execute` would, but with no way to the workspace.
    pub async fn run_recipe(&self, code: &str) -> Result<RecipeRun, ToolError> {
        let (mut open, mut pages, mut findings) = (self.open_page(None).await?, Vec::new(), Progress::default());
        self.report(&mut findings);
        match findings.target {
            Some(TargetLoad::Loaded) => {
                // The script starts on the page as the agent was shown it.
                open.page.load_lazy_content(0.0).await?;
                pages.push(open.seen(true).await?);
            }
            // It may sign in.
            Some(TargetLoad::Blocked(_)) if !self.session.profile.secrets.is_empty() => {}
            _ => require_target(&findings)?,
        }
        let (document, url) = (open.page.document_id(), open.page.url());
        let outcome = script::run(&open.browser, &open.page, code, Default::default()).await;
        let returned = outcome.result.map_err(|why| format!("It threw: {why}"))?.ok_or("It returned nothing.")?;
        open.page = open.browser.front().unwrap_or(open.page);
        open.after_script(&document, &url, outcome.typed).await;
        self.report(&mut findings);
        require_target(&findings)?;
        let last = open.seen(false).await?;
        if pages.first().is_none_or(|first| first.text != last.text) {
            pages.push(last);
        }
        Ok(RecipeRun { returned: self.session.profile.redactor().text(returned), pages })
    }
}

fn require_target(findings: &Progress) -> Result<(), ToolError> {
    findings.all_warnings().pop().map_or(Ok(()), |warning| Err(warning.message.into()))
}

impl OpenPage<'_> {
    async fn seen(&self, is_untouched: bool) -> Result<SeenPage, ToolError> {
        let url = self.cx.session.profile.redactor().text(self.page.url());
        if let Some(response) = self.page.response(self.page.id()).filter(|response| response.status >= 400) {
            return Err(format!("{url} answered HTTP {}.", response.status).into());
        }
        self.page.wait_until_stable().await;
        let view = self.browser.view(&self.page).await?;
        let addresses = script::run(&self.browser, &self.page, READ_ADDRESSES, Default::default()).await.result?;
        Ok(SeenPage { url, text: format!("{view}\n{}", addresses.unwrap_or_default()), is_untouched })
    }
}
