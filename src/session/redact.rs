//! Keeps secrets out of whatever a site or a server sends back, and leaves ordinary text as it is.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use regex::{Regex, RegexBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::credentials::decode;

const MARK: &str = "[redacted]";
/// A shorter value turns up inside other words, and in base64, by chance.
pub(super) const DISTINCTIVE_LENGTH: usize = 8;
/// A shorter value, or one of these words, is a setting whatever its name, as in `X-Cache-Bypass: true`.
const SHORTEST_SECRET: usize = 3;
const SWITCHES: [&str; 6] = ["true", "false", "none", "null", "enabled", "disabled"];
/// Dates and the names of regions are shorter.
const TOKEN_LENGTH: usize = 12;
pub(super) const LONGEST_WORD: usize = 15;
/// Of a longer secret only this much is sought in other spellings, which bounds the pattern's size.
const SPELLED_CHARS: usize = 4096;
/// A name is a credential's if a part of it is or ends in one of these, as in `X-Api-Key` and `authToken`.
const CREDENTIAL_WORDS: [&str; 12] = [
    "auth",
    "authorization",
    "authentication",
    "key",
    "token",
    "secret",
    "pass",
    "passwd",
    "password",
    "cookie",
    "credential",
    "credentials",
];
/// Under these names, a value such as `ap-southeast-2` looks like a token, and is not.
const PLAIN_ENDINGS: [&str; 17] = [
    "region",
    "zone",
    "env",
    "environment",
    "stage",
    "version",
    "language",
    "locale",
    "country",
    "currency",
    "date",
    "type",
    "mode",
    "method",
    "scheme",
    "format",
    "agent",
];
/// Under these, words such as `acme-corporation` are a name that pages also say. With figures they may be an id that gives access.
const ACCOUNT_ENDINGS: [&str; 7] = ["tenant", "team", "org", "organization", "project", "workspace", "user"];
/// These also begin harmless names, such as `X-Signature-Version`.
const CREDENTIAL_ENDINGS: [&str; 5] = ["session", "sid", "pin", "sig", "signature"];
/// The client sets these itself.
const NOT_SECRET: [&str; 2] = ["accept", "content-type"];

#[derive(Clone, Default)]
pub struct Redactor(Arc<[Sought]>);

struct Sought {
    value: SecretString,
    /// A value that is no credential, such as the `production` of `X-Env`, goes only where it follows this name.
    label: Option<String>,
    pattern: OnceLock<Option<Regex>>,
}

impl Redactor {
    /// From names and their values: headers, or anything named as a header would be.
    pub fn new(named: &[(String, SecretString)]) -> Self {
        let mut found = Vec::new();
        for (name, value) in named {
            let is_bearer = value.expose_secret().get(..7).is_some_and(|start| start.eq_ignore_ascii_case("bearer "));
            let name = if is_bearer { "authorization".into() } else { name.to_ascii_lowercase() };
            if NOT_SECRET.contains(&name.as_str()) {
                continue;
            }
            for (label, value) in
                parts(&name, value.expose_secret().trim()).into_iter().filter(|(_, value)| !value.is_empty())
            {
                let (is_cookie, is_long) = (label != name, value.len() >= DISTINCTIVE_LENGTH);
                let is_suspect = is_suspect(label, &value);
                if is_suspect && (is_long || !is_cookie) {
                    found.extend(base64_forms(&value).into_iter().chain([value]).map(|form| (None, form)));
                } else if is_suspect || is_credential(label) || !is_cookie || is_long {
                    // Not so a preference such as `currency=USD`, which is also what the site's pages say.
                    found.push((Some(label.to_owned()), value));
                }
            }
        }
        // Longest first, since one may hold another.
        found.sort_unstable_by(|a, b| (Reverse(a.1.len()), a).cmp(&(Reverse(b.1.len()), b)));
        found.dedup();
        let sought = |(label, value): (_, String)| Sought { value: value.into(), label, pattern: OnceLock::new() };
        Self(found.into_iter().map(sought).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self, text: String) -> String {
        self.0.iter().fold(text, |text, sought| sought.blot(text))
    }

    pub fn json(&self, value: Value) -> Value {
        match value {
            _ if self.is_empty() => value,
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, item)| (self.text(key), self.json(item))).collect(),
            scalar => scalar,
        }
    }
}

