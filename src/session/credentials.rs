//! Where a profile's secrets are, those inside addresses included.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

use super::redact::{DISTINCTIVE_LENGTH, LONGEST_WORD, is_credential, is_random};
use super::{McpServer, Profile, Redactor, SiteAuth};

/// The name under which a value is a secret wherever it stands.
const CREDENTIAL: &str = "credential";
const SHORTEST_PATH_TOKEN: usize = 6;

impl Profile {
    /// Knows every secret that a tool can be sent, and so can echo.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(&self.tool_secrets())
    }

    fn tool_secrets(&self) -> Vec<(String, SecretString)> {
        let mut named: Vec<_> = self.site_auth.iter().flat_map(SiteAuth::request_headers).collect();
        named.extend(self.mcp_servers.values().flat_map(McpServer::named_secrets));
        named.extend(self.secrets.values().map(|secret| (CREDENTIAL.into(), secret.value.clone())));
        let targets = self.target_url.iter().chain(&self.target_page_urls);
        let tokens = targets.flat_map(|target| query_tokens(target));
        named.extend(tokens.map(|token| (CREDENTIAL.into(), decode(token).into())));
        named
    }

    /// The callback's too. Its address often names the record that the task is about, so results keep those words.
    pub fn named_secrets(&self) -> Vec<(String, SecretString)> {
        let mut named = self.tool_secrets();
        if let Some(callback) = &self.callback {
            named.extend(secrets_in(&callback.url));
            named.extend(callback.secret.clone().map(|secret| (CREDENTIAL.into(), secret)));
        }
        named
    }

    /// Makes a user name and password in a target's address the sign-in for that site, so that they are kept as secrets.
    pub fn move_target_credentials(&mut self) {
        for target in self.target_url.iter_mut().chain(&mut self.target_page_urls) {
            let Some(mut url) = with_credentials(target) else { continue };
            let origin = url.origin().ascii_serialization();
            let basic = Some((decode(url.username()), decode(url.password().unwrap_or_default()).into()));
            match self.site_auth.iter_mut().find(|site| site.origin == origin) {
                Some(site) => site.basic = site.basic.take().or(basic),
                None => self.site_auth.push(SiteAuth { origin, basic, headers: Vec::new(), cookies: Vec::new() }),
            }
            remove_login(&mut url);
            *target = url.into();
        }
    }

    /// Readies a profile for showing: any of its addresses may carry a password or token.
    pub fn hide_url_secrets(&mut self) {
        let servers = self.mcp_servers.values_mut().map(|server| &mut server.url);
        servers.chain(self.callback.as_mut().map(|callback| &mut callback.url)).for_each(hide_secrets);
        for target in self.target_url.iter_mut().chain(&mut self.target_page_urls) {
            *target = without_credentials(std::mem::take(target));
        }
    }
}

impl McpServer {
    pub fn redactor(&self) -> Redactor {
        Redactor::new(&self.named_secrets())
    }

    fn named_secrets(&self) -> Vec<(String, SecretString)> {
        self.headers.iter().cloned().chain(secrets_in(&self.url)).collect()
    }
}

/// Leaves of an address only what says where it leads.
pub fn hide_secrets(url: &mut Url) {
    remove_login(url);
    let is_hidden = |part: &str| is_secret_part(part) || may_be_secret_part(part);
    let path: Vec<_> = url.path().split('/').map(|part| if is_hidden(part) { "redacted" } else { part }).collect();
    url.set_path(&path.join("/"));
    url.set_query(url.query().map(|_| "redacted"));
    url.set_fragment(None);
}

/// A target's address as readers see it.
pub fn without_credentials(mut address: String) -> String {
    if let Some(mut url) = with_credentials(&address) {
        remove_login(&mut url);
        address = url.into();
    }
    let tokens: Vec<String> = query_tokens(&address).map(Into::into).collect();
    tokens.iter().fold(address, |address, token| address.replace(token, "redacted"))
}

