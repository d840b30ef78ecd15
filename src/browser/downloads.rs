//! Files that pages download. Chromium saves each on its own machine, and it is read back over DevTools, which works
//! for the jail and for a remote browser alike.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::cdp::JsonFields;
use super::context::ContextState;
use super::{BrowserContext, Error, Viewport};
use crate::session::text::excerpt;

/// `launch.sh` removes old files from it.
pub(super) const FOLDER: &str = "/tmp/errand-downloads";
/// For all of a context's downloads that are not yet saved. The jail keeps them in memory.
const MAX_BYTES: f64 = (128 << 20) as f64;
const MAX_UNSAVED: usize = 50;
const FINISH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the server has to answer a click on a link with the `download` attribute.
const BEGIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Download {
    /// As the site suggests it.
    pub name: String,
    pub bytes: Bytes,
}

#[derive(Default)]
pub(super) struct Downloads {
    by_id: IndexMap<String, Transfer>,
    /// A click or a navigation is about to start one. Chromium says so only some time after the response has arrived.
    expected: bool,
}

struct Transfer {
    name: String,
    received: f64,
    /// `None` while it is under way.
    ending: Option<Result<(), &'static str>>,
    is_saved: bool,
}

impl Downloads {
    pub fn expect(&mut self) {
        self.expected = true;
    }

    fn unsaved(&self) -> impl Iterator<Item = (&String, &Transfer)> {
        self.by_id.iter().filter(|(_, transfer)| !transfer.is_saved)
    }
}

impl ContextState {
    /// Returns whether the download is this context's.
    pub fn download_began(&self, event: &Value) -> bool {
        let Some(page) = self.pages().into_iter().find(|page| page.has_frame(event.text("frameId"))) else {
            return false;
        };
        let (id, name) = (event.text("guid"), event.text("suggestedFilename"));
        if self.downloads.borrow().unsaved().count() >= MAX_UNSAVED {
            page.notify(format!("Further downloads were refused: one call saves at most {MAX_UNSAVED}."));
            self.cancel_download(id);
            return true;
        }
        self.downloads.send_modify(|downloads| {
            downloads
                .by_id
                .insert(id.into(), Transfer { name: name.into(), received: 0.0, ending: None, is_saved: false });
            downloads.expected = false;
        });
        // A link with a target downloads in a popup that closes at once, and the script listens on its opener.
        let listener = self.front().filter(|_| !page.url().starts_with("http")).unwrap_or(page);
        listener.emit("download", || json!({"id": id, "url": excerpt(event.text("url"), 2000), "name": name}));
        true
    }

    pub fn download_progressed(&self, event: &Value) {
        let id = event.text("guid");
        self.downloads.send_if_modified(|downloads| {
            let others: f64 = downloads.unsaved().filter(|(other, _)| *other != id).map(|(_, it)| it.received).sum();
            let Some(transfer) = downloads.by_id.get_mut(id).filter(|it| it.ending.is_none()) else { return false };
            transfer.received = event.number("receivedBytes");
            transfer.ending = match event.text("state") {
                _ if others + transfer.received.max(event.number("totalBytes")) > MAX_BYTES => {
                    self.cancel_download(id);
                    Some(Err("one call downloads at most 128 MiB"))
                }
                "completed" => Some(Ok(())),
                "canceled" => Some(Err("the site refused it or broke off")),
                _ => None,
            };
            transfer.ending.is_some()
        });
    }

    pub fn cancel_download(&self, id: &str) {
        self.root.send("Browser.cancelDownload", json!({"guid": id, "browserContextId": self.id}));
    }

    pub fn expect_download(&self) {
        self.downloads.send_modify(Downloads::expect);
    }
}

impl BrowserContext {
    /// The ids of the downloads that nothing has read yet. Those that were read are forgotten.
    pub async fn unsaved_downloads(&self) -> Vec<String> {
        let mut changes = self.shared.downloads.subscribe();
        let _ = tokio::time::timeout(BEGIN_TIMEOUT, changes.wait_for(|downloads| !downloads.expected)).await;
        self.shared.downloads.send_modify(|downloads| {
            downloads.expected = false;
            downloads.by_id.retain(|_, transfer| !transfer.is_saved);
        });
        self.shared.downloads.borrow().by_id.keys().cloned().collect()
    }

    /// Waits for a download to finish, and reads it.
    pub async fn read_download(&self, id: &str) -> Result<Download, Error> {
        let mut changes = self.shared.downloads.subscribe();
        let has_ended =
            |downloads: &Downloads| downloads.by_id.get(id).is_none_or(|transfer| transfer.ending.is_some());
        let _ = tokio::time::timeout(FINISH_TIMEOUT, changes.wait_for(has_ended)).await;
        let mut found = None;
        self.shared.downloads.send_modify(|downloads| {
            found = downloads.by_id.get_mut(id).map(|transfer| {
                transfer.is_saved = transfer.ending.is_some();
                (transfer.name.clone(), transfer.ending, transfer.received)
            });
        });
        let (name, ending, size) = found.ok_or_else(|| Error::Failed("that download is gone".into()))?;
        let failed = |why: &str| Error::Failed(format!("{} was not saved: {why}", json!(name)));
        ending.unwrap_or(Err("it is still downloading, and a later browser call will save it")).map_err(failed)?;
        let bytes = self.read_file(&format!("{FOLDER}/{id}")).await.map_err(|error| failed(&error.to_string()))?;
        if bytes.len() as f64 != size {
            return Err(failed("the browser no longer has it"));
        }
        Ok(Download { name, bytes: bytes.into() })
    }

    /// DevTools reads no files, but it gives one to a file input, and reads that as a blob.
    async fn read_file(&self, path: &str) -> Result<Vec<u8>, Error> {
        let page = self.scratch_page(Viewport::DESKTOP).await?;
        let object = async |expression: &str| {
            let mut answer = page.session.call("Runtime.evaluate", json!({"expression": expression})).await?;
            Ok::<_, Error>(answer["result"]["objectId"].take())
        };
        let input = object("self.input = Object.assign(document.createElement('input'), { type: 'file' })").await?;
        page.session.call("DOM.setFileInputFiles", json!({"objectId": input, "files": [path]})).await?;
        let file = object("new Blob([input.files[0]], { type: 'application/octet-stream' })").await?;
        let blob = page.session.call("IO.resolveBlob", json!({"objectId": file})).await?;
        let (read, mut bytes) = (json!({"handle": format!("blob:{}", blob.text("uuid")), "size": 1 << 20}), Vec::new());
        loop {
            let chunk = page.session.call("IO.read", read.clone()).await?;
            BASE64_STANDARD
                .decode_vec(chunk.text("data"), &mut bytes)
                .map_err(|error| Error::Protocol(error.to_string()))?;
            if chunk["eof"] == true || bytes.len() as f64 > MAX_BYTES {
                return Ok(bytes);
            }
        }
    }
}
