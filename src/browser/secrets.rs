//! Types a session's form secrets into pages, and keeps them out of what comes back.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::bundle::bundle;
use super::context::ContextState;
use super::evaluate::result_of;
use super::{BrowserContext, Error, Page};
use crate::session::{FormSecret, Redactor, SiteAuth, TargetTokens};

static TYPE_SECRET: LazyLock<String> =
    LazyLock::new(|| format!("function (value) {{ return {}(value) }}", bundle(&[include_str!("type_secret.js")])));

pub(super) struct Vault {
    by_name: IndexMap<String, FormSecret>,
    /// What `redactor` was made from.
    hidden: Vec<(String, SecretString)>,
    redactor: Redactor,
}

impl Vault {
    pub fn new(site_auth: &[SiteAuth]) -> Self {
        let hidden: Vec<_> = site_auth.iter().flat_map(SiteAuth::request_headers).collect();
        Self { by_name: IndexMap::new(), redactor: Redactor::new(&hidden), hidden }
    }

    fn hide(&mut self, value: &SecretString) {
        if self.hidden.iter().all(|(_, known)| known.expose_secret() != value.expose_secret()) {
            self.hidden.push(("secret".into(), value.clone()));
            self.redactor = Redactor::new(&self.hidden);
        }
    }
}

impl ContextState {
    pub fn redactor(&self) -> Redactor {
        self.vault.lock().redactor.clone()
    }

    /// A script can read back what was typed, so with form secrets all JSON on its way to a script passes here.
    pub fn redact_for_script(&self, json: String) -> String {
        if self.vault.lock().by_name.is_empty() {
            return json;
        }
        match serde_json::from_str(&json) {
            Ok(value) => self.redactor().json(value).to_string(),
            Err(_) => self.redactor().text(json),
        }
    }
}

impl BrowserContext {
    /// Lets its scripts type these secrets.
    pub fn set_secrets(&self, secrets: &IndexMap<String, FormSecret>) {
        let mut vault = self.shared.vault.lock();
        secrets.values().for_each(|secret| vault.hide(&secret.value));
        vault.by_name = secrets.clone();
    }

    /// Lets its pages be sent to the targets' addresses as the model knows them.
    pub fn set_target_tokens(&self, tokens: TargetTokens) {
        self.shared.interceptor.target_tokens.get_or_init(|| tokens);
    }

    /// Removes the session's credentials and secrets from text that a site may have echoed them into.
    pub fn redact(&self, text: &mut String) {
        *text = self.shared.redactor().text(std::mem::take(text));
    }

    /// Types a secret into the frame's focused field, if the frame's origin is one of the secret's.
    pub(super) async fn type_secret(&self, page: &Page, frame: &str, name: &str) -> Result<(), Error> {
        let document = page.state.lock().frames.get(frame).and_then(|frame| frame.document.clone());
        let document = document.ok_or(Error::Navigated)?;
        let text = self.text_to_type(name, &document.origin).map_err(Error::Failed)?;
        // The context's id names the very document whose origin was checked, so a navigation cannot slip in between.
        let call = json!({
            "uniqueContextId": document.context,
            "functionDeclaration": *TYPE_SECRET,
            "arguments": [{"value": text.expose_secret()}],
            "awaitPromise": true,
        });
        match page.recovering(document.session.call("Runtime.callFunctionOn", call).await).await {
            // A form may submit itself at the last digit.
            Err(Error::Protocol(why)) if why.contains("destroyed") || why.contains("navigated") => Ok(()),
            answer => result_of(answer?).map(drop),
        }
    }

    fn text_to_type(&self, name: &str, origin: &str) -> Result<SecretString, String> {
        let mut vault = self.shared.vault.lock();
        let Some(secret) = vault.by_name.get(name) else {
            let names: Vec<_> = vault.by_name.keys().collect();
            return Err(format!("there is no secret {}. The session's secrets are {}", json!(name), json!(names)));
        };
        if !secret.origins.iter().any(|allowed| allowed == origin) {
            let (name, allowed) = (json!(name), secret.origins.join(", "));
            return Err(format!("the secret {name} is typed only at {allowed}, and this field is at {origin}"));
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let text = secret.text_at(now).ok_or("the secret's key is not base32")?;
        vault.hide(&text);
        Ok(text)
    }
}
