//! Runs a task's recipe, and keeps what the pages showed that it read.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;

use crate::browser::{BrowserContext, Page, script};
use crate::store::{Progress, TargetLoad};
use crate::tools::{Context, ToolError};

/// A view leaves them out.
const READ_ADDRESSES: &str =
    r"[...document.querySelectorAll('a[href], img[src]')].map((it) => it.href ?? it.src).join('\n')";
/// Of the pages between the first and the last.
const MAX_PASSED_BYTES: usize = 16 << 20;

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
                open.page.wait_until_stable().await;
                pages.push(self.seen(&open.browser, &open.page, true).await?);
            }
            // It may sign in.
            Some(TargetLoad::Blocked(_)) if !self.session.profile.secrets.is_empty() => {}
            _ => require_target(&findings)?,
        }
        let (document, url) = (open.page.document_id(), open.page.url());
        let (sign_in_form, pages, failure) =
            (pages.is_empty().then_some(&document), Mutex::new(pages), Mutex::new(None));
        let (browser, passed, failed) = (&*open.browser, &pages, &failure);
        let note = |page: Arc<Page>| async move {
            let has_room = passed.lock().iter().map(|page| page.text.len()).sum::<usize>() < MAX_PASSED_BYTES;
            if has_room && sign_in_form != Some(&page.document_id()) {
                // A page of a list that is down would only make the list shorter.
                if let Err(error) = self.require_success(&page) {
                    *failed.lock() = Some(error);
                } else if let Ok(seen) = self.seen(browser, &page, false).await {
                    add(&mut passed.lock(), seen);
                }
            }
        };
        let witness = |page| note(page).boxed();
        let outcome = script::run_witnessed(&open.browser, &open.page, code, Default::default(), Some(&witness)).await;
        let mut pages = pages.into_inner();
        failure.into_inner().map_or(Ok(()), Err)?;
        let returned = outcome.result.map_err(|why| format!("It threw: {why}"))?.ok_or("It returned nothing.")?;
        open.page = open.browser.front().unwrap_or(open.page);
        open.after_script(&document, &url, outcome.typed).await;
        self.report(&mut findings);
        require_target(&findings)?;
        open.page.wait_until_stable().await;
        add(&mut pages, self.seen(&open.browser, &open.page, false).await?);
        Ok(RecipeRun { returned: self.session.profile.redactor().text(returned), pages })
    }

    fn require_success(&self, page: &Page) -> Result<(), ToolError> {
        let Some(response) = page.response(page.id()).filter(|response| response.status >= 400) else { return Ok(()) };
        Err(format!("{} answered HTTP {}.", self.session.profile.redactor().text(page.url()), response.status).into())
    }

    async fn seen(
        &self,
        browser: &BrowserContext,
        page: &Arc<Page>,
        is_untouched: bool,
    ) -> Result<SeenPage, ToolError> {
        self.require_success(page)?;
        let (view, addresses) = (browser.view(page).await?, page.evaluate(READ_ADDRESSES, Value::Null).await?);
        let (text, redactor) =
            (format!("{view}\n{}", addresses.as_str().unwrap_or_default()), self.session.profile.redactor());
        Ok(SeenPage { url: redactor.text(page.url()), text: redactor.text(text), is_untouched })
    }
}

fn add(pages: &mut Vec<SeenPage>, page: SeenPage) {
    if pages.iter().all(|known| known.text != page.text) {
        pages.push(page);
    }
}

fn require_target(findings: &Progress) -> Result<(), ToolError> {
    findings.all_warnings().pop().map_or(Ok(()), |warning| Err(warning.message.into()))
}
