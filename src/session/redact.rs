//! Keeps a server's header values out of whatever it sends back.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

const MARK: &str = "[redacted]";
/// A shorter value, such as the `2` of `X-Version: 2`, turns up in results by chance, and blotting it out would
/// falsify them. Unless it or its header's name looks like a credential, it goes only where it follows that name.
const DISTINCTIVE_LENGTH: usize = 8;
const CREDENTIAL_WORDS: [&str; 7] = ["auth", "key", "token", "secret", "pass", "cookie", "credential"];
/// These also begin harmless names, such as `X-Signature-Version`.
const CREDENTIAL_ENDINGS: [&str; 5] = ["session", "sid", "pin", "sig", "signature"];
/// The client sets these itself.
const NOT_SECRET: [&str; 2] = ["accept", "content-type"];

pub struct Redactor {
    /// The secrets in every form that a server is likely to echo, longest first.
    secrets: Vec<SecretString>,
    /// The other values, each with the name of its header or cookie.
    labelled: Vec<(String, SecretString)>,
}

impl Redactor {
    pub fn new(headers: &[(String, SecretString)]) -> Self {
        let (mut forms, mut labelled) = (Vec::new(), Vec::new());
        for (name, value) in headers {
            let name = name.to_ascii_lowercase();
            if NOT_SECRET.contains(&name.as_str()) {
                continue;
            }
            for (label, value) in secrets(&name, value.expose_secret().trim()) {
                let (is_cookie, is_suspect) = (label != name, is_credential(label) || is_code(&value));
                match value.len() {
                    0 => {}
                    length if length >= DISTINCTIVE_LENGTH || (is_suspect && !is_cookie) => {
                        forms.extend(spellings(&value))
                    }
                    // A preference such as `currency=USD` is also what the site's pages say.
                    _ if is_cookie && !is_suspect => {}
                    _ => labelled.push((label.to_owned(), value.into())),
                }
            }
        }
        forms.sort_unstable_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self { secrets: forms.into_iter().map(Into::into).collect(), labelled }
    }

    pub fn text(&self, text: String) -> String {
        let anywhere = self.secrets.iter().map(|secret| (None, secret));
        let labelled = self.labelled.iter().map(|(name, value)| (Some(name.as_str()), value));
        anywhere.chain(labelled).fold(text, |text, (label, secret)| match secret.expose_secret() {
            secret if text.contains(secret) => blot(&text, secret, label),
            _ => text,
        })
    }

    pub fn json(&self, value: Value) -> Value {
        match value {
            _ if self.secrets.is_empty() && self.labelled.is_empty() => value,
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, item)| (self.text(key), self.json(item))).collect(),
            scalar => scalar,
        }
    }
}

/// A short secret is blotted out only where it stands alone, not inside longer words.
fn blot(text: &str, secret: &str, label: Option<&str>) -> String {
    let (mut blotted, mut copied) = (String::with_capacity(text.len()), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let in_word = text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if (secret.len() >= DISTINCTIVE_LENGTH || !in_word) && label.is_none_or(|name| ends_in(&text[..start], name)) {
            blotted.extend([&text[copied..start], MARK]);
            copied = end;
        }
    }
    blotted + &text[copied..]
}

/// Whether `text` ends in `name` and a little punctuation, as in `"x-zone": "` or `HTTP_X_ZONE=`.
fn ends_in(text: &str, name: &str) -> bool {
    const MAX_PUNCTUATION: usize = 16;
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let gap = text.bytes().rev().take(MAX_PUNCTUATION).take_while(|byte| !byte.is_ascii_alphanumeric()).count();
    let mut before = text.bytes().rev().skip(gap);
    name.bytes().rev().all(|byte| before.next().map(fold) == Some(fold(byte)))
        && before.next().is_none_or(|byte| !byte.is_ascii_alphanumeric())
}

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ending = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) || CREDENTIAL_ENDINGS.contains(&ending)
}

fn is_code(value: &str) -> bool {
    value.len() >= 5 && value.contains(char::is_alphabetic) && value.contains(char::is_numeric)
}

/// A header's value, and the parts of it that are secrets on their own, each with the name that it goes by.
fn secrets<'a>(name: &'a str, value: &'a str) -> Vec<(&'a str, String)> {
    let mut found = vec![(name, value.to_owned())];
    if name == "cookie" {
        let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
        found.extend(cookies.map(|(name, value)| (name.trim(), value.trim().trim_matches('"').to_owned())));
    } else if let Some((scheme, token)) = value.split_once(' ')
        && (is_credential(name) || scheme.eq_ignore_ascii_case("bearer"))
    {
        found.push((name, token.trim().into()));
        let basic = BASE64_STANDARD.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        if let Some(pair) = basic.and_then(|pair| String::from_utf8(pair).ok()) {
            // With no password, the user name is the key.
            let key = pair.split_once(':').map(|(user, password)| if password.is_empty() { user } else { password });
            found.extend(key.map(|key| (name, key.to_owned())));
            found.push((name, pair));
        }
    }
    found
}

/// As it is, inside a JSON string, inside HTML, and inside a URL.
fn spellings(secret: &str) -> [String; 7] {
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    [
        in_html.replace('"', "&quot;"),
        in_html,
        secret.into(),
        in_json.into(),
        in_json.replace('/', "\\/"),
        in_form.replace('+', "%20"),
        in_form,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_goes_in_every_spelling_and_a_short_value_only_after_its_name() {
        let headers = [("Authorization", "Bearer a/b+c=1234"), ("X-Version", "2")];
        let redactor = Redactor::new(&headers.map(|(name, value)| (name.into(), value.into())));
        let text = redactor.text("a/b+c=1234, a%2Fb%2Bc%3D1234, x-version: 2, page 2".into());
        assert_eq!(text, "[redacted], [redacted], x-version: [redacted], page 2");
    }
}
