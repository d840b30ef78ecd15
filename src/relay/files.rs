//! Downloading the files of a message, which only the app's token can read.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};

use crate::net::http::{Request, StatusCode, header};
use crate::net::{self, Client, Timeouts};
use crate::service::MAX_FILE_BYTES;
use crate::service::request::FileInput;

const TIMEOUTS: Timeouts = Timeouts::total(Duration::from_secs(120));

#[derive(Default)]
pub struct Downloads {
    pub files: Vec<FileInput>,
    bytes: usize,
}

impl Downloads {
    /// Returns why the file cannot be had, if so. An error may pass. The token goes to `url`, so the caller vouches for it.
    pub async fn add(
        &mut self,
        client: &Client,
        token: &SecretString,
        name: &str,
        url: &str,
    ) -> Result<Option<String>> {
        let bearer = format!("Bearer {}", token.expose_secret());
        let request = Request::get(url).header(header::AUTHORIZATION, bearer).body(Bytes::new())?;
        let room = MAX_FILE_BYTES - self.bytes;
        let read = move |mut response: net::Response| (response.status, response.bytes(room));
        let (status, bytes) = client.send(request, TIMEOUTS, read).await?;
        ensure!(!status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS, "a download got {status}");
        let bytes = match bytes {
            _ if !status.is_success() => return Ok(Some("could not be read with the app's scopes".into())),
            Err(net::Error::TooLarge { .. }) => {
                return Ok(Some(format!("passes the limit of {} MiB of files", MAX_FILE_BYTES >> 20)));
            }
            bytes => bytes.context("a file could not be downloaded")?,
        };
        self.bytes += bytes.len();
        let mut path = name.replace(['/', '\\'], "_");
        // Every pasted picture is called image.png.
        while self.files.iter().any(|earlier| earlier.path == path) {
            path = format!("{}-{path}", self.files.len() + 1);
        }
        self.files.push(FileInput { path, bytes: Some(bytes.into()), ..FileInput::default() });
        Ok(None)
    }
}
