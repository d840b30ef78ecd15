//! Upstream HTTP proxies: `ERRAND_EGRESS_PROXY` for guarded traffic, `HTTPS_PROXY` for the rest.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use super::dial::Destination;
use super::guard::literal_addresses;
use super::http::HeaderValue;

/// `http://[user:password@]host[:port]`. The scheme may be left out.
#[derive(Clone)]
pub struct EgressProxy {
    pub(super) address: Destination,
    /// Has ureq write plain HTTP requests in the form that a proxy wants. ureq does not dial it.
    pub(super) forwarding: ureq::Proxy,
    pub(super) authorization: Option<HeaderValue>,
}

/// Does not quote the address, which may hold a password.
#[derive(Debug, Clone, thiserror::Error)]
#[error("a proxy must be a plain HTTP proxy, written as `http://host:port` or `http://user:password@host:port`")]
pub struct InvalidProxy;

impl FromStr for EgressProxy {
    type Err = InvalidProxy;

    fn from_str(text: &str) -> Result<Self, InvalidProxy> {
        let text = text.trim();
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let url = url.ok().filter(|url| url.scheme() == "http").ok_or(InvalidProxy)?;
        let host = url.host().ok_or(InvalidProxy)?.to_owned();
        let authorization = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>())).parse()
        });
        let authorization = authorization.transpose().map_err(|_| InvalidProxy)?;
        let forwarding = ureq::Proxy::new(url.as_str()).map_err(|_| InvalidProxy)?;
        Ok(Self { address: Destination { host, port: url.port().unwrap_or(80) }, forwarding, authorization })
    }
}

impl fmt::Display for EgressProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.address)
    }
}

impl fmt::Debug for EgressProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether to go around the environment's proxy: for this machine, and for what `no_proxy` lists.
/// An entry is `*`, a domain with its subdomains (optionally with a port), an address or a range.
pub(super) fn bypasses(no_proxy: &str, to: &Destination) -> bool {
    let ip = literal_addresses(&to.host, to.port).first().map(|addr| addr.ip());
    if ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified()) {
        return true;
    }
    let names = [format!(".{}", to.host), format!(".{to}")];
    no_proxy.split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
        match entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
            Ok(range) => ip.is_some_and(|ip| range.contains(&ip)),
            Err(_) => {
                let suffix = format!(".{}", entry.trim_start_matches(['*', '.']).to_ascii_lowercase());
                entry == "*" || names.iter().any(|name| name.ends_with(&suffix))
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_lists_domains_ports_and_ranges() {
        let list = "Corp.example, .lab.example,*.dev.example 10.0.0.0/8,fd00::1,build:8080";
        for (url, expected) in [
            ("https://corp.example", true),
            ("https://llm.corp.example", true),
            ("https://notcorp.example", false),
            ("https://a.lab.example", true),
            ("https://a.dev.example", true),
            ("http://10.1.2.3", true),
            ("http://11.1.2.3", false),
            ("http://[fd00::1]", true),
            ("http://build:8080", true),
            ("http://build:8081", false),
            ("http://localhost:8787", true),
        ] {
            let to = Destination::of(&url.parse().unwrap()).unwrap();
            assert_eq!(bypasses(list, &to), expected, "{url}");
            assert!(bypasses("*", &to));
        }
    }

    #[test]
    fn an_egress_proxys_password_never_prints() {
        let proxy: EgressProxy = " HTTP://ann:hunter2@Proxy.corp:3128/ ".parse().unwrap();
        assert_eq!(format!("{proxy} {proxy:?}"), "http://proxy.corp:3128 http://proxy.corp:3128");
        for bad in ["socks5://ann:hunter2@proxy.corp", "https://ann:hunter2@proxy.corp", "ann:hunter2@", ""] {
            assert!(!bad.parse::<EgressProxy>().unwrap_err().to_string().contains("hunter2"));
        }
    }
}