impl Sought {
    fn blot(&self, text: String) -> String {
        let secret = self.value.expose_secret();
        // Every spelling keeps letters and digits as they are, so most texts need no pattern at all.
        let run = secret.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default();
        if !text.contains(run) {
            return text;
        }
        let text = if secret.len() > SPELLED_CHARS { text.replace(secret, MARK) } else { text };
        let Some(pattern) = self.pattern.get_or_init(|| spellings(secret)) else { return text.replace(secret, MARK) };
        let is_word =
            secret.len() < DISTINCTIVE_LENGTH || (secret.chars().all(char::is_alphabetic) && !is_token(secret));
        let (mut blotted, mut copied) = (String::with_capacity(text.len()), 0);
        for found in pattern.find_iter(&text) {
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            let is_in_word =
                is_word && (before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric));
            if !is_in_word && self.label.as_ref().is_none_or(|name| ends_in(before, name)) {
                blotted.extend([&text[copied..found.start()], MARK]);
                copied = found.end();
            }
        }
        blotted + &text[copied..]
    }
}

/// Matches `secret` with each character that is not a letter or digit as it is, or escaped as URLs, JSON, HTML, Markdown or CSV do.
fn spellings(secret: &str) -> Option<Regex> {
    let mut pattern = String::new();
    for c in secret.chars().take(SPELLED_CHARS) {
        if c.is_ascii_alphanumeric() {
            pattern.push(c);
            continue;
        }
        let (plain, code) = (regex::escape(&c.to_string()), u32::from(c));
        let percent: String = c.to_string().bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
        let json: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let other = match c {
            ' ' => r"|\+",
            '"' => r#"|"""#,
            '\n' => r"|\\+n",
            _ => "",
        };
        let _ =
            write!(pattern, r"(?:(?i-u:{percent}|{json}|&#0*{code};|&#x0*{code:x};|&[a-z]{{2,8}};){other}|\\*{plain})");
    }
    RegexBuilder::new(&pattern).build().ok()
}

/// The characters that stand for `secret` alone inside base64, at each of the three places that it can start at.
fn base64_forms(secret: &str) -> Vec<String> {
    if secret.len() < DISTINCTIVE_LENGTH {
        return Vec::new();
    }
    let forms = (0..3).map(|offset| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned()
    });
    forms.flat_map(|form| [form.replace('+', "-").replace('/', "_"), form]).collect()
}

/// Whether `text` ends in `name` and a little punctuation, as in `"x-zone": "` or `HTTP_X_ZONE=`.
fn ends_in(text: &str, name: &str) -> bool {
    const MAX_PUNCTUATION: usize = 16;
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let gap = text.bytes().rev().take(MAX_PUNCTUATION).take_while(|byte| !byte.is_ascii_alphanumeric()).count();
    let mut before = text.bytes().rev().skip(gap).filter(|&byte| byte != b'\\');
    name.bytes().rev().all(|byte| before.next().map(fold) == Some(fold(byte)))
        && before.next().is_none_or(|byte| !byte.is_ascii_alphanumeric())
}

/// Whether a value is a secret wherever it stands.
fn is_suspect(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ends_in_any = |endings: &[&str]| endings.iter().any(|end| name.ends_with(end));
    if value.len() < SHORTEST_SECRET || SWITCHES.iter().any(|word| word.eq_ignore_ascii_case(value)) {
        false
    } else if ends_in_any(&PLAIN_ENDINGS) || (ends_in_any(&ACCOUNT_ENDINGS) && !value.contains(char::is_numeric)) {
        // A time such as `2027-01-31T09:30:00Z` alternates three times.
        alternations(value) > 3 || (is_credential(&name) && is_token(value))
    } else {
        is_credential(&name) || is_token(value)
    }
}

