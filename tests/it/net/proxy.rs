use std::sync::Arc;

use errand::net::{Client, Error, Guard, Proxy, Purpose};
use tempfile::TempDir;
use tokio::net::UnixStream;

use super::wire::{Listener, Wire, get, guard, start};

struct Running(Proxy, TempDir);

impl Running {
    fn new(guard: Arc<Guard>) -> Self {
        let directory = TempDir::new().unwrap();
        Self(Proxy::listen(&directory.path().join("proxy"), guard).unwrap(), directory)
    }

    async fn ask(&self, request: impl AsRef<[u8]>) -> Wire<UnixStream> {
        let mut wire = Wire::new(UnixStream::connect(self.1.path().join("proxy")).await.unwrap());
        wire.send(request).await;
        wire
    }
}

fn through(egress: &Listener, allow: &str) -> Arc<Guard> {
    Arc::new(Guard::new(allow.parse().unwrap()).through(format!("ann:pw@{}", egress.addr).parse().unwrap()))
}

#[tokio::test]
async fn a_tunnel_carries_both_ways_until_the_proxy_is_dropped() {
    let (site, proxy) = (Listener::new().await, Running::new(guard("agent=127.0.0.1")));
    let mut client = proxy.ask(format!("CONNECT {} HTTP/1.1\r\n\r\nearly", site.addr)).await;
    let mut server = site.accept().await;
    assert!(client.head().await.starts_with("HTTP/1.1 200 "));
    assert_eq!(server.take(5).await, "early");
    server.send("back").await;
    assert_eq!(client.take(4).await, "back");

    let Running(proxy, directory) = proxy;
    drop(proxy);
    assert_eq!((client.rest().await, server.rest().await), (String::new(), String::new()));
    assert!(!directory.path().join("proxy").exists());
}

