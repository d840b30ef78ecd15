//! One session as a file that is safe to pass on.

use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use super::Result;
use crate::session::export::{Export, ExportedMessage, ExportedVariant, FORMAT};
use crate::session::variant::Variant;
use crate::session::{Message, MessageId, Part, Profile, SessionId, Verdict};
use crate::store::{self, Db, Session, Store};

/// A shorter header or cookie, such as `dark`, is an ordinary word, and taking it out would break a variant's code.
const SHORTEST_TOKEN: usize = 8;
const SHORTEST_PASSWORD: usize = 4;

pub async fn export(store: &Store, id: SessionId) -> Result<Export> {
    Ok(store.read(move |db| gather(db, db.find_session(&id)?.ok_or(store::Error::NotFound("session"))?)).await?)
}

/// Of the profile, only the target and the schema go out. A secret of it that was typed or echoed anywhere is
/// taken out, and so are the tokens of published addresses.
fn gather(db: &Db, session: Session) -> store::Result<Export> {
    let mut secrets = secrets_of(&session.profile);
    secrets.extend(db.publications(session.key)?.into_iter().map(|publication| publication.token));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let secrets = SecretFilter(secrets);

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

fn secrets_of(profile: &Profile) -> Vec<String> {
    let (sites, servers) = (&profile.site_auth, &profile.mcp_servers);
    let headers = sites.iter().flat_map(|site| site.request_headers().into_iter().chain(site.cookies.clone()));
    let headers = headers.chain(servers.values().flat_map(|server| server.headers.clone()));
    // `Bearer abc` may appear as `abc`.
    let mut tokens: Vec<String> =
        headers.filter_map(|(_, value)| value.expose_secret().rsplit(' ').next().map(Into::into)).collect();
    let own_urls = servers.values().map(|server| &server.url).chain(profile.callback.iter().map(|hook| &hook.url));
    tokens.extend(own_urls.clone().flat_map(Url::query_pairs).map(|(_, value)| value.into_owned()));
    tokens.retain(|token| token.len() >= SHORTEST_TOKEN);

    let targets = profile.target_url.iter().chain(&profile.target_page_urls).filter_map(|url| Url::parse(url).ok());
    let in_urls = own_urls.cloned().chain(targets).filter_map(|url| url.password().map(String::from));
    let given = sites.iter().filter_map(|site| Some(&site.basic.as_ref()?.1));
    let given = given.chain(profile.callback.iter().filter_map(|hook| hook.secret.as_ref()));
    let passwords = given.map(|secret| secret.expose_secret().to_owned()).chain(in_urls);
    tokens.extend(passwords.filter(|password| password.len() >= SHORTEST_PASSWORD));
    tokens
}

/// Longest first, since one may hold another.
struct SecretFilter(Vec<String>);

impl SecretFilter {
    fn clear(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, "[redacted]");
            }
        }
    }

    fn clear_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.clear(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clear_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clear_value(field)),
            _ => {}
        }
    }

    fn clear_part(&self, part: &mut Part) {
        match part {
            Part::Text { text } => self.clear(text),
            Part::ToolCall(call) => self.clear_value(&mut call.input),
            Part::ToolResult(result) => self.clear(&mut result.output),
            Part::DataDeliverable { data } => match &mut data.verdict {
                Verdict::Ready { value } => self.clear_value(std::sync::Arc::make_mut(value)),
                Verdict::Failed { error, raw_text, violations } => {
                    [error].into_iter().chain(raw_text).chain(violations).for_each(|text| self.clear(text))
                }
                Verdict::Pending => {}
            },
        }
    }
}
