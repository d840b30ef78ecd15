//! Collecting all that is wrong with a request, so that a form can show it at once.

use std::fmt::Display;

use url::Url;

use crate::service::request::MAX_URL_CHARS;
use crate::service::{Error, FieldError, Result};

/// A check that fails is noted, and the work goes on with a stand-in value that [`Self::finish`] then discards.
#[derive(Default)]
pub struct Checker(Vec<FieldError>);

impl Checker {
    pub fn refuse(&mut self, path: &str, problem: impl Display) {
        self.0.push(FieldError::new(path, problem));
    }

    pub fn require(&mut self, holds: bool, path: &str, problem: impl Display) {
        if !holds {
            self.refuse(path, problem);
        }
    }

    pub fn ok<T>(&mut self, path: &str, result: std::result::Result<T, impl Display>) -> Option<T> {
        result.map_err(|problem| self.refuse(path, problem)).ok()
    }

    pub fn length(&mut self, path: &str, text: &str, most: usize) {
        self.require(text.chars().nth(most).is_none(), path, format_args!("must be at most {most} characters"));
    }

    /// Checks the list's length, and then each item under its own path.
    pub fn list<T, U>(
        &mut self,
        path: &str,
        items: Option<Vec<T>>,
        most: usize,
        mut check: impl FnMut(&mut Self, &str, T) -> Option<U>,
    ) -> Vec<U> {
        let items = items.unwrap_or_default();
        self.require(items.len() <= most, path, format_args!("must have at most {most} items"));
        let items = items.into_iter().take(most).enumerate();
        items.filter_map(|(index, item)| check(self, &format!("{path}[{index}]"), item)).collect()
    }

    pub fn web_url(&mut self, path: &str, text: &str) -> Option<Url> {
        self.length(path, text, MAX_URL_CHARS);
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        self.ok(path, url.ok_or("must be a full http or https URL"))
    }

    /// For an address that was copied from one of Errand's own answers.
    pub fn require_whole(&mut self, is_whole: bool, path: &str) {
        let why = "has \"redacted\" where its token was, as Errand shows an address; send the address with its token";
        self.require(is_whole, path, why);
    }

    pub fn is_clean(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish<T>(self, checked: T) -> Result<T> {
        if self.is_clean() { Ok(checked) } else { Err(Error::Invalid(self.0)) }
    }
}
