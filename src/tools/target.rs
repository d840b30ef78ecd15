//! Whether a load of the session's target gave the page, or something else in its place.

use url::Url;

use super::Context;
use crate::session::TargetTokens;
use crate::store::TargetLoad;

/// More text than this is a real page, even if it has a sign-in form somewhere.
const MAX_WALL_TEXT: usize = 2000;
const CHALLENGE_MARKS: [&str; 8] = [
    "<title>just a moment",
    "<title>attention required",
    "_cf_chl_opt",
    "captcha-delivery.com",
    "px-captcha",
    "_incapsula_resource",
    "verify you are human",
    "verify that you are not a robot",
];

/// What answered a request for a page.
pub struct PageLoad<'a> {
    pub status: u16,
    /// Empty for anything but HTML.
    pub html: &'a str,
    /// How many bytes of text a reader would see.
    pub text_bytes: usize,
}

impl PageLoad<'_> {
    /// Whether this is the page that was asked for, and not an error, a wall or a challenge.
    pub fn is_page(&self) -> bool {
        matches!(self.judge(), TargetLoad::Loaded)
    }

    pub fn asks_to_sign_in(&self) -> bool {
        matches!(self.judge(), TargetLoad::Blocked(why) if why.contains("sign-in"))
    }

    fn judge(&self) -> TargetLoad {
        let is_sparse = self.text_bytes <= MAX_WALL_TEXT;
        let html = if is_sparse || self.status >= 400 { self.html.to_ascii_lowercase() } else { String::new() };
        let has_password = ["type=\"password\"", "type='password'", "type=password"].iter().any(|m| html.contains(m));
        match self.status {
            _ if CHALLENGE_MARKS.iter().any(|mark| html.contains(mark)) => {
                TargetLoad::Blocked("a bot challenge answered in its place".into())
            }
            status @ (401 | 407) => TargetLoad::Blocked(format!("the site asks for a sign-in (HTTP {status})")),
            403 => TargetLoad::Blocked("the site refused access (HTTP 403)".into()),
            status @ 400.. => TargetLoad::Unreachable(format!("the site answered HTTP {status}")),
            _ if has_password => TargetLoad::Blocked("a sign-in form answered in its place".into()),
            _ => TargetLoad::Loaded,
        }
    }
}

impl Context {
    pub(super) fn is_target(&self, url: &str) -> bool {
        let profile = &self.session.profile;
        profile.target_url.as_deref().is_some_and(|target| is_same_page(target, url, &profile.target_tokens()))
    }

    /// Records how loading `requested` went, and returns what the model must be told if that was not the page.
    pub(super) fn judge_load(&self, requested: &str, answer: Result<PageLoad, String>) -> Option<String> {
        let can_sign_in =
            !self.session.profile.secrets.is_empty() && answer.as_ref().is_ok_and(PageLoad::asks_to_sign_in);
        let load = answer.map_or_else(TargetLoad::Unreachable, |answer| answer.judge());
        if self.is_target(requested) {
            self.note_target(load.clone());
        }
        match load {
            TargetLoad::Loaded => None,
            TargetLoad::Blocked(why) if can_sign_in => {
                Some(format!("To read the page, sign in with the browser: {why}."))
            }
            TargetLoad::Blocked(why) | TargetLoad::Unreachable(why) => {
                Some(format!("The page was not read: {why}. Say so in your answer, and do not guess at what it holds."))
            }
        }
    }
}

fn is_same_page(a: &str, b: &str, tokens: &TargetTokens) -> bool {
    let page = |url| {
        let url = tokens.restore(Url::parse(url).ok()?);
        Some((url.origin(), url.path().trim_end_matches('/').to_owned(), url.query().map(str::to_owned)))
    };
    page(a) == page(b)
}
