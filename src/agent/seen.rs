//! What a session and its sub-agents have seen, as texts to check a value against.

use std::collections::HashMap;
use std::sync::Arc;

use crate::session::{Message, MessageId, Part, Role, ToolCall, ToolResult, without_credentials};
use crate::sources::{Origin, Source};
use crate::store::{Db, Result, Session, SessionKey};
use crate::tools::provenance::{self, Medium};
use crate::turn::ATTACHED;

/// Past this much in all, a long result counts by the head and tail that the model was shown.
const MAX_WHOLE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Seen {
    texts: Vec<SeenText>,
    pub origins: Vec<Origin>,
    /// The arguments of calls.
    typed: Vec<String>,
    /// Which of those the root session may have left in its workspace.
    in_workspace: Vec<usize>,
    pub bytes: usize,
    /// Whether the session's first turns are left out.
    pub is_partial: bool,
}

struct SeenText {
    text: Arc<String>,
    echoes: Vec<usize>,
}

/// What one agent has done so far, as its messages are gone through.
#[derive(Default)]
struct Trail {
    calls: HashMap<String, (ToolCall, usize)>,
    in_workspace: Vec<usize>,
    on_page: Vec<usize>,
    page: Option<String>,
}

impl Seen {
    /// What came after the last ready value before turn `from`, and so all for turn 1. `has_product` says that one will be added.
    pub fn load(db: &Db, session: &Session, from: u32, has_product: bool) -> Result<Self> {
        let after = if from > 1 { db.last_ready(session.key, from)? } else { None };
        let (mut seen, profile) = (Self { is_partial: after.is_some(), ..Self::default() }, &session.profile);
        let (messages, mut trail) = (db.inputs_and_calls(session.key, after.unwrap_or_default())?, Trail::default());
        let tools = || messages.iter().flat_map(Message::calls).map(|call| call.name.as_str());
        // What the model typed in an earlier turn may be read back in this one.
        let reads_back =
            || has_product || tools().any(|tool| matches!(Medium::of(tool), Medium::Workspace | Medium::Page));
        if let Some(after) = after.filter(|_| reads_back()) {
            db.calls_before(session.key, after.message)?
                .iter()
                .for_each(|message| seen.note_calls(message, &mut trail));
        }
        // No sub-agent outlives a value.
        let has_children = profile.sub_agents
            && (after.is_none() || tools().any(|tool| matches!(tool, "spawn_agents" | "message_agent")));
        seen.add_transcript(db, session.key, messages, true, &mut trail)?;
        seen.in_workspace = trail.in_workspace;
        if has_children {
            for child in db.descendants(session.key)? {
                let messages = db.inputs_and_calls(child.key, Default::default())?;
                seen.add_transcript(db, child.key, messages, false, &mut Trail::default())?;
            }
        }
        let targets: Vec<_> =
            profile.target_url.iter().chain(&profile.target_page_urls).cloned().map(without_credentials).collect();
        // A guest may read excerpts, and may not read these.
        for (from, text) in
            [("targetUrl", targets.join("\n")), ("systemPrompt", profile.system_prompt.clone().unwrap_or_default())]
        {
            seen.add(text, Origin { from: from.into(), is_file: false, has_excerpt: false }, Vec::new());
        }
        Ok(seen)
    }

    pub fn add_attachment(&mut self, path: String, text: String) {
        self.add(text, Origin { from: path, is_file: true, has_excerpt: true }, Vec::new());
    }

    /// A file that a tool or script made. The value is its own excerpt.
    pub fn add_product(&mut self, path: &str, text: Arc<String>) {
        self.add(text, Origin { from: path.into(), is_file: true, has_excerpt: false }, self.in_workspace.clone());
    }

    pub fn mentions(&self, part: &str) -> bool {
        self.texts
            .iter()
            .any(|seen| seen.text.contains(part) && !seen.echoes.iter().any(|at| self.typed[*at].contains(part)))
    }

