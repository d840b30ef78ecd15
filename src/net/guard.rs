//! The address guard: what callers and models name may reach public addresses only.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use parking_lot::RwLock;
use url::{Host, Url};

use super::ranges::non_public;
use super::{Allowlist, EgressProxy};

/// Who wants the connection. An allowlist entry can be narrowed to one purpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Callback,
    Mcp,
    /// `fetch_url`, the browser and the shell.
    Agent,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Callback => "callback",
            Self::Mcp => "mcp",
            Self::Agent => "agent",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("{host} is {kind}; to allow it, add `{purpose}={host}:{port}` to ERRAND_ALLOW_PRIVATE")]
    NotPublic { host: String, port: u16, kind: &'static str, purpose: Purpose },
    #[error("{host}:{port} is Errand's own address, which tools never reach, whatever ERRAND_ALLOW_PRIVATE says")]
    OwnAddress { host: String, port: u16 },
}

#[derive(Debug, Default)]
pub struct Guard {
    allow: Allowlist,
    own: RwLock<Vec<SocketAddr>>,
    egress: Option<EgressProxy>,
}

impl Guard {
    pub fn new(allow: Allowlist) -> Self {
        Self { allow, ..Self::default() }
    }

    /// Sends whatever passes the guard through an HTTP proxy.
    pub fn through(self, proxy: EgressProxy) -> Self {
        Self { egress: Some(proxy), ..self }
    }

    pub(super) fn egress(&self) -> Option<&EgressProxy> {
        self.egress.as_ref()
    }

    /// Puts an address that Errand listens on out of reach of the agent's tools and MCP.
    pub fn protect(&self, own: SocketAddr) {
        self.own.write().push(own);
    }

    /// The policy: may `purpose` connect to `addr`, which `host` resolved to?
    pub(super) fn permits(&self, purpose: Purpose, host: &str, addr: SocketAddr) -> Result<(), Refused> {
        let (ip, port) = (addr.ip().to_canonical(), addr.port());
        if purpose != Purpose::Callback && self.own.read().iter().any(|own| own.port() == port && reaches(ip, own.ip()))
        {
            return Err(Refused::OwnAddress { host: host.into(), port });
        }
        match non_public(ip) {
            Some(kind) if !self.allow.covers(purpose, host, Some(ip), port) => {
                Err(Refused::NotPublic { host: host.into(), port, kind, purpose })
            }
            _ => Ok(()),
        }
    }

    /// Keeps those of a host's addresses that may be dialled; fails with the first refusal if none is left.
    pub(super) fn retain_permitted(
        &self,
        purpose: Purpose,
        host: &str,
        addrs: &mut Vec<SocketAddr>,
    ) -> Result<(), Refused> {
        let mut refusal = None;
        addrs.retain(|addr| {
            let verdict = self.permits(purpose, host, *addr);
            let permitted = verdict.is_ok();
            refusal = refusal.take().or(verdict.err());
            permitted
        });
        refusal.filter(|_| addrs.is_empty()).map_or(Ok(()), Err)
    }

    /// Refuses what can be refused without a DNS look-up. Other names are checked at each connection.
    pub fn check_url(&self, purpose: Purpose, url: &Url) -> Result<(), Refused> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else { return Ok(()) };
        self.retain_permitted(purpose, &host.to_string(), &mut literal_addresses(&host, port))
    }

    /// Whether an allowlist entry names the URL's host, with no DNS look-up.
    pub fn allows_host(&self, purpose: Purpose, url: &Url) -> bool {
        url.host().zip(url.port_or_known_default()).is_some_and(|(host, port)| self.lists(purpose, &host, port))
    }

    pub(super) fn lists(&self, purpose: Purpose, host: &Host<impl AsRef<str>>, port: u16) -> bool {
        let name = host.to_string();
        let ips = literal_addresses(host, port).into_iter().map(|addr| Some(addr.ip()));
        ips.chain([None]).any(|ip| self.allow.covers(purpose, &name, ip, port))
    }
}

/// The addresses of a literal or of a `localhost` name (RFC 6761); none for a name that needs DNS.
pub(super) fn literal_addresses(host: &Host<impl AsRef<str>>, port: u16) -> Vec<SocketAddr> {
    match host {
        Host::Ipv4(ip) => vec![(*ip, port).into()],
        Host::Ipv6(ip) => vec![(ip.to_canonical(), port).into()],
        Host::Domain(name) if name.as_ref().trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
        }
        Host::Domain(_) => Vec::new(),
    }
}

/// Whether a connection to `ip` can arrive at a socket bound to `listener`.
fn reaches(ip: IpAddr, listener: IpAddr) -> bool {
    let listener = listener.to_canonical();
    // Only an address of this machine can be bound. Nothing is sent.
    let is_local = || ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok();
    ip == listener || ip.is_unspecified() || (listener.is_unspecified() && is_local())
}

#[cfg(test)]
mod tests {
    use super::Purpose::{Agent, Callback, Mcp};
    use super::*;

    fn guard(allow: &str) -> Guard {
        Guard::new(allow.parse().unwrap())
    }

