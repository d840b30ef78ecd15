//! Runs a task's recipe, and keeps what the page showed before and after.

use super::open::OpenPage;
use crate::browser::script;
use crate::store::Progress;
use crate::tools::{Context, ToolError};

/// The text that a person sees, and the addresses behind it.
const READ_PAGE: &str = r"return page.evaluate(() => {
    const addresses = [...document.querySelectorAll('a[href], img[src]')].map((it) => it.href ?? it.src);
    return [document.body.innerText, ...addresses].join('\n');
})";

pub struct RecipeRun {
    /// As JSON, if it was an object.
    pub returned: String,
    pub pages: Vec<SeenPage>,
}

pub struct SeenPage {
    pub url: String,
    pub text: String,
    /// Whether it was read before the script ran.
    pub is_untouched: bool,
}

impl Context {
    /// As `browser_execute` would, but with no way to the workspace.
    pub async fn run_recipe(&self, code: &str) -> Result<RecipeRun, ToolError> {
        let has_target = self.session.profile.target_url.is_some();
        let (mut open, mut pages) = (self.open_page(None).await?, Vec::new());
        if has_target {
            let mut findings = Progress::default();
            self.report(&mut findings);
            findings.all_warnings().pop().map_or(Ok(()), |warning| Err(warning.message))?;
            pages.push(open.seen(true).await?);
        }
        let outcome = script::run(&open.browser, &open.page, code, Default::default()).await;
        let returned = outcome.result.map_err(|why| format!("It threw: {why}"))?.ok_or("It returned nothing.")?;
        open.page = open.browser.front().unwrap_or(open.page);
        let last = open.seen(false).await?;
        if pages.first().is_none_or(|first| first.text != last.text) {
            pages.push(last);
        }
        Ok(RecipeRun { returned: self.session.profile.redactor().text(returned), pages })
    }
}

impl OpenPage<'_> {
    async fn seen(&self, is_untouched: bool) -> Result<SeenPage, ToolError> {
        let url = self.cx.session.profile.redactor().text(self.page.url());
        if let Some(response) = self.page.response(self.page.id()).filter(|response| response.status >= 400) {
            return Err(format!("{url} answered HTTP {}.", response.status).into());
        }
        let text = script::run(&self.browser, &self.page, READ_PAGE, Default::default()).await.result?;
        Ok(SeenPage { url, text: text.unwrap_or_default(), is_untouched })
    }
}
