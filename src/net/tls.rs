//! One TLS configuration for the process, so that roots are read once and sessions resume.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use url::Host;

use super::Error;
use super::socket::Socket;

static CONFIG: LazyLock<Result<Arc<ClientConfig>, String>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds without a large C library")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config = builder.map_err(|why| why.to_string())?.with_root_certificates(roots()?).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config))
});

fn roots() -> Result<RootCertStore, String> {
    let mut found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!(%error, "could not read trusted certificates");
    }
    // The loader takes SSL_CERT_FILE in place of the system's roots. A company's own CA is meant besides them.
    if std::env::var_os("SSL_CERT_FILE").is_some() && std::env::var_os("SSL_CERT_DIR").is_none() {
        for directory in openssl_probe::candidate_cert_dirs() {
            found.certs.extend(rustls_native_certs::load_certs_from_paths(None, Some(directory)).certs);
        }
    }
    found.certs.sort_unstable_by(|a, b| a.as_ref().cmp(b));
    found.certs.dedup();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        return Err("no trusted certificates were found: install ca-certificates or set SSL_CERT_FILE".into());
    }
    Ok(roots)
}

pub(super) fn handshake(host: &Host, socket: &mut Socket) -> Result<Box<ClientConnection>, Error> {
    let name = match host {
        Host::Domain(name) => ServerName::try_from(name.clone()).map_err(|why| failure(host, why))?,
        Host::Ipv4(ip) => IpAddr::from(*ip).into(),
        Host::Ipv6(ip) => IpAddr::from(*ip).into(),
    };
    let session = ClientConnection::new(CONFIG.clone().map_err(Error::Transport)?, name);
    let mut session = Box::new(session.map_err(|why| failure(host, why))?);
    session.complete_io(socket).map_err(|error| handshake_failure(host, error))?;
    Ok(session)
}

fn handshake_failure(host: &Host, error: std::io::Error) -> Error {
    match error.downcast::<rustls::Error>() {
        Ok(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            failure(host, "its certificate's issuer is not trusted; name a private CA's certificate in SSL_CERT_FILE")
        }
        Ok(why) => failure(host, why),
        Err(error) => error.into(),
    }
}

fn failure(host: &Host, why: impl std::fmt::Display) -> Error {
    Error::Transport(format!("TLS with {host} failed: {why}"))
}
