//! Everything that a script can have the browser do. Each call names a page of its own context.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryFutureExt;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Hooks, Witness, Workspace};
use crate::browser::evaluate::World;
use crate::browser::{Area, BrowserContext, Capture, Error, LoadState, Page, Rect, TileFormat, Viewport};

const MAX_PICTURES: usize = 10;
const MAX_UPLOAD_BYTES: u64 = 32 << 20;

/// The choice of an option, and what code inside a page moves on with.
static MOVES_ON: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""select"|\.(click|submit|requestSubmit|dispatchEvent|scroll\w*)\(|\blocation\b"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Deserialize)]
struct BrowserCall {
    #[serde(default)]
    page: String,
    #[serde(default)]
    frame: String,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Action {
    Ask { world: World, request: String },
    ContentFrame { world: World, request: String },
    FrameOffset,
    Goto { url: String, until: LoadState, timeout: f64 },
    Traverse { step: i64, until: LoadState, timeout: f64 },
    WaitForLoad { until: LoadState, timeout: f64 },
    SetContent { html: String },
    Mouse { event: Value },
    Key { event: KeyEvent },
    InsertText { text: String },
    TypeSecret { name: String },
    SetFiles { world: World, request: String, files: Vec<Upload> },
    ExpectDownload,
    SaveDownload { id: String, path: Option<String> },
    Tables,
    AfterInput,
    SetViewport { width: u32, height: u32 },
    EmulateMedia { changes: Media },
    Screenshot { full_page: bool, clip: Option<Rect> },
    AddInitScript { source: String },
    AnswerDialog { number: u64, accept: Option<bool>, text: Option<String> },
    Body { request: String },
    BringToFront,
    Close,
    NewPage,
    ApplyVariant { args: Vec<Value> },
}

impl Action {
    fn types(&self) -> bool {
        matches!(self, Self::Key { .. } | Self::InsertText { .. } | Self::TypeSecret { .. })
    }

    /// Whether what the page shows may be gone afterwards.
    fn may_leave(&self) -> bool {
        match self {
            Self::Ask { request, .. } => MOVES_ON.is_match(request),
            Self::Mouse { event } => event["type"] == "mousePressed" || event["type"] == "mouseWheel",
            other => matches!(other, Self::Goto { .. } | Self::Traverse { .. } | Self::Key { .. } | Self::Close),
        }
    }