    pub fn sources(&self) -> Vec<Source<'_>> {
        let all = self.texts.iter().zip(&self.origins);
        all.map(|(seen, origin)| Source {
            text: &seen.text,
            url: Some(origin.from.as_str()).filter(|_| !origin.is_file),
            echoes: seen.echoes.iter().map(|at| self.typed[*at].as_str()).collect(),
        })
        .collect()
    }

    fn add(&mut self, text: impl Into<Arc<String>>, origin: Origin, echoes: Vec<usize>) {
        let text = text.into();
        self.bytes += text.len();
        self.texts.push(SeenText { text, echoes });
        self.origins.push(origin);
    }

    /// A sub-agent's messages are its parent's words.
    fn add_transcript(
        &mut self,
        db: &Db,
        session: SessionKey,
        messages: Vec<Message>,
        is_root: bool,
        trail: &mut Trail,
    ) -> Result<()> {
        for message in messages {
            match message.result() {
                Some(result) => self.add_result(db, session, message.id, result, trail)?,
                None if message.role == Role::User && is_root => self.add_words(&message),
                None => self.note_calls(&message, trail),
            }
        }
        Ok(())
    }

    fn add_words(&mut self, message: &Message) {
        let is_own = |part: &&Part| !matches!(part, Part::Text { text } if text.starts_with(ATTACHED));
        let text = Part::join_text(message.parts.iter().filter(is_own));
        self.add(text, Origin { from: "message".into(), is_file: false, has_excerpt: true }, Vec::new());
    }

    fn note_calls(&mut self, message: &Message, trail: &mut Trail) {
        for call in message.calls() {
            let at = self.typed.len();
            self.typed.push(provenance::typed(call));
            trail.in_workspace.extend(Medium::Workspace.keeps(call).then_some(at));
            trail.on_page.extend(Medium::Page.keeps(call).then_some(at));
            trail.calls.insert(call.call_id.clone(), (call.clone(), at));
        }
    }

    fn add_result(
        &mut self,
        db: &Db,
        session: SessionKey,
        id: MessageId,
        result: &ToolResult,
        trail: &mut Trail,
    ) -> Result<()> {
        let medium = Medium::of(&result.name);
        let mut echoes = match medium {
            Medium::Notes => return Ok(()),
            // Such as a recipe that failed, with all that the model once typed into it.
            _ if result.preloaded.is_some() && result.is_error => return Ok(()),
            _ if result.preloaded.is_some() => Vec::new(),
            Medium::Workspace => trail.in_workspace.clone(),
            Medium::Page => trail.on_page.clone(),
            Medium::Person | Medium::Outside => Vec::new(),
        };
        let call = trail.calls.remove(&result.call_id);
        echoes.extend(call.iter().filter(|(call, _)| provenance::may_echo(call, result)).map(|(_, at)| *at));
        let argument = |name: &str| call.as_ref().and_then(|(call, _)| Some(call.input[name].as_str()?.to_owned()));
        let is_file = result.name == "read_file" && !result.is_error;
        let from = match medium {
            Medium::Page => {
                trail.page = provenance::page_named(&result.output).map(Into::into).or(trail.page.take());
                trail.page.clone()
            }
            Medium::Person => Some("message".into()),
            _ if result.name == "fetch_url" => {
                provenance::address_named(&result.output).map(Into::into).or_else(|| argument("url"))
            }
            _ => argument("path").filter(|_| is_file),
        };
        let from = from.or_else(|| result.preloaded.clone()).unwrap_or_else(|| result.name.clone());
        let whole = if self.bytes < MAX_WHOLE_BYTES { db.output(session, id)? } else { None };
        let mut text = whole.unwrap_or_else(|| result.output.clone());
        // The review of the file quotes the very fields that were not seen.
        text.truncate(text.rfind(&format!("\n\n[{} is ", super::value_file::PATH)).unwrap_or(text.len()));
        if result.is_error {
            text = provenance::without_complaint(&result.name, &text);
        }
        self.add(provenance::without_notes(text), Origin { from, is_file, has_excerpt: true }, echoes);
        Ok(())
    }
}
