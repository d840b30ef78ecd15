//! Browsers from Kernel, a service that makes one for each API call.
//!
//! Each browser has a file in the data directory from before it is asked for until after it is deleted, so that the next
//! start can delete those that a crash left behind.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use url::Url;

use super::Error;
use crate::net::http::{Method, Request, StatusCode, header};
use crate::net::{Client, Response, Timeouts};
use crate::session::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Kernel itself ends a browser that has had no connection for this long.
const IDLE_SECONDS: u32 = 60;
const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Kernel {
    key: SecretString,
    base: Url,
    /// A file's name is a browser's name, and its content the browser's id once that is known.
    records: PathBuf,
    client: Client,
}

/// Dropping it deletes the browser.
pub(super) struct KernelBrowser {
    kernel: Arc<Kernel>,
    name: String,
    runtime: Handle,
}

#[derive(Deserialize)]
struct Created {
    session_id: String,
    cdp_ws_url: SecretString,
}

impl Kernel {
    pub fn new(key: SecretString, base: Url, records: PathBuf) -> Arc<Self> {
        Arc::new(Self { key, base, records, client: Client::direct() })
    }

    /// Returns the browser and its DevTools address.
    pub(super) async fn create(self: &Arc<Self>) -> Result<(KernelBrowser, SecretString), Error> {
        let name = format!("errand-{}", uuid::Uuid::new_v4().simple());
        let browser = KernelBrowser { kernel: self.clone(), name, runtime: Handle::current() };
        // On a task of its own: if the turn is cancelled meanwhile, the browser is still learnt of and then deleted.
        let created =
            tokio::spawn(async move { browser.kernel.request(&browser.name).await.map(|url| (browser, url)) });
        let created = created.await.map_err(|_| Error::Gone)?;
        created.map_err(|why| Error::Unavailable(format!("Kernel made no browser: {why}")))
    }

    async fn request(&self, name: &str) -> Result<SecretString, String> {
        let record = self.records.join(name);
        let unrecorded = |error| format!("cannot write {}: {error}", record.display());
        tokio::fs::create_dir_all(&self.records).await.map_err(unrecorded)?;
        tokio::fs::write(&record, "").await.map_err(unrecorded)?;
        let body = json!({ "name": name, "headless": true, "timeout_seconds": IDLE_SECONDS });
        let (status, answer) = self.call(Method::POST, None, body.to_string()).await?;
        if !status.is_success() {
            let said = serde_json::from_slice::<Value>(&answer).unwrap_or_default();
            let said = said["message"].as_str().unwrap_or_default().replace(self.key.expose_secret(), "[redacted]");
            let cure = match status.as_u16() {
                401 | 403 => ". Check KERNEL_API_KEY",
                429 => ". Set ERRAND_MAX_BROWSERS to what the plan allows",
                _ => "",
            };
            return Err(format!("it answered {status}: {}{cure}", excerpt(&said, 300).trim_end_matches('.')));
        }
        let created: Created =
            serde_json::from_slice(&answer).map_err(|_| "its answer names none. Check KERNEL_BASE_URL")?;
        tokio::fs::write(&record, created.session_id).await.map_err(unrecorded)?;
        Ok(created.cdp_ws_url)
    }

    /// Deletes the browsers that are on record at the time of this call. Only the holder of the data directory's lock
    /// may call it, and only while none of its runs is working.
    pub fn delete_recorded(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let files = std::fs::read_dir(&self.records).into_iter().flatten().flatten();
        let names: Vec<_> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
        let kernel = self.clone();
        async move { drop(join_all(names.iter().map(|name| kernel.delete(name))).await) }
    }

    async fn delete(&self, name: &str) {
        let record = self.records.join(name);
        let Ok(id) = tokio::fs::read_to_string(&record).await else { return };
        match self.call(Method::DELETE, Some(if id.is_empty() { name } else { &id }), String::new()).await {
            // Any other refusal would be repeated, and the usual one says that the browser is gone already.
            Ok((status, _)) if !is_transient(status) => drop(tokio::fs::remove_file(record).await),
            _ => tracing::warn!(
                name,
                "Kernel did not delete a browser; it ends when idle, and the next start tries again"
            ),
        }
    }

    /// Tries again after a transient refusal. A browser's name is unique, so no attempt can make a second one.
    async fn call(&self, method: Method, browser: Option<&str>, body: String) -> Result<(StatusCode, Vec<u8>), String> {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("browsers").extend(browser);
        }
        let request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::AUTHORIZATION, format!("Bearer {}", self.key.expose_secret()))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into())
            .map_err(|_| "KERNEL_API_KEY has a character that no key has")?;
        let mut attempt = 1;
        loop {
            let read = |mut response: Response| (response.status, response.prefix(64 << 10));
            match self.client.send(request.clone(), Timeouts::total(TIMEOUT), read).await {
                Ok((status, _)) if is_transient(status) && attempt < ATTEMPTS => {
                    tokio::time::sleep(RETRY_PAUSE * attempt).await
                }
                answer => {
                    return answer
                        .map_err(|error| format!("no answer from {}: {error}", url.origin().ascii_serialization()));
                }
            }
            attempt += 1;
        }
    }
}

fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

impl Drop for KernelBrowser {
    fn drop(&mut self) {
        let (kernel, name) = (self.kernel.clone(), std::mem::take(&mut self.name));
        self.runtime.spawn(async move { kernel.delete(&name).await });
    }
}