    fn acts(&self) -> bool {
        let loads = matches!(self, Self::Goto { .. } | Self::Traverse { .. } | Self::SetContent { .. });
        loads || self.types() || matches!(self, Self::Mouse { .. } | Self::AfterInput)
    }
}

#[derive(Deserialize)]
#[serde(
    untagged,
    rename_all_fields = "camelCase",
    expecting = "a workspace path, or {name, mimeType, buffer} with text"
)]
enum Upload {
    Path(String),
    Text { name: String, mime_type: Option<String>, buffer: String },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct KeyEvent {
    r#type: String,
    key: String,
    code: String,
    text: String,
    windows_virtual_key_code: u8,
    modifiers: u8,
}

impl KeyEvent {
    /// Control+V or Shift+Insert. The clipboard is the whole browser's, so it may hold another session's text.
    fn pastes(&self) -> bool {
        matches!((self.windows_virtual_key_code, self.modifiers), (b'V', 2 | 10) | (45, 8))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Media {
    media: Option<String>,
    color_scheme: Option<String>,
    reduced_motion: Option<String>,
    forced_colors: Option<String>,
    contrast: Option<String>,
}

impl Media {
    fn into_css(self) -> HashMap<String, String> {
        let all = [
            ("media", self.media),
            ("prefers-color-scheme", self.color_scheme),
            ("prefers-reduced-motion", self.reduced_motion),
            ("forced-colors", self.forced_colors),
            ("prefers-contrast", self.contrast),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

pub(super) struct Calls<'a, 'v> {
    pub context: &'a BrowserContext,
    pub hooks: Hooks<'v>,
    pub witness: Option<Witness<'v>>,
    /// Since the witness last looked. It is held while it looks, so that a button's release cannot overtake its press.
    pub has_read: tokio::sync::Mutex<bool>,
    pub acted: AtomicBool,
    pub typed: AtomicBool,
    pub captures: Mutex<Vec<Capture>>,
}

impl Calls<'_, '_> {
    pub async fn answer(&self, call: &str) -> String {
        let result = match serde_json::from_str(call) {
            Ok(call) => self.perform(call).await,
            Err(error) => Err(Error::Failed(format!("an argument is wrong: {}", without_position(&error)))),
        };
        let answer = match result {
            Ok(value) => json!({"value": value}),
            Err(error @ Error::Timeout { .. }) => json!({"error": error.to_string(), "kind": "timeout"}),
            Err(error @ Error::Navigated) => json!({"error": error.to_string(), "kind": "navigated"}),
            Err(error) => json!({"error": error.to_string()}),
        };
        self.context.shared.redact_for_script(answer.to_string())
    }

    async fn perform(&self, BrowserCall { page, frame, action }: BrowserCall) -> Result<Value, Error> {
        let found = self.context.shared.page(&page);
        let page = || found.as_ref().ok_or(Error::Gone);
        let limit = |millis: f64| Duration::from_millis(millis as u64).min(self.context.timeouts.script);
        self.acted.fetch_or(action.acts(), Ordering::Relaxed);
        self.typed.fetch_or(action.types(), Ordering::Relaxed);
        if let Some((witness, page)) = self.witness.zip(found.as_ref()) {
            let mut has_read = self.has_read.lock().await;
            *has_read |= matches!(action, Action::Ask { .. } | Action::Tables);
            if action.may_leave() && std::mem::take(&mut *has_read) {
                witness(page.clone()).await;
            }
        }
        Ok(match action {
            Action::Ask { world, request } => page()?.run_injected(&frame, world, &request).await?.into(),
            Action::ContentFrame { world, request } => page()?.content_frame(&frame, world, &request).await?.into(),
            Action::FrameOffset => json!(page()?.frame_rect(&frame).await?),
            Action::Goto { url, until, timeout } => json!(page()?.goto(&frame, &url, until, limit(timeout)).await?),
            Action::Traverse { step, until, timeout } => {
                json!(page()?.traverse(step, until, limit(timeout)).await?)
            }
            Action::WaitForLoad { until, timeout } => page()?.wait_for(&frame, until, limit(timeout)).await?.into(),
            Action::SetContent { html } => {
                command(page()?, "Page.setDocumentContent", json!({"frameId": frame, "html": html})).await?
            }
            Action::Mouse { event } => input(page()?, "Input.dispatchMouseEvent", event).await?,
            Action::Key { event } if event.pastes() => {
                return Err(Error::Failed("there is no pasting. Use fill or keyboard.insertText.".into()));
            }
            Action::Key { event } => input(page()?, "Input.dispatchKeyEvent", json!(event)).await?,
            Action::InsertText { text } => input(page()?, "Input.insertText", json!({"text": text})).await?,
            Action::TypeSecret { name } => self.context.type_secret(page()?, &frame, &name).await?.into(),
            Action::SetFiles { world, request, files } => {
                let request = format!(r#"["act",{request},"setFiles",{}]"#, self.read_uploads(files).await?);
                page()?.run_injected(&frame, world, &request).await?.into()
            }
            Action::ExpectDownload => {
                self.context.shared.expect_download();
                serde_json::Value::Null
            }
            Action::SaveDownload { id, path } => {
                let download = self.context.read_download(&id).await?;
                self.workspace()?.save(download, path).await.map_err(Error::Failed)?.into()
            }
            Action::Tables => self.context.tables(page()?).await?,
            Action::AfterInput => OptionFuture::from(found.as_deref().map(Page::after_input)).await.into(),
            Action::SetViewport { width, height } => {
                page()?.set_viewport(Viewport::sized(width, height)?).await?.into()
            }
            Action::EmulateMedia { changes } => page()?.emulate_media(changes.into_css()).await?.into(),
            Action::Screenshot { full_page, clip } => self.screenshot(page()?, full_page, clip).await?,
            Action::AddInitScript { source } => page()?.add_init_script(&source).await?,
            Action::AnswerDialog { number, accept, text } => {
                page().map(|page| page.answer_dialog(number, accept, &text.unwrap_or_default()))?.into()
            }
            Action::Body { request } => page()?.body(&request).await?.into(),
            Action::BringToFront => page().map(|page| self.context.bring_to_front(page.clone()))?.into(),
            Action::Close => found.as_deref().map(Page::close).into(),
            Action::NewPage => self.context.new_page(Viewport::DESKTOP).await?.id().into(),
            Action::ApplyVariant { args } => {
                let apply =
                    self.hooks.apply_variant.ok_or_else(|| Error::Failed("variants cannot be changed here".into()))?;
                apply(args).await.map_err(Error::Failed)?
            }
        })
    }

    fn workspace(&self) -> Result<&dyn Workspace, Error> {
        self.hooks.workspace.ok_or_else(|| Error::Failed("files can be used only in browser_execute".into()))
    }

    /// The files as `setFiles` in `injected/actions.js` takes them. Their bytes never enter the script's memory.
    async fn read_uploads(&self, uploads: Vec<Upload>) -> Result<String, Error> {
        let (mut files, mut room) = (Vec::new(), MAX_UPLOAD_BYTES);
        for upload in uploads {
            let (name, media_type, bytes) = match upload {
                Upload::Path(path) => {
                    let name = path.rsplit('/').next().unwrap_or_default().to_owned();
                    (name, None, self.workspace()?.read(path, room).await.map_err(Error::Failed)?)
                }
                Upload::Text { name, mime_type, buffer } => (name, mime_type, buffer.into_bytes()),
            };
            room = room.saturating_sub(bytes.len() as u64);
            let media_type =
                media_type.unwrap_or_else(|| mime_guess::from_path(&name).first_or_octet_stream().to_string());
            files.push((name, media_type, bytes));
        }
        let encode = move || {
            let files = files.iter().map(
                |(name, kind, bytes)| json!({"name": name, "type": kind, "base64": BASE64_STANDARD.encode(bytes)}),
            );
            files.collect::<Value>().to_string()
        };
        tokio::task::spawn_blocking(encode).await.map_err(|error| Error::Failed(error.to_string()))
    }

    /// A clip is measured from the viewport, or with `full_page` from the top of the document.
    async fn screenshot(&self, page: &Arc<Page>, full_page: bool, clip: Option<Rect>) -> Result<Value, Error> {
        let room = || match self.captures.lock().iter().map(|capture| capture.pictures.len()).sum::<usize>() {
            taken if taken < MAX_PICTURES => Ok(MAX_PICTURES - taken),
            _ => Err(Error::Failed(format!("one script can take {MAX_PICTURES} pictures"))),
        };
        room()?;
        let area = match clip {
            Some(clip) if full_page => Area::Clip(clip),
            Some(clip) => {
                let (visible, _) = page.extent().await?;
                Area::Clip(clip.moved(visible.x, visible.y))
            }
            None if full_page => Area::PageFrom(0.0),
            None => Area::Viewport,
        };
        let shoot = page.screenshot(area, TileFormat::Jpeg);
        let mut capture = match area {
            Area::PageFrom(from) => page.unfolded(page.load_lazy_content(from).and_then(|()| shoot)).await??,
            _ => shoot.await?,
        };
        capture.pictures.truncate(room()?);
        self.captures.lock().push(capture);
        Ok("[The screenshot is attached to this result.]".into())
    }
}

async fn command(page: &Page, method: &'static str, params: Value) -> Result<Value, Error> {
    page.recovering(page.session.call(method, params).await).await.map(|_| Value::Null)
}

/// A click or a key may close its own page, as a popup's "Done" does.
async fn input(page: &Page, method: &'static str, event: Value) -> Result<Value, Error> {
    match command(page, method, event).await {
        Err(Error::Gone) => Ok(Value::Null),
        result => result,
    }
}

/// The line and column are those of our own JSON, and would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message).into()
}
