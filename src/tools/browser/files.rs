//! Files between the browser and the workspace.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::browser::{BrowserContext, Download, script};
use crate::tools::{Context, ToolError};

const MAX_NAME_CHARACTERS: usize = 60;

/// One call's uploads and downloads.
pub(super) struct Transfers<'a> {
    cx: &'a Context,
    /// What to tell the model of each download.
    reports: Mutex<Vec<String>>,
}

impl<'a> Transfers<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, reports: Mutex::default() }
    }

    /// Saves the downloads that no script has saved, and reports on all.
    pub async fn finish(self, browser: &BrowserContext) -> Vec<String> {
        for id in browser.unsaved_downloads().await {
            let saved = async { self.save_download(browser.read_download(&id).await?, None).await };
            if let Err(ToolError(why)) = saved.await {
                self.reports.lock().push(format!("Download: {why}"));
            }
        }
        self.reports.into_inner()
    }

    async fn save_download(&self, download: Download, path: Option<String>) -> Result<String, ToolError> {
        let workspace = self.cx.workspace();
        // A second export of the same name must not replace the first.
        let unused = move || candidate_paths(&download.name).find(|path| workspace.open_file(path).is_err());
        let path = self.cx.blocking(move || path.or_else(unused).ok_or("no name is free")).await?;
        let saved = self.cx.save_as(&path, download.bytes).await?;
        self.reports.lock().push(format!("Download: {saved}"));
        Ok(path)
    }
}

impl script::Workspace for Transfers<'_> {
    fn read(&self, path: String, max_bytes: u64) -> BoxFuture<'_, Result<Vec<u8>, String>> {
        let workspace = self.cx.workspace();
        self.cx.blocking(move || workspace.read(&path, max_bytes)).map(|read| read.map_err(|error| error.0)).boxed()
    }

    fn save(&self, download: Download, path: Option<String>) -> BoxFuture<'_, Result<String, String>> {
        self.save_download(download, path).map(|saved| saved.map_err(|error| error.0)).boxed()
    }
}

/// `downloads/report.csv`, `downloads/report-2.csv` and so on, in characters that need no quoting in a shell.
fn candidate_paths(suggested: &str) -> impl Iterator<Item = String> + use<> {
    let plain = |text: &str| -> String {
        let kept = text.chars().map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' });
        kept.take(MAX_NAME_CHARACTERS).collect()
    };
    let (stem, extension) = suggested
        .rsplit_once('.')
        .map_or((suggested, String::new()), |(stem, extension)| (stem, format!(".{}", plain(extension))));
    let stem = Some(plain(stem.trim_matches('.'))).filter(|stem| !stem.is_empty()).unwrap_or_else(|| "download".into());
    (1..10_000).map(move |number| match number {
        1 => format!("downloads/{stem}{extension}"),
        _ => format!("downloads/{stem}-{number}{extension}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_name_stays_in_the_downloads_folder() {
        for (suggested, first, second) in [
            ("Q1 report.csv", "downloads/Q1_report.csv", "downloads/Q1_report-2.csv"),
            ("../up", "downloads/download._up", "downloads/download-2._up"),
            ("", "downloads/download", "downloads/download-2"),
        ] {
            assert_eq!(candidate_paths(suggested).take(2).collect::<Vec<_>>(), [first, second]);
        }
    }
}
