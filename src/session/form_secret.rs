//! Passwords and one-time codes that a script types into forms by name, without seeing them.

use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha1::Sha1;

/// How long a one-time code lasts.
const TOTP_PERIOD_SECONDS: u64 = 30;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FormSecret {
    /// The only origins into whose pages and frames it is typed.
    pub origins: Vec<String>,
    /// Whether it gives one-time codes.
    pub totp: bool,
    /// The text to type, or the key of the codes in base32.
    #[serde(skip)]
    pub value: SecretString,
}

impl FormSecret {
    /// What to type at this Unix time.
    pub fn text_at(&self, seconds: u64) -> Option<SecretString> {
        if !self.totp {
            return Some(self.value.clone());
        }
        // RFC 6238 with its defaults, as authenticator apps have them.
        let mac = Hmac::<Sha1>::new_from_slice(&totp_key(self.value.expose_secret())?).ok()?;
        let digest = mac.chain_update((seconds / TOTP_PERIOD_SECONDS).to_be_bytes()).finalize().into_bytes();
        let number = u32::from_be_bytes(*digest[usize::from(digest[19] & 0xf)..].first_chunk()?) & 0x7fff_ffff;
        Some(format!("{:06}", number % 1_000_000).into())
    }
}

/// Decodes a key as sites print it: base32 in any letter case, perhaps in groups or padded.
pub fn totp_key(written: &str) -> Option<Vec<u8>> {
    let mut base32 = data_encoding::BASE32_NOPAD.specification();
    base32.check_trailing_bits = false;
    base32.ignore = " \t\r\n-=".into();
    let key = base32.encoding().ok()?.decode(written.to_ascii_uppercase().as_bytes()).ok()?;
    (!key.is_empty()).then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_those_of_rfc_6238() {
        for key in ["GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ", "gezd gnbv gy3t qojq gezd gnbv gy3t qojq\n"] {
            let secret = FormSecret { origins: Vec::new(), totp: true, value: key.into() };
            for (time, code) in [(59, "287082"), (1_111_111_109, "081804"), (20_000_000_000, "353130")] {
                assert_eq!(secret.text_at(time).unwrap().expose_secret(), code);
            }
        }
        assert_eq!([totp_key("123456"), totp_key(" ")], [None, None]);
    }
}