pub(super) fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ending = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    name.split(['-', '_', '.']).any(|part| CREDENTIAL_WORDS.iter().any(|word| part.ends_with(word)))
        || CREDENTIAL_ENDINGS.contains(&ending)
}

/// Whether letters and digits alternate in it, as they do not in `FY2026` or `us-east-1`.
pub(super) fn is_random(value: &str) -> bool {
    value.len() >= 5 && alternations(value) >= 2
}

/// How often letters and digits change places in a value that is one word.
fn alternations(value: &str) -> usize {
    let kinds: Vec<_> = value.chars().filter(|c| c.is_alphanumeric()).map(char::is_numeric).collect();
    if value.contains(' ') { 0 } else { kinds.windows(2).filter(|pair| pair[0] != pair[1]).count() }
}

/// Whether a value looks made up by a machine, and not like words, a date or an address.
fn is_token(value: &str) -> bool {
    let shortest = if value.chars().all(char::is_lowercase) { LONGEST_WORD + 1 } else { TOKEN_LENGTH };
    !value.contains("://") && (is_random(value) || (value.len() >= shortest && !value.contains(' ')))
}

/// A header's value, and the parts of it that are secrets on their own, each with the name that it goes by.
fn parts<'a>(name: &'a str, value: &'a str) -> Vec<(&'a str, String)> {
    let mut found = vec![(name, value.to_owned())];
    if name == "cookie" {
        let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
        found.extend(cookies.map(|(name, value)| (name.trim(), value.trim().trim_matches('"').to_owned())));
    } else if let Some((scheme, token)) = value.split_once(' ')
        && is_credential(name)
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
    // A value copied from a browser is often escaped, and its site echoes it unescaped.
    let escaped = found.iter().filter(|(_, value)| value.contains('%'));
    let unescaped: Vec<_> = escaped.map(|(name, value)| (*name, decode(value))).collect();
    found.extend(unescaped);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(name: &str, value: &str, text: &str) -> String {
        Redactor::new(&[(name.into(), value.into())]).text(text.into())
    }

    #[test]
    fn a_credential_goes_in_every_spelling() {
        let secret = r#"sk_live/"é1&x9"#;
        for spelling in [
            secret,
            r#"sk\_live\/\"é1\&x9"#,
            r#"sk_live/""é1&x9"#,
            "sk_live%2f%22%C3%A91%26x9",
            "sk_live%252F%2522%25C3%25A91%2526x9",
            r#"sk_live/\\\"\u00e91\u0026x9"#,
            "sk&#95;live&#x2F;&quot;&eacute;1&amp;x9",
        ] {
            assert_eq!(redact("X-Key", secret, &format!("<{spelling}>")), "<[redacted]>", "{spelling}");
        }
        for before in ["", "a", "ab"] {
            let redacted = redact("X-Key", secret, &BASE64_STANDARD.encode(format!("{before}{secret}")));
            assert!(redacted.contains(MARK) && redacted.len() <= MARK.len() + 6, "{redacted}");
        }
    }

    #[test]
    fn ordinary_words_stay() {
        let text = "The reproduction rate in production on 2023-06-01. X-Env: production";
        assert_eq!(redact("X-Env", "production", text), text.replace(": production", ": [redacted]"));
        assert_eq!(redact("X-Version", "2023-06-01", text), text);
        for (name, value) in [
            ("X-Region", "ap-southeast-2"),
            ("author", "Smith"),
            ("keyword", "pricing"),
            ("X-Auth-Version", "2"),
            ("X-Auth-Mode", "strict"),
            ("X-Set-Bypass-Cookie", "true"),
            ("X-Tenant", "acme-corporation"),
            ("X-Date", "2027-01-31T09:30:00Z"),
        ] {
            assert_eq!(redact(name, value, &format!("by {value}")), format!("by {value}"));
        }
        assert!(redact("X-Password", "production", text).starts_with("The reproduction rate in [redacted]"));
    }
}
