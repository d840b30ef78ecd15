//! Starting a session from the page. The form becomes a create request, and is checked as one.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use indexmap::IndexMap;
use url::Url;

use super::form::{Form, LargeForm};
use super::list::{Filters, ListPage};
use super::reply::{PageResult, explain, large_page, refusal};
use super::visit::SignedIn;
use super::{EditorState, format};
use crate::service::request::{BasicAuthInput, CreateSession, MessageInput, SecretInput, SecretMap, SiteAuthInput};
use crate::service::{Error, FieldError, Sender, blocking};
use crate::session::{Origin, Source};

/// The start of a path in the request, and the field of the form that it comes from.
const FIELDS: [(&str, &str); 12] = [
    ("targetUrl", "targetUrl"),
    ("files", "files"),
    ("outputSchema", "outputSchema"),
    ("siteAuth[0].origin", "siteOrigin"),
    ("siteAuth[0].basic.username", "siteUsername"),
    ("siteAuth[0].basic.password", "sitePassword"),
    ("siteAuth[0].cookies", "siteCookies"),
    ("siteAuth[0].headers", "siteHeaders"),
    ("secrets.password.origins", "formSites"),
    ("secrets.code.origins", "formSites"),
    ("secrets.password", "formPassword"),
    ("secrets.code", "formTotp"),
];
/// These are never sent back to the browser.
const SECRETS: [(&str, &str); 5] = [
    ("sitePassword", "the password"),
    ("siteCookies", "the cookies"),
    ("siteHeaders", "the headers"),
    ("formPassword", "the form's password"),
    ("formTotp", "the authenticator key"),
];
const NOT_AN_ADDRESS: &str = "Give a web address, such as example.com/pricing.";

/// The form as it was sent, and why it was refused.
#[derive(Default)]
pub struct NewSessionForm {
    pub form: Form,
    /// The files and secrets that it had, which a page cannot fill in again.
    pub missing: Vec<String>,
    /// Each with the name of its field.
    problems: Vec<(&'static str, String)>,
}

pub async fn create(State(editor): EditorState, SignedIn(member): SignedIn, LargeForm(form): LargeForm) -> PageResult {
    let (sender, user) = (Sender::new(member.caller.clone(), Origin::Person), member.name.clone());
    let mut draft = NewSessionForm { form, ..NewSessionForm::default() };
    let (mut request, mut draft) = blocking(move || Ok((draft.request(user), draft))).await?;
    request.files = Some(editor.service.with_free_names(None, request.files.take().unwrap_or_default()).await?);
    let error = match draft.problems.is_empty() {
        true => match editor.service.create(sender, request).await {
            Ok(accepted) => return Ok(Redirect::to(&format!("/edit/{}", accepted.session_id)).into_response()),
            Err(error) => error,
        },
        false => editor.service.check(sender, request).await.err().unwrap_or(Error::Invalid(Vec::new())),
    };
    draft.add_refusal(&error);
    let again = ListPage::load(&editor.service, member, Filters::default(), draft).await?;
    Ok(refusal(&error, large_page(again).await?))
}

impl NewSessionForm {
    pub fn problem(&self, field: &str) -> String {
        let own = self.problems.iter().filter(|(known, _)| *known == field).map(|(_, problem)| problem.as_str());
        Vec::from_iter(own).join(" ")
    }

    pub fn has_login(&self) -> bool {
        let mut fields = SECRETS.iter().map(|(field, _)| *field).chain(["siteOrigin", "siteUsername", "formSites"]);
        fields.any(|field| self.form.get(field).is_some())
    }

    /// Leaves out what cannot be read, and notes why.
    fn request(&mut self, user: String) -> CreateSession {
        let files = self.form.take_files();
        let secrets =
            SECRETS.iter().filter(|(field, _)| self.form.get(field).is_some()).map(|(_, name)| (*name).into());
        self.missing = files.iter().map(|file| file.path.clone()).chain(secrets).collect();
        let target_url = self.read("targetUrl", web_address);
        CreateSession {
            messages: vec![MessageInput::user(self.form.raw("text"))],
            output_schema: self.read("outputSchema", |text| {
                serde_json::from_str(text).map_err(|error| format!("This is not JSON: {error}."))
            }),
            site_auth: self.site_auth(target_url.as_deref()).map(|site| vec![site]),
            secrets: self.secrets(target_url.as_deref()),
            target_url,
            files: Some(files),
            idempotency_key: self.form.fingerprint.clone(),
            user_id: Some(user),
            source: Some(Source::Web),
            ..CreateSession::default()
        }
    }

    fn read<T>(&mut self, field: &'static str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        parse(self.form.get(field)?).map_err(|problem| self.problems.push((field, problem))).ok()
    }

