//! Encrypting secrets at rest under `ERRAND_SECRET_KEY`.

use std::num::NonZeroU32;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2;

use super::{Error, Result};

/// Why something that has encrypted secrets cannot run.
pub const LOCKED: &str =
    "its secrets are encrypted, and ERRAND_SECRET_KEY is missing or not the key that they were saved with";
/// Base64 of a random nonce, the text and its tag follows.
const PREFIX: &str = "sealed:";
/// Only slows the guessing of a key that someone made up. A random one needs none.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// A process has one, since rows are read far from anything that holds settings.
static KEY: OnceLock<LessSafeKey> = OnceLock::new();

pub fn set_secret_key(text: &str) {
    KEY.get_or_init(|| derive(text));
}

fn derive(text: &str) -> LessSafeKey {
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, b"errand stored secrets", text.trim().as_bytes(), &mut key);
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has the cipher's length"))
}

pub fn has_key() -> bool {
    KEY.get().is_some()
}

/// With no key, the text as it is.
pub fn seal(text: String) -> Result<String> {
    let Some(key) = KEY.get() else { return Ok(text) };
    let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), text.into_bytes());
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
        .map_err(Error::failed)?;
    Ok(format!("{PREFIX}{}", BASE64_STANDARD.encode([&nonce[..], &bytes].concat())))
}

/// `None` for sealed text that this process has no key to.
pub fn unseal(stored: String) -> Option<String> {
    let Some(encoded) = stored.strip_prefix(PREFIX) else { return Some(stored) };
    let mut bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk_mut()?;
    let text = KEY.get()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
    String::from_utf8(text.to_vec()).ok()
}
