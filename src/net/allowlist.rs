//! The operator's exceptions to the address guard.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use url::Host;

use super::Purpose;

/// `ERRAND_ALLOW_PRIVATE`: comma-separated `[purpose=]target[:port]`, where a target is a host name,
/// `*.` and a domain, an address or a CIDR range.
#[derive(Debug, Default, Clone)]
pub struct Allowlist(Vec<AllowRule>);

#[derive(Debug, Clone)]
struct AllowRule {
    purpose: Option<Purpose>,
    target: HostPattern,
    port: Option<u16>,
}

#[derive(Debug, Clone)]
enum HostPattern {
    Name(String),
    /// Starts with a dot.
    Suffix(String),
    Range(IpNet),
}

#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "`{entry}` in ERRAND_ALLOW_PRIVATE {problem}; separate entries with commas and write them like \
     `wiki.internal`, `10.0.0.0/8`, `[::1]:8080` or `callback=127.0.0.1:3000`"
)]
pub struct InvalidAllowlist {
    entry: String,
    problem: &'static str,
}

impl Allowlist {
    /// Whether an entry covers the host by its name, or by its address where that is known.
    pub(super) fn covers(&self, purpose: Purpose, host: &str, ip: Option<IpAddr>, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        self.0.iter().any(|entry| {
            entry.purpose.is_none_or(|only| only == purpose)
                && entry.port.is_none_or(|only| only == port)
                && match &entry.target {
                    HostPattern::Name(name) => host == *name,
                    HostPattern::Suffix(suffix) => host.ends_with(suffix),
                    HostPattern::Range(range) => ip.is_some_and(|ip| range.contains(&ip.to_canonical())),
                }
        })
    }
}

impl FromStr for Allowlist {
    type Err = InvalidAllowlist;

    fn from_str(text: &str) -> Result<Self, InvalidAllowlist> {
        text.trim_start_matches('\u{feff}')
            .split([',', '\n'])
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
            .map(|entry| parse_entry(entry).map_err(|problem| InvalidAllowlist { entry: entry.into(), problem }))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn parse_entry(entry: &str) -> Result<AllowRule, &'static str> {
    if entry.contains("://") {
        return Err("is a URL, where only its host and port belong");
    }
    let entry = entry.to_ascii_lowercase();
    let (purpose, rest) = match entry.split_once('=').map(|(purpose, rest)| (purpose.trim(), rest.trim())) {
        None => (None, entry.as_str()),
        Some(("callback", rest)) => (Some(Purpose::Callback), rest),
        Some(("mcp", rest)) => (Some(Purpose::Mcp), rest),
        Some(("agent", rest)) => (Some(Purpose::Agent), rest),
        Some(_) => return Err("has a purpose other than `callback=`, `mcp=` or `agent=`"),
    };
    let (target, port) = match rest.rsplit_once(':') {
        // The last colon of a bare IPv6 address starts no port.
        Some((target, port)) if !target.contains(':') || target.contains([']', '/']) => {
            let port = port.trim().parse().ok().filter(|port| *port != 0);
            (target.trim(), Some(port.ok_or("has a port that is not a number from 1 to 65535")?))
        }
        _ => (rest, None),
    };
    let target = parse_target(target).ok_or("is not a host name, an address or a CIDR range")?;
    Ok(AllowRule { purpose, target, port })
}

fn parse_target(text: &str) -> Option<HostPattern> {
    let bare = text.replace(['[', ']'], "");
    if let Ok(range) = bare.parse() {
        return Some(HostPattern::Range(range));
    }
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return Some(HostPattern::Range(ip.to_canonical().into()));
    }
    let domain = text.strip_prefix("*.").or_else(|| text.strip_prefix('.'));
    // Short forms such as `10.1` are addresses to a URL parser, but more likely slips here.
    let Host::Domain(name) = Host::parse(domain.unwrap_or(text).trim_end_matches('.')).ok()? else { return None };
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    plain.then(|| if domain.is_some() { HostPattern::Suffix(format!(".{name}")) } else { HostPattern::Name(name) })
}
