//! One session as a file that is safe to pass on.

use serde_json::Value;

use super::Result;
use crate::session::export::{Export, ExportedMessage, ExportedVariant, FORMAT};
use crate::session::variant::Variant;
use crate::session::{Message, MessageId, Part, Redactor, SessionId, Verdict};
use crate::store::{self, Db, Session, Store};

pub async fn export(store: &Store, id: SessionId) -> Result<Export> {
    Ok(store.read(move |db| gather(db, db.find_session(&id)?.ok_or(store::Error::NotFound("session"))?)).await?)
}

/// Of the profile, only the target and the schema go out. A secret of it that was typed or echoed anywhere is
/// taken out, and so are the tokens of published addresses.
fn gather(db: &Db, session: Session) -> store::Result<Export> {
    let frozen = db.publications(session.key)?.into_iter().map(|publication| publication.token);
    let lasting = db.lasting_addresses(session.key)?.into_iter().map(|address| address.token);
    let tokens = frozen.chain(lasting).map(|token| ("token".into(), token.into()));
    let secrets = SecretFilter(Redactor::new(&tokens.chain(session.profile.named_secrets()).collect::<Vec<_>>()));

    let (mut messages, mut deliverables) = (Vec::new(), Vec::new());
    for Message { id, role, turn, created_at, mut parts, .. } in db.messages(session.key, MessageId(0), u32::MAX)? {
        for part in &mut parts {
            if let Part::ToolResult(result) = part
                && let Some(whole) = db.output(session.key, id)?
            {
                result.output = whole;
            }
            secrets.clear_part(part);
            if let Part::DataDeliverable { data } = part {
                deliverables.push(data.clone());
            }
        }
        messages.push(ExportedMessage { id, role, turn, created_at, parts });
    }
    let clear = |mut text: String| {
        secrets.clear(&mut text);
        text
    };
    let variant = |Variant { name, version, css, js, .. }| ExportedVariant {
        name: clear(name),
        version,
        css: clear(css),
        js: clear(js),
    };
    // A title that was cut short may end in the first half of a secret.
    let title =
        session.title.strip_suffix('…').map_or(&*session.title, |cut| cut.rsplit_once(' ').unwrap_or_default().0);
    Ok(Export {
        format: FORMAT.into(),
        session_id: session.id,
        title: clear(title.into()),
        created_at: session.created_at,
        target_url: session.profile.target_url.map(clear),
        output_schema: session.profile.output_schema.and_then(|schema| serde_json::from_str(schema.get()).ok()),
        messages,
        deliverables,
        variants: db.variants(session.key)?.into_iter().map(variant).collect(),
    })
}

struct SecretFilter(Redactor);

impl SecretFilter {
    fn clear(&self, text: &mut String) {
        *text = self.0.text(std::mem::take(text));
    }

    fn clear_value(&self, value: &mut Value) {
        *value = self.0.json(value.take());
    }

    fn clear_part(&self, part: &mut Part) {
        match part {
            Part::Text { text } => self.clear(text),
            Part::ToolCall(call) => self.clear_value(&mut call.input),
            Part::ToolResult(result) => {
                [&mut result.output].into_iter().chain(&mut result.preloaded).for_each(|text| self.clear(text))
            }
            Part::DataDeliverable { data } => match &mut data.verdict {
                Verdict::Ready { value, .. } => self.clear_value(std::sync::Arc::make_mut(value)),
                Verdict::Failed { error, raw_text, violations } => {
                    [error].into_iter().chain(raw_text).chain(violations).for_each(|text| self.clear(text))
                }
                Verdict::Pending => {}
            },
        }
    }
}
