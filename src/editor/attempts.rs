//! The limit on guessing keys at the sign-in form.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use parking_lot::Mutex;

use crate::service::{Error, Result};

const MAX_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// Further addresses within one window share a single count.
const MAX_ADDRESSES: usize = 10_000;

#[derive(Default)]
pub struct Attempts(Mutex<Window>);

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    failures: HashMap<Option<IpAddr>, u32>,
}

/// Whose attempt it is. A proxy on this machine adds its own peer to `X-Forwarded-For`; what stands before that, the visitor wrote.
pub fn visitor(peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let forwarded = || {
        let line = headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
        line.rsplit(',').next()?.trim().parse().ok()
    };
    peer.to_canonical().is_loopback().then(forwarded).flatten().unwrap_or(peer)
}

impl Window {
    fn count(&mut self, address: IpAddr) -> &mut u32 {
        // One IPv6 customer has a whole /64.
        let network = Some(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        });
        let has_room = self.failures.len() < MAX_ADDRESSES || self.failures.contains_key(&network);
        self.failures.entry(network.filter(|_| has_room)).or_default()
    }
}

impl Attempts {
    /// Counts an attempt as failed before it is checked, so that parallel guesses cannot outrun the limit.
    pub fn begin(&self, address: IpAddr, now: Instant) -> Result<()> {
        let mut window = self.0.lock();
        if window.began.is_none_or(|began| now.duration_since(began) >= WINDOW) {
            *window = Window { began: Some(now), ..Window::default() };
        }
        match window.count(address) {
            MAX_FAILURES.. => Err(Error::RateLimited(format!(
                "{MAX_FAILURES} sign-in attempts a minute is the limit; wait a minute, or use a one-time link"
            ))),
            count => {
                *count += 1;
                Ok(())
            }
        }
    }

    pub fn succeed(&self, address: IpAddr) {
        let mut window = self.0.lock();
        let count = window.count(address);
        *count = count.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_proxy_is_believed_and_only_its_own_entry() {
        let visitor = |peer: &str, lines: &[&str]| {
            let headers = lines.iter().map(|line| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap()));
            visitor(peer.parse().unwrap(), &headers.collect()).to_string()
        };
        assert_eq!(visitor("::ffff:127.0.0.1", &["192.0.2.1", "192.0.2.2, 2001:db8::1"]), "2001:db8::1");
        assert_eq!(visitor("127.0.0.1", &["192.0.2.1, unknown"]), "127.0.0.1");
        assert_eq!(visitor("10.0.0.1", &["192.0.2.1"]), "10.0.0.1");
    }

    #[test]
    fn failures_count_by_network_and_lapse() {
        let (attempts, now) = (Attempts::default(), Instant::now());
        let begin = |address: &str, at| attempts.begin(address.parse().unwrap(), at).is_ok();
        assert!((0..MAX_FAILURES).all(|host| begin(&format!("2001:db8::{host}"), now)));
        assert!(!begin("2001:db8::ffff", now));
        assert!(begin("2001:db8:0:1::1", now));
        assert!(begin("2001:db8::ffff", now + WINDOW));
    }
}