fn remove_login(url: &mut Url) {
    let _ = url.set_username("").and(url.set_password(None));
}

/// The credentials in a target's query or fragment, as they are written there. Its other values say which page is meant,
/// and so may one named `key` or `session`.
fn query_tokens(address: &str) -> impl Iterator<Item = &str> {
    let pairs = address.split(['?', '&', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let is_token = |(name, value): &(&str, &str)| {
        let name = name.to_ascii_lowercase();
        let is_vague = ["key", "session"].iter().any(|word| name.ends_with(word))
            && !["api", "access", "auth", "secret"].iter().any(|word| name.contains(word));
        value.len() >= DISTINCTIVE_LENGTH && is_credential(&name) && (!is_vague || is_random(value))
    };
    pairs.filter(is_token).map(|(_, value)| value)
}

fn with_credentials(address: &str) -> Option<Url> {
    let url = address.contains('@').then(|| Url::parse(address).ok())??;
    (!url.username().is_empty() || url.password().is_some()).then_some(url)
}

fn is_secret_part(part: &str) -> bool {
    is_random(part) || part.len() > LONGEST_WORD
}

/// Such as `secret123`, which is as likely a token as `office365` is a name.
fn may_be_secret_part(part: &str) -> bool {
    part.len() >= SHORTEST_PATH_TOKEN && part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// A query's values keep their names, so that `?region=europe` is no more secret than such a header.
fn secrets_in(url: &Url) -> Vec<(String, SecretString)> {
    let key = url.password().or(Some(url.username()).filter(|name| !name.is_empty()));
    let path = url.path();
    // A doubtful part is sought only with the path before it, so the same word stays in ordinary text.
    let doubtful = path.split('/').filter(|part| may_be_secret_part(part) && !is_secret_part(part));
    let routes = doubtful.filter_map(|part| Some(&path[..path.find(part)? + part.len()]));
    let tokens = path.split('/').filter(|part| is_secret_part(part)).chain(routes).chain(key);
    let pairs = url.query_pairs().map(|(name, value)| match &*value {
        "" => (String::from("query"), name.into_owned().into()),
        value => (name.into_owned(), value.into()),
    });
    tokens.map(|token| (CREDENTIAL.into(), decode(token).into())).chain(pairs).collect()
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_route_and_loses_its_tokens() {
        let mut url =
            Url::parse("https://ann:hunter@a.example/v1/hooks/T04AB9/mcp?api_key=plain&region=europe").unwrap();
        let echo = Redactor::new(&secrets_in(&url)).text(format!("no {url} in europe"));
        let shown = "https://ann:[redacted]@a.example/v1/hooks/[redacted]/mcp?api_key=[redacted]&region=[redacted]";
        assert_eq!(echo, format!("no {shown} in europe"));
        hide_secrets(&mut url);
        assert_eq!(url.as_str(), "https://a.example/v1/hooks/redacted/mcp?redacted");
    }

    #[test]
    fn a_doubtful_part_of_a_path_goes_only_from_that_path() {
        let mut url = Url::parse("https://a.example/mcp/office365").unwrap();
        assert_eq!(
            Redactor::new(&secrets_in(&url)).text("office365 at /mcp/office365".into()),
            "office365 at [redacted]"
        );
        hide_secrets(&mut url);
        assert_eq!(url.path(), "/mcp/redacted");
    }

    #[test]
    fn a_target_loses_its_tokens_and_keeps_what_names_the_page() {
        let page = "https://a.example/?id=8f3a9c21e7&sort_key=created_at&key=PROJECT-12";
        let shown = without_credentials(format!("{page}&api_key=plainword&X-Amz-Signature=0a1b2c3d#token=abcdefgh"));
        assert_eq!(shown, format!("{page}&api_key=redacted&X-Amz-Signature=redacted#token=redacted"));
    }
}
