//! Starting a session from the page. The form becomes a create request, and is checked as one.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use url::Url;

use super::form::{Form, LargeForm};
use super::list::{Filters, ListPage};
use super::reply::{PageResult, explain, large_page, refusal};
use super::visit::SignedIn;
use super::{EditorState, format};
use crate::service::request::{BasicAuthInput, CreateSession, MessageInput, SecretMap, SiteAuthInput};
use crate::service::{Error, Result, Sender, blocking};
use crate::session::{Origin, Source};

/// The request fields that have a place of their own in the form.
const PLACES: [&str; 3] = ["targetUrl", "outputSchema", "siteAuth"];

/// The form as it was sent, and why it was refused.
#[derive(Default)]
pub struct NewSessionForm {
    pub form: Form,
    /// Each with its place. The empty place takes all that belong nowhere else.
    problems: Vec<(&'static str, String)>,
}

impl NewSessionForm {
    fn refused(form: Form, error: &Error) -> Self {
        let Error::Invalid(fields) = error else { return Self { form, problems: vec![("", explain(error))] } };
        let problems =
            fields.iter().map(|field| match PLACES.into_iter().find(|place| field.path.starts_with(place)) {
                Some(place) => (place, format::sentence(&field.problem)),
                None if field.path == "messages" => ("", "Say what the agent should do.".into()),
                None => ("", field.to_string()),
            });
        Self { form, problems: problems.collect() }
    }

    pub fn problem(&self, place: &str) -> &str {
        self.problems.iter().find(|(known, _)| *known == place).map_or("", |(_, problem)| problem)
    }
}

pub async fn create(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    LargeForm(mut form): LargeForm,
) -> PageResult {
    let (sender, name) = (Sender { caller: member.caller.clone(), origin: Origin::Person }, member.name.clone());
    let (request, form) = blocking(move || Ok((request(&mut form, name), form))).await?;
    match async { editor.service.create(sender, request?).await }.await {
        Ok(accepted) => Ok(Redirect::to(&format!("/edit/{}", accepted.session_id)).into_response()),
        Err(error) => {
            let draft = NewSessionForm::refused(form, &error);
            let again = ListPage::load(&editor.service, member, Filters::default(), draft).await?;
            Ok(refusal(&error, large_page(again).await?))
        }
    }
}

fn request(form: &mut Form, user: String) -> Result<CreateSession> {
    let target_url = form.get("targetUrl").map(with_scheme);
    let schema = form.get("outputSchema").map(serde_json::from_str).transpose();
    Ok(CreateSession {
        messages: vec![MessageInput::user(form.raw("text"))],
        output_schema: schema.map_err(|error| Error::invalid("outputSchema", format!("this is not JSON: {error}")))?,
        site_auth: site_auth(form, target_url.as_deref())?.map(|site| vec![site]),
        target_url,
        files: Some(form.take_files()),
        idempotency_key: form.get("idempotencyKey").map(Into::into),
        user_id: Some(user),
        source: Some(Source::Web),
        ..CreateSession::default()
    })
}

/// People leave it out, as they do in an address bar.
fn with_scheme(address: &str) -> String {
    let has_scheme = address.split(['?', '#']).next().is_some_and(|start| start.contains("://"));
    if has_scheme { address.into() } else { format!("https://{address}") }
}

fn site_auth(form: &Form, target: Option<&str>) -> Result<Option<SiteAuthInput>> {
    let basic = (form.get("siteUsername").is_some() || form.get("sitePassword").is_some()).then(|| BasicAuthInput {
        username: form.raw("siteUsername").trim().into(),
        password: form.raw("sitePassword").into(),
    });
    let headers = pairs(form.raw("siteHeaders").lines(), ':', "write each header on its own line, as Name: value")?;
    let cookies = pairs(form.raw("siteCookies").split([';', '\n']), '=', "write cookies as name=value; name=value")?;
    if basic.is_none() && headers.0.is_empty() && cookies.0.is_empty() {
        return Ok(None);
    }
    let site =
        form.get("siteOrigin").map(with_scheme).or(target.map(Into::into)).and_then(|site| Url::parse(&site).ok());
    let site = site.ok_or_else(|| Error::invalid("siteAuth", "give the site's address, here or as the target"))?;
    let origin = site.origin().ascii_serialization();
    Ok(Some(SiteAuthInput { origin, basic, headers: Some(headers), cookies: Some(cookies) }))
}

fn pairs<'a>(entries: impl Iterator<Item = &'a str>, separator: char, advice: &str) -> Result<SecretMap> {
    let pair = |entry: &str| {
        let (name, value) = entry.split_once(separator).ok_or_else(|| Error::invalid("siteAuth", advice))?;
        Ok((name.trim().to_owned(), value.trim().into()))
    };
    entries.filter(|entry| !entry.trim().is_empty()).map(pair).collect::<Result<_>>().map(SecretMap)
}