    fn at(ip: &str, port: u16) -> SocketAddr {
        SocketAddr::new(ip.parse().unwrap(), port)
    }

    #[test]
    fn only_public_addresses_pass_by_default() {
        let refused = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 168.63.129.16 169.254.0.7 \
            172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.0 198.19.255.255 198.51.100.1 \
            203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 \
            ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:2::1 2001:db8::1 2002:a00:1::1 3fff::1 \
            5f00::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1";
        let public = "1.2.3.4 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.1.1 \
            198.20.0.0 223.255.255.255 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2001:200::1 2606:4700::1";
        for purpose in [Callback, Mcp, Agent] {
            for ip in refused.split_whitespace() {
                assert!(guard("").permits(purpose, "a.example", at(ip, 443)).is_err(), "{ip}");
            }
            for ip in public.split_whitespace() {
                assert_eq!(guard("").permits(purpose, "a.example", at(ip, 443)), Ok(()), "{ip}");
            }
        }
    }

    #[test]
    fn entries_are_narrowed_by_port_and_purpose() {
        let guard = guard(
            "\u{feff} Callback = 127.0.0.1:3000 ,, MCP=Tools.Corp., 10.1.0.0/16:443, fd00::/8, agent=[::1]:81,*.lab, [fe80::/10]:1,",
        );
        for (purpose, host, ip, port, allowed) in [
            (Callback, "localhost", "127.0.0.1", 3000, true),
            (Callback, "x", "::ffff:127.0.0.1", 3000, true),
            (Callback, "x", "127.0.0.1", 3001, false),
            (Agent, "x", "127.0.0.1", 3000, false),
            (Mcp, "TOOLS.corp.", "192.168.0.9", 1, true),
            (Mcp, "other.tools.corp", "192.168.0.9", 1, false),
            (Agent, "tools.corp", "192.168.0.9", 1, false),
            (Agent, "x", "10.1.2.3", 443, true),
            (Agent, "x", "10.1.2.3", 80, false),
            (Agent, "x", "10.2.0.0", 443, false),
            (Mcp, "x", "fd00::8", 9, true),
            (Agent, "x", "::1", 81, true),
            (Agent, "x", "::1", 82, false),
            (Agent, "a.b.lab", "10.9.9.9", 80, true),
            (Agent, "slab", "10.9.9.9", 80, false),
            (Agent, "x", "fe80::2", 1, true),
            (Agent, "x", "fe80::2", 2, false),
        ] {
            assert_eq!(guard.permits(purpose, host, at(ip, port)).is_ok(), allowed, "{purpose} {host} {ip} {port}");
        }
    }

    #[test]
    fn a_bad_entry_is_named() {
        for entry in ["http://a:80", "hook=a", "a:0", "a:70000", "a:", "10.0.0.0/33", "10.1", "*", "a b", "a;b", "mcp="]
        {
            let message = format!("ok.example, {entry}").parse::<Allowlist>().unwrap_err().to_string();
            assert!(message.starts_with(&format!("`{entry}` in ERRAND_ALLOW_PRIVATE")), "{message}");
        }
    }

    #[test]
    fn following_a_refusals_advice_lifts_it() {
        for url in ["http://10.0.0.7/", "https://[fd00::1]:8/", "http://localhost:3000/", "http://[::ffff:10.0.0.7]/"] {
            let url = url.parse().unwrap();
            let message = guard("").check_url(Callback, &url).unwrap_err().to_string();
            assert!(message.contains("ERRAND_ALLOW_PRIVATE"), "{message}");
            let cured = guard(message.split('`').nth(1).unwrap());
            assert_eq!(cured.check_url(Callback, &url), Ok(()));
            assert!(cured.allows_host(Callback, &url) && !cured.allows_host(Mcp, &url));
        }
    }

    #[test]
    fn names_wait_for_the_connection() {
        let url = "http://tools.corp/mcp".parse().unwrap();
        assert_eq!(guard("").check_url(Mcp, &url), Ok(()));
        assert!(!guard("10.0.0.0/8").allows_host(Mcp, &url));
        assert!(guard("tools.corp:80").allows_host(Mcp, &url));
    }

    #[test]
    fn tools_never_reach_the_servers_own_address() {
        for (own, aliases) in [
            ("127.0.0.1", &["127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0"][..]),
            ("0.0.0.0", &["127.0.0.1", "127.8.8.8", "0.0.0.0"]),
            ("::", &["::1", "127.0.0.1", "::"]),
        ] {
            let guard = guard("0.0.0.0/0, ::/0");
            guard.protect(at(own, 8787));
            for ip in aliases {
                for purpose in [Agent, Mcp] {
                    assert!(
                        matches!(guard.permits(purpose, "x", at(ip, 8787)), Err(Refused::OwnAddress { .. })),
                        "{ip}"
                    );
                }
                assert_eq!(guard.permits(Callback, "x", at(ip, 8787)), Ok(()));
                assert_eq!(guard.permits(Agent, "x", at(ip, 8788)), Ok(()));
            }
            assert_eq!(guard.permits(Agent, "x", at("1.2.3.4", 8787)), Ok(()));
        }
    }
}
