//! Where a profile's secrets are, those inside addresses included.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use secrecy::SecretString;
use url::Url;

use super::redact::{DISTINCTIVE_LENGTH, LONGEST_WORD, is_credential, is_random};
use super::{McpServer, Profile, Redactor, SiteAuth};

/// The name under which a value is a secret wherever it stands.
const CREDENTIAL: &str = "credential";
/// Stands for a token wherever an address is shown.
const HIDDEN: &str = "redacted";
const SHORTEST_PATH_TOKEN: usize = 6;
/// A credential's name with one of these in it can mean nothing else, as `key` and `sid` can.
const SURE_WORDS: [&str; 7] = ["api", "access", "auth", "secret", "passw", "signature", "credential"];
/// A token with one of these in its name is a place in a list.
const PAGING_WORDS: [&str; 5] = ["page", "paging", "pagination", "next", "continuation"];

/// All before the `=`, the name, and the value.
static QUERY_PAIR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("([?&#]([^?&#=]*))=([^?&#]*)").expect("the pattern is valid"));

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
        let tokens = targets.flat_map(|target| QUERY_PAIR.captures_iter(target).filter_map(|pair| query_token(&pair)));
        named.extend(tokens.map(|token| (CREDENTIAL.into(), token.into())));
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

    pub fn target_tokens(&self) -> TargetTokens {
        let base = self.target_url.as_deref().and_then(|url| Url::parse(url).ok());
        let targets = self.target_url.iter().chain(&self.target_page_urls);
        let with_token = targets.filter(|url| QUERY_PAIR.captures_iter(url).any(|pair| query_token(&pair).is_some()));
        TargetTokens(with_token.filter_map(|url| Url::options().base_url(base.as_ref()).parse(url).ok()).collect())
    }

    /// The fields with a secret that leaves no trace when the profile is shown. Of a locked one, all that may have any.
    pub fn withheld(&self) -> Vec<String> {
        let callback = self.callback.as_ref();
        let mut fields = Vec::new();
        fields.extend(callback.filter(|it| has_login(&it.url)).map(|_| "callback.url".into()));
        fields.extend(callback.filter(|it| self.is_locked || it.secret.is_some()).map(|_| "callback.secret".into()));
        let servers = self.mcp_servers.iter().filter(|(_, server)| self.is_locked || !server.headers.is_empty());
        fields.extend(servers.map(|(id, _)| format!("mcpServers.{id}.headers")));
        fields.extend(self.site_auth.first().map(|_| "siteAuth".into()));
        fields.extend(self.secrets.first().map(|_| "secrets".into()));
        fields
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

/// The targets whose addresses have tokens, which the model is not shown.
pub struct TargetTokens(Vec<Url>);

impl TargetTokens {
    /// Puts them back into an address that the model gives, if it is on their own site.
    pub fn restore(&self, url: Url) -> Url {
        let of_site = self.0.iter().filter(|target| target.origin() == url.origin());
        let likeness = |target: &&Url| {
            let others = target.query_pairs().filter(|pair| url.query_pairs().any(|own| own == *pair));
            (target.path() == url.path(), others.count())
        };
        let Some(target) = of_site.max_by_key(likeness) else { return url };
        let restore = |pair: &Captures| {
            // A tool's result has the word in brackets.
            let is_hidden = decode(&pair[3]).trim_matches(['[', ']']) == HIDDEN;
            let own = QUERY_PAIR.captures_iter(target.as_str()).find(|own| is_hidden && own[2] == pair[2]);
            own.map_or_else(|| pair[0].to_owned(), |own| format!("{}={}", &pair[1], &own[3]))
        };
        Url::parse(&QUERY_PAIR.replace_all(url.as_str(), restore)).unwrap_or_else(|_| url.clone())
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
    let is_secret = |part: &str| is_secret_part(part) || may_be_secret_part(part);
    let path: Vec<_> = url.path().split('/').map(|part| if is_secret(part) { HIDDEN } else { part }).collect();
    url.set_path(&path.join("/"));
    url.set_query(url.query().map(|_| HIDDEN));
    url.set_fragment(None);
}

/// Whether [`hide_secrets`] has taken something from it.
pub fn is_hidden(url: &Url) -> bool {
    url.query() == Some(HIDDEN) || url.path().split('/').any(|part| part == HIDDEN)
}

/// Whether [`without_credentials`] has taken a token from it.
pub fn has_hidden_token(address: &str) -> bool {
    address.contains(HIDDEN)
        && QUERY_PAIR.captures_iter(address).any(|pair| &pair[3] == HIDDEN && is_credential(&pair[2]))
}

/// A target's address as readers and the model see it.
pub fn without_credentials(mut address: String) -> String {
    if let Some(mut url) = with_credentials(&address) {
        remove_login(&mut url);
        address = url.into();
    }
    let hide = |pair: &Captures| match query_token(pair) {
        Some(_) => format!("{}={HIDDEN}", &pair[1]),
        None => pair[0].to_owned(),
    };
    QUERY_PAIR.replace_all(&address, hide).into()
}

fn remove_login(url: &mut Url) {
    let _ = url.set_username("").and(url.set_password(None));
}

/// What to keep secret of a pair in a target's query or fragment. Most pairs say which page is meant, and hold nothing.
fn query_token(pair: &Captures) -> Option<String> {
    let (name, value) = (pair[2].to_ascii_lowercase(), &pair[3]);
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    // Only the last word says what the value is: `token_address` and `auth_mode` are no credentials.
    let kind = name.rsplit(['-', '_', '.']).next()?;
    // A `key` or a `session` may be a long name.
    let is_long = value.len() > LONGEST_WORD && !kind.ends_with("key") && kind != "session";
    if value.len() < DISTINCTIVE_LENGTH || !is_credential(kind) || (has(&PAGING_WORDS) && !has(&SURE_WORDS)) {
        None
    } else if is_random(value) || (has(&SURE_WORDS) && name != "auth") {
        Some(decode(value))
    } else if kind.ends_with("token") || ["auth", "sig", "pass"].contains(&kind) || is_long {
        // A word such as the `ethereum` of `token=ethereum` goes only with its name, so that the page's text stays true.
        let is_word = value.len() <= LONGEST_WORD && value.chars().all(char::is_alphabetic);
        Some(decode(if is_word { &pair[0][1..] } else { value }))
    } else {
        None
    }
}

fn with_credentials(address: &str) -> Option<Url> {
    let url = address.contains('@').then(|| Url::parse(address).ok())??;
    has_login(&url).then_some(url)
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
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

    #[test]
    fn a_token_goes_back_only_into_an_address_on_its_own_site() {
        let pages = vec!["/b?sig=0a1b2c3d4e".into(), "/c?sig=5f6a7b8c9d".into()];
        let target_url = Some("https://a.example/?sig=9z8y7x6w5v".into());
        let tokens = Profile { target_url, target_page_urls: pages, ..Profile::default() }.target_tokens();
        let restored = |address| String::from(tokens.restore(Url::parse(address).unwrap()));
        assert_eq!(restored("https://a.example/b?p=2&sig=[redacted]"), "https://a.example/b?p=2&sig=0a1b2c3d4e");
        assert_eq!(restored("https://a.example/?sig=redacted"), "https://a.example/?sig=9z8y7x6w5v");
        for other in
            ["https://b.example/?sig=redacted", "http://a.example/?sig=redacted", "https://a.example/?q=redacted"]
        {
            assert_eq!(restored(other), other);
        }
    }

    #[test]
    fn an_ordinary_query_comes_back_as_it_was() {
        for query in [
            "pageToken=CAoQAA7x9k2",
            "token_address=0x6b175474e8",
            "auth_mode=password&key_type=standard&cookie_consent=accepted",
            "sid=12345678&pass_type=seasonal&compass=northeast",
        ] {
            let address = format!("https://a.example/?{query}");
            assert_eq!(without_credentials(address.clone()), address);
        }
        let shown = without_credentials("https://ethereum.example/ethereum?token=ethereum&q=ethereum".into());
        assert_eq!(shown, "https://ethereum.example/ethereum?token=redacted&q=ethereum");
    }
}
