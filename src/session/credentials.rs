//! Where a profile's secrets are, those inside addresses included.

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

use super::redact::{LONGEST_WORD, is_random};
use super::{McpServer, Profile, Redactor, SiteAuth};

/// The name under which a value is a secret wherever it stands.
const CREDENTIAL: &str = "credential";

impl Profile {
    /// Knows every secret that a tool can be sent, and so can echo.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(&self.tool_secrets())
    }

    fn tool_secrets(&self) -> Vec<(String, SecretString)> {
        let mut named: Vec<_> = self.site_auth.iter().flat_map(SiteAuth::request_headers).collect();
        named.extend(self.mcp_servers.values().flat_map(McpServer::named_secrets));
        named.extend(self.secrets.values().map(|secret| (CREDENTIAL.into(), secret.value.clone())));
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
            let Some(url) = with_credentials(target) else { continue };
            let origin = url.origin().ascii_serialization();
            let basic = Some((decode(url.username()), decode(url.password().unwrap_or_default()).into()));
            match self.site_auth.iter_mut().find(|site| site.origin == origin) {
                Some(site) => site.basic = site.basic.take().or(basic),
                None => self.site_auth.push(SiteAuth { origin, basic, headers: Vec::new(), cookies: Vec::new() }),
            }
            *target = without_credentials(std::mem::take(target));
        }
    }

    /// Readies a profile for showing: a callback or server address may carry a password or token of its own.
    pub fn hide_url_secrets(&mut self) {
        let servers = self.mcp_servers.values_mut().map(|server| &mut server.url);
        servers.chain(self.callback.as_mut().map(|callback| &mut callback.url)).for_each(hide_secrets);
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
    let _ = url.set_username("").and(url.set_password(None));
    let path: Vec<_> = url.path().split('/').map(|part| if is_secret_part(part) { "redacted" } else { part }).collect();
    url.set_path(&path.join("/"));
    url.set_query(url.query().map(|_| "redacted"));
    url.set_fragment(None);
}

pub fn without_credentials(address: String) -> String {
    let Some(mut url) = with_credentials(&address) else { return address };
    let _ = url.set_username("").and(url.set_password(None));
    url.into()
}

fn with_credentials(address: &str) -> Option<Url> {
    let url = address.contains('@').then(|| Url::parse(address).ok())??;
    (!url.username().is_empty() || url.password().is_some()).then_some(url)
}

fn is_secret_part(part: &str) -> bool {
    is_random(part) || part.len() > LONGEST_WORD
}

/// A query's values keep their names, so that `?region=europe` is no more secret than such a header.
fn secrets_in(url: &Url) -> Vec<(String, SecretString)> {
    let key = url.password().or(Some(url.username()).filter(|name| !name.is_empty()));
    let tokens = url.path().split('/').filter(|part| is_secret_part(part)).chain(key);
    let pairs = url.query_pairs().map(|(name, value)| match &*value {
        "" => (String::from("query"), name.into_owned().into()),
        value => (name.into_owned(), value.into()),
    });
    tokens.map(|token| (CREDENTIAL.into(), decode(token).into())).chain(pairs).collect()
}

fn decode(text: &str) -> String {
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
}