    fn site_auth(&mut self, target: Option<&str>) -> Option<SiteAuthInput> {
        let site = self.read("siteOrigin", web_address).or(target.map(Into::into));
        let headers = self
            .read("siteHeaders", |text| pairs(text.lines(), ':', "Write each header on its own line, as Name: value."));
        let cookies = self.read("siteCookies", |text| {
            pairs(text.split([';', '\n']), '=', "Write cookies as name=value; name=value.")
        });
        let form = &self.form;
        let basic = form.get("siteUsername").or(form.get("sitePassword")).map(|_| BasicAuthInput {
            username: form.raw("siteUsername").trim().into(),
            password: form.raw("sitePassword").into(),
        });
        if basic.is_none() && headers.is_none() && cookies.is_none() {
            return None;
        }
        if form.get("siteOrigin").or(form.get("targetUrl")).is_none() {
            self.problems.push(("siteOrigin", "Give the site's address, here or as the target.".into()));
        }
        let origin = site.and_then(|site| Url::parse(&site).ok()).map(|url| url.origin().ascii_serialization());
        Some(SiteAuthInput { origin: origin.unwrap_or_default(), basic, headers, cookies })
    }

    fn secrets(&mut self, target: Option<&str>) -> Option<IndexMap<String, SecretInput>> {
        let given = |field| self.form.get(field).map(|_| self.form.raw(field).into());
        let (value, totp) = (given("formPassword"), given("formTotp"));
        if value.is_none() && totp.is_none() {
            return None;
        }
        if self.form.get("formSites").or(self.form.get("targetUrl")).is_none() {
            self.problems.push(("formSites", "Give the form's address, here or as the target.".into()));
        }
        let listed = |text: &str| text.split([' ', ',']).filter(|site| !site.is_empty()).map(web_address).collect();
        let sites: Vec<String> =
            self.read("formSites", listed).unwrap_or_else(|| Vec::from_iter(target.map(Into::into)));
        let origins = sites.iter().filter_map(|site| Some(Url::parse(site).ok()?.origin().ascii_serialization()));
        let secret = |value, totp| SecretInput { value, totp, origins: origins.clone().collect() };
        let password = value.map(|value| ("password".into(), secret(Some(value), None)));
        Some(password.into_iter().chain(totp.map(|totp| ("code".into(), secret(None, Some(totp))))).collect())
    }

    fn add_refusal(&mut self, error: &Error) {
        let fields = match error {
            Error::Invalid(fields) => fields,
            Error::TooLarge(_) => return self.problems.push(("files", explain(error))),
            _ => return self.problems.push(("text", explain(error))),
        };
        let has_own = self.problems.iter().any(|(field, _)| ["targetUrl", "siteOrigin", "formSites"].contains(field));
        for error @ FieldError { path, problem } in fields {
            let found = match FIELDS.iter().find_map(|(start, field)| Some((*field, path.strip_prefix(start)?))) {
                Some((field @ ("siteCookies" | "siteHeaders"), rest)) if let Some(name) = rest.strip_prefix('.') => {
                    (field, format!("“{name}” {problem}."))
                }
                // The address that it comes from has been refused already.
                Some(("siteOrigin" | "formSites", _)) if has_own => continue,
                Some((field, _)) => (field, format::complaint(problem)),
                None if path == "messages" => ("text", "Say what the agent should do.".into()),
                None => ("text", error.to_string()),
            };
            // Both of a form's secrets share its address.
            if !self.problems.contains(&found) {
                self.problems.push(found);
            }
        }
    }
}

/// People leave the scheme out, as they do in an address bar. What then has no plausible host is a mistake.
fn web_address(typed: &str) -> Result<String, String> {
    let (scheme, rest) = typed.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?', '#'])).unzip();
    let address = if scheme.is_some() { typed.into() } else { format!("https://{typed}") };
    let authority = rest.unwrap_or(typed).split(['/', '\\', '?', '#']).next().unwrap_or_default();
    let is_whole = !authority.is_empty() && !authority.starts_with('.') && !authority.ends_with(':');
    let is_host =
        !authority.contains('@') && (authority.contains(['.', ':']) || authority.eq_ignore_ascii_case("localhost"));
    let is_web = Url::parse(&address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    if is_web && is_whole && (scheme.is_some() || is_host) { Ok(address) } else { Err(NOT_AN_ADDRESS.into()) }
}

fn pairs<'a>(entries: impl Iterator<Item = &'a str>, separator: char, advice: &str) -> Result<SecretMap, String> {
    let pair = |entry: &str| entry.split_once(separator).map(|(name, value)| (name.trim().into(), value.trim().into()));
    let pairs: Option<_> = entries.filter(|entry| !entry.trim().is_empty()).map(pair).collect();
    pairs.map(SecretMap).ok_or_else(|| advice.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_scheme_but_not_its_host() {
        for typed in ["shop.test/a?to=https://b.test", "localhost:3000", "[::1]:80/a", "bücher.test/@ana"] {
            assert_eq!(web_address(typed), Ok(format!("https://{typed}")));
        }
        for typed in ["HTTP://intranet/", "https://me:pw@shop.test"] {
            assert_eq!(web_address(typed).as_deref(), Ok(typed));
        }
        let wrong = "http:/x http:x.test http//x.test https:///x https://http://x /pricing ./a //x.test pricing \
                     ana@example.test mailto:ana@example.test ftp://x.test javascript:alert(1) C:\\a.html";
        assert_eq!(wrong.split(' ').find(|typed| web_address(typed).is_ok()), None);
    }
}
