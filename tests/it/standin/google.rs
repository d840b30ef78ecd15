//! Google's token endpoint, and a service account that it knows.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::SignatureScheme;
use serde_json::{Value, json};

use super::Reply;

pub const ACCESS_TOKEN: &str = "ya29.stand-in-token";
const EMAIL: &str = "errand@acme.iam.gserviceaccount.com";

/// The private key as PEM, and the public one as DER.
static KEYS: LazyLock<(String, Vec<u8>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let script = "openssl genpkey -algorithm RSA -out key && openssl rsa -in key -RSAPublicKey_out -outform DER";
    let made = Command::new("sh").args(["-c", script]).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    (std::fs::read_to_string(folder.path().join("key")).unwrap(), made.stdout)
});

/// Writes the account's key, and returns its path.
pub fn key_file(folder: &Path, url: &str) -> String {
    let key = json!({
        "type": "service_account", "project_id": "acme", "private_key_id": "1", "private_key": KEYS.0,
        "client_email": EMAIL, "token_uri": format!("{url}/token"),
    });
    let path = folder.join("account.json");
    std::fs::write(&path, key.to_string()).unwrap();
    path.to_str().unwrap().into()
}

pub fn grant(host: &str, form: &[u8]) -> Reply {
    let field = |name| url::form_urlencoded::parse(form).find(|(key, _)| key == name).unwrap_or_default().1;
    let is_sound = field("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        && claims(&field("assertion")).is_some_and(|claims| {
            claims["iss"] == EMAIL
                && claims["aud"] == format!("http://{host}/token")
                && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
                && claims["iat"].as_u64().map(|at| at + 3600) >= claims["exp"].as_u64()
        });
    match is_sound {
        true => Reply::verbatim(200, &[], json!({"access_token": ACCESS_TOKEN, "expires_in": 3599}).to_string()),
        false => Reply::verbatim(400, &[], r#"{"error":"invalid_grant","error_description":"Invalid JWT Signature."}"#),
    }
}

/// Those of a token that the account has signed.
fn claims(token: &str) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    #[allow(deprecated, reason = "it is the provider that the server is built with")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.mapping;
    let rs256 = algorithms.iter().find(|(scheme, _)| *scheme == SignatureScheme::RSA_PKCS1_SHA256)?.1[0];
    rs256.verify_signature(&KEYS.1, signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
}