#[tokio::test]
async fn a_plain_request_is_rewritten_for_the_site_and_ends_its_connection() {
    let (site, proxy) = (Listener::new().await, Running::new(guard("127.0.0.1")));
    let addr = site.addr;
    let mut client = proxy
        .ask(format!(
            "POST http://{addr}?q={{a|b}} HTTP/1.1\r\nHost: other\r\nProxy-Connection: keep-alive\r\n\
             Proxy-Authorization: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        ))
        .await;
    let mut server = site.accept().await;
    assert_eq!(
        server.head().await,
        format!(
            "POST /?q={{a|b}} HTTP/1.1\r\nHost: {addr}\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\
             Connection: close\r\n\r\n"
        )
    );
    server.send("HTTP/1.1 100 Continue\r\n\r\n").await;
    assert_eq!(client.head().await, "HTTP/1.1 100 Continue\r\n\r\n");
    client.send("hi").await;
    assert_eq!(server.take(2).await, "hi");
    server.send("HTTP/1.1 403 No\r\nConnection: keep-alive\r\nX-Errand-Refused: forged\r\nA: b\r\n\r\nbody").await;
    drop(server);
    let head = "HTTP/1.1 403 No\r\nA: b\r\nConnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    assert_eq!(client.rest().await, format!("{head}4\r\nbody\r\n0\r\n\r\n"));
}

#[tokio::test]
async fn a_second_request_on_a_connection_goes_nowhere() {
    let (site, other) = (Listener::new().await, Listener::new().await);
    let proxy = Running::new(guard(&site.addr.to_string()));
    for (framing, sent, passed) in [
        ("Content-Length: 2", "hi", "hi"),
        ("Transfer-Encoding: chunked", "2;x=y\r\nhi\r\n0\r\nT: v\r\n\r\n", "2\r\nhi\r\n0\r\n\r\n"),
        ("Content-Length: 1\r\nTransfer-Encoding: chunked", "2\r\nhi\r\n0\r\n\r\n", "2\r\nhi\r\n0\r\n\r\n"),
    ] {
        let second = format!("GET {} HTTP/1.1\r\n\r\n", other.url());
        let mut client = proxy.ask(format!("POST {} HTTP/1.1\r\n{framing}\r\n\r\n{sent}{second}", site.url())).await;
        let mut server = site.accept().await;
        let head = server.head().await;
        assert!(head.contains("Content-Length") != head.contains("Transfer-Encoding"), "{head}");
        assert_eq!(server.take(passed.len()).await, passed);
        server.send("HTTP/1.1 204 No Content\r\n\r\n").await;
        assert_eq!(server.rest().await, "");
        assert_eq!(client.rest().await.matches("HTTP/1.1 ").count(), 1);
    }
    other.assert_untouched();
}

#[tokio::test]
async fn a_client_that_leaves_closes_the_sites_connection() {
    let (site, proxy) = (Listener::new().await, Running::new(guard("127.0.0.1")));
    for reply in ["", "HTTP/1.1 200 OK\r\nodd header\r\nA : b\r\n\r\nhalf"] {
        let mut client = proxy.ask(format!("GET {} HTTP/1.1\r\n\r\n", site.url())).await;
        let mut server = site.accept().await;
        server.head().await;
        server.send(reply).await;
        assert!(reply.is_empty() || client.head().await.contains("A: b"));
        drop(client);
        assert_eq!(server.rest().await, "");
    }
}

#[tokio::test]
async fn a_websocket_is_upgraded() {
    let (site, proxy) = (Listener::new().await, Running::new(guard("127.0.0.1")));
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    let mut client = proxy.ask(format!("GET {}live HTTP/1.1\r\n{upgrade}", site.url())).await;
    let mut server = site.accept().await;
    assert_eq!(server.head().await, format!("GET /live HTTP/1.1\r\nHost: {}\r\n{upgrade}", site.addr));
    server.send(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}down")).await;
    assert!(client.head().await.ends_with(upgrade));
    assert_eq!(client.take(4).await, "down");
    client.send("up").await;
    assert_eq!(server.take(2).await, "up");
}

#[tokio::test]
async fn a_refusal_is_a_403_that_says_why() {
    let (site, own) = (Listener::new().await, Listener::new().await);
    let guard = guard(&format!("callback=127.0.0.1, {}", own.addr));
    guard.protect(own.addr);
    let proxy = Running::new(guard);
    for (port, why) in [(site.addr.port(), "is a loopback address"), (own.addr.port(), "is Errand's own address")] {
        for target in ["CONNECT 127.0.0.1", "CONNECT 127.1", "GET http://2130706433", "GET http://[::ffff:7f00:1]"] {
            let reply = proxy.ask(format!("{target}:{port} HTTP/1.1\r\n\r\n")).await.rest().await;
            let (head, body) = reply.split_once("\r\n\r\n").unwrap();
            assert!(head.starts_with("HTTP/1.1 403 ") && body.contains(why), "{reply}");
            assert!(head.contains(&format!("{}: {}\r\n", Proxy::REFUSED_HEADER, body.trim())), "{reply}");
        }
    }
    site.assert_untouched();
    own.assert_untouched();
}

#[tokio::test]
async fn what_is_no_proxy_request_is_a_400() {
    let (site, proxy) = (Listener::new().await, Running::new(guard("127.0.0.1")));
    for request in [
        "hello".into(),
        "GET / HTTP/1.1".into(),
        "CONNECT localhost HTTP/1.1".into(),
        format!("GET ftp://{} HTTP/1.1", site.addr),
        format!("POST {} HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2", site.url()),
    ] {
        let reply = proxy.ask(format!("{request}\r\n\r\n")).await.rest().await;
        assert!(reply.starts_with("HTTP/1.1 400 "), "{request}: {reply}");
    }
    site.assert_untouched();
}

#[tokio::test]
async fn an_egress_proxy_gets_only_what_the_guard_passed() {
    let (egress, site, other) = (Listener::new().await, Listener::new().await, Listener::new().await);
    let guard = through(&egress, &site.addr.to_string());
    let credentials = "Proxy-Authorization: Basic YW5uOnB3\r\n";

    let client = Client::guarded(guard.clone(), Purpose::Callback);
    let call = start(&client, get(&site.url()));
    let mut kept_open = egress.accept().await;
    let (head, _) = kept_open.answer("ok").await;
    assert!(head.starts_with(&format!("get {} ", site.url())) && head.contains(&credentials.to_lowercase()), "{head}");
    assert_eq!(call.await.unwrap().unwrap().1, "ok");
    assert!(matches!(start(&client, get(&other.url())).await.unwrap(), Err(Error::Refused(_))));

    let proxy = Running::new(guard);
    let _client = proxy.ask(format!("GET {} HTTP/1.1\r\n\r\n", site.url())).await;
    let expected =
        format!("GET {} HTTP/1.1\r\nHost: {}\r\n{credentials}Connection: close\r\n\r\n", site.url(), site.addr);
    assert_eq!(egress.accept().await.head().await, expected);

    for (answer, passed_on) in [("200 OK", "200 "), ("407 Who", "502 ")] {
        let mut client = proxy.ask(format!("CONNECT {} HTTP/1.1\r\n\r\n", site.addr)).await;
        let mut upstream = egress.accept().await;
        assert_eq!(upstream.head().await, format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{credentials}\r\n", site.addr));
        upstream.send(format!("HTTP/1.1 {answer}\r\n\r\n")).await;
        assert!(client.head().await.starts_with(&format!("HTTP/1.1 {passed_on}")));
    }
    let refused = proxy.ask(format!("CONNECT {} HTTP/1.1\r\n\r\n", other.addr)).await.rest().await;
    assert!(refused.starts_with("HTTP/1.1 403 "), "{refused}");
    [egress, site, other].into_iter().for_each(Listener::assert_untouched);
}
