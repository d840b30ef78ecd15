//! A posted form, URL-encoded or multipart.

use std::convert::Infallible;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::reply::{PageError, PageResult};
use crate::service::request::{self, FileInput, MAX_REQUEST_BYTES};
use crate::service::{Error, Result, blocking};
use crate::web::{query_pairs, read_body};

/// For a form that carries neither a message nor files.
const MAX_SMALL_BYTES: usize = 16 * 1024;
const MAX_FIELDS: usize = 2_000;
const MIN_KEY_CHARS: usize = 32;

#[derive(Default)]
pub struct Form {
    fields: Vec<(String, String)>,
    files: Vec<FileInput>,
    /// The same for each post of one served form with the same contents, so that a repeat acts once. It cannot be
    /// guessed, since the form holds a random key.
    pub fingerprint: Option<String>,
}

/// A form with a message in it, and perhaps files.
pub struct LargeForm(pub Form);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = PageError;

    async fn from_request(request: Request, _: &S) -> PageResult<Self> {
        let too_large = || Error::TooLarge(format!("the form is over its limit of {} KiB", MAX_SMALL_BYTES >> 10));
        Ok(Self::read(request, MAX_SMALL_BYTES, too_large).await?)
    }
}

impl<S: Sync> FromRequest<S> for LargeForm {
    type Rejection = PageError;

    async fn from_request(request: Request, _: &S) -> PageResult<Self> {
        Ok(Self(Form::read(request, MAX_REQUEST_BYTES, request::too_large).await?))
    }
}

impl Form {
    async fn read(request: Request, limit: usize, too_large: fn() -> Error) -> Result<Self> {
        let media_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = media_type.and_then(|value| multer::parse_boundary(value).ok());
        let bytes = read_body(request, limit, too_large).await?;
        blocking(move || Self::parse(bytes, boundary)).await
    }

    fn parse(bytes: Bytes, boundary: Option<String>) -> Result<Self> {
        let mut form = Self::default();
        match boundary {
            Some(boundary) => Handle::current()
                .block_on(form.read_parts(bytes, boundary))
                .map_err(|error| Error::invalid("form", error))?,
            None => url::form_urlencoded::parse(&bytes)
                .take(MAX_FIELDS + 1)
                .for_each(|(name, value)| form.add(name.into(), &value)),
        }
        match form.fields.len() + form.files.len() {
            ..=MAX_FIELDS => Ok(Self { fingerprint: form.hash(), ..form }),
            _ => Err(Error::TooLarge(format!("the form is over its limit of {MAX_FIELDS} fields"))),
        }
    }

    fn hash(&self) -> Option<String> {
        self.get("idempotencyKey").filter(|key| key.len() >= MIN_KEY_CHARS)?;
        let fields = self.fields.iter().map(|(name, value)| (name, value.as_bytes()));
        let files = self.files.iter().map(|file| (&file.path, file.bytes.as_deref().unwrap_or_default()));
        let parts = fields.chain(files).flat_map(|(name, value)| [name.as_bytes(), value]);
        let hash =
            parts.fold(Sha256::new(), |hash, part| hash.chain_update(part.len().to_le_bytes()).chain_update(part));
        Some(hex::encode(&hash.finalize()[..20]))
    }

    async fn read_parts(&mut self, bytes: Bytes, boundary: String) -> multer::Result<()> {
        let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
        for _ in 0..=MAX_FIELDS {
            let Some(part) = parts.next_field().await? else { break };
            let (name, file_name) = (part.name().unwrap_or_default().to_owned(), part.file_name().map(str::to_owned));
            match file_name {
                // A file input that was left empty.
                Some(file_name) if file_name.is_empty() => self.add(name, ""),
                // Browsers write a quotation mark in a file's name so.
                Some(file_name) => {
                    let (path, bytes) = (file_name.replace("%22", "\""), Some(part.bytes().await?));
                    self.files.push(FileInput { path, bytes, ..FileInput::default() });
                }
                None => self.add(name, &part.text().await?),
            }
        }
        Ok(())
    }

    /// Browsers send every line break as CRLF, whatever was typed.
    fn add(&mut self, name: String, value: &str) {
        self.fields.push((name, value.trim_start_matches('\u{feff}').replace("\r\n", "\n")));
    }

    /// A field as it was typed; empty when it is absent.
    pub fn raw(&self, name: &str) -> &str {
        self.fields.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    /// A field without the space around it; `None` when it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        Some(self.raw(name).trim()).filter(|value| !value.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(str::parse).transpose().map_err(|_| Error::invalid(name, "must be a number"))
    }

    /// Takes the attached files out of the form.
    pub fn take_files(&mut self) -> Vec<FileInput> {
        std::mem::take(&mut self.files)
    }
}

/// One parameter of a query string.
pub fn parameter(query: Option<&str>, name: &str) -> Option<String> {
    query_pairs(query).into_iter().find(|(known, _)| known == name).map(|(_, value)| value)
}
