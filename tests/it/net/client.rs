use std::time::Duration;

use errand::net::{Client, Error, Purpose, Repeatable, Timeouts};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::wire::{Listener, PATIENT, Wire, get, guard, post, soon, start, start_within};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

fn mcp_client() -> Client {
    Client::guarded(guard("127.0.0.1"), Purpose::Mcp)
}

/// Leaves a connection in the client's pool, and returns the server's end of it.
async fn pooled(client: &Client, server: &Listener) -> Wire<TcpStream> {
    let call = start(client, get(&server.url()));
    let mut wire = server.accept().await;
    wire.answer("").await;
    call.await.unwrap().unwrap();
    wire
}

#[tokio::test]
async fn requests_of_every_size_share_one_connection() {
    let (server, client) = (Listener::new().await, Client::direct());
    let mut wire = pooled(&client, &server).await;
    for size in [0, 1, 16 * 1024, 64 * 1024 + 1, 3_000_000] {
        let body: String = ('a'..='w').cycle().take(size).collect();
        let call = start(&client, post(&server.url(), &body));
        let (head, received) = wire.answer("né").await;
        assert!(head.contains(&format!("content-length: {size}\r\n")), "{head}");
        assert!(received == body);
        assert_eq!(call.await.unwrap().unwrap(), (200, "né".into()));
    }
    let call = start(&client, get(&server.url()));
    let (head, _) = wire.answer("").await;
    assert!(!head.contains("content-length") && !head.contains("transfer-encoding"), "{head}");
    call.await.unwrap().unwrap();
}

#[tokio::test]
async fn redirects_and_error_statuses_are_answers() {
    let (server, elsewhere) = (Listener::new().await, Listener::new().await);
    let client = Client::guarded(guard("127.0.0.1"), Purpose::Callback);
    let mut wire = pooled(&client, &server).await;
    for status in [301, 307, 404, 503] {
        let call = start(&client, post(&server.url(), "{}"));
        wire.request().await;
        wire.send(format!("HTTP/1.1 {status} X\r\nlocation: {}\r\ncontent-length: 2\r\n\r\nno", elsewhere.url())).await;
        assert_eq!(call.await.unwrap().unwrap(), (status, "no".into()));
    }
    elsewhere.assert_untouched();
}

#[tokio::test]
async fn long_response_headers_are_read() {
    let server = Listener::new().await;
    let call = start(&Client::direct(), get(&server.url()));
    let mut wire = server.accept().await;
    wire.request().await;
    wire.send(format!("HTTP/1.1 200 OK\r\nx-policy: {}\r\ncontent-length: 2\r\n\r\nok", "p".repeat(60_000))).await;
    assert_eq!(call.await.unwrap().unwrap().1, "ok");
}

#[tokio::test]
async fn the_size_limit_counts_bytes_after_gzip() {
    // 1,000 times `a`.
    let gzip = hex::decode("1f8b08000000000002034b4c1c05a360140c77000003da389ae8030000").unwrap();
    let server = Listener::new().await;
    for (limit, fits) in [(1000, true), (999, false)] {
        let client = Client::direct();
        let call = client.send(get(&server.url()), PATIENT, move |mut response| response.bytes(limit));
        let (body, ()) = tokio::join!(call, async {
            let mut wire = server.accept().await;
            wire.request().await;
            wire.send([b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n", &gzip[..]].concat()).await;
        });
        match body.unwrap() {
            Ok(body) => assert!(fits && body == [b'a'; 1000]),
            Err(error) => assert!(!fits && matches!(error, Error::TooLarge { limit: 999 })),
        }
    }
}

#[tokio::test]
async fn a_body_cut_short_is_an_error() {
    let server = Listener::new().await;
    for reply in ["HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf".into(), format!("{CHUNKED}4\r\nhalf\r\n")] {
        let call = start(&Client::direct(), get(&server.url()));
        let mut wire = server.accept().await;
        wire.request().await;
        wire.send(reply).await;
        drop(wire);
        let error = call.await.unwrap().unwrap_err();
        assert_eq!(error.to_string(), "the connection closed before the response was complete");
    }
}

#[tokio::test]
async fn dropping_the_call_closes_the_socket() {
    let (server, client) = (Listener::new().await, Client::direct());
    for reply in ["", CHUNKED] {
        let mut wire = pooled(&client, &server).await;
        let call = start(&client, get(&server.url()));
        wire.request().await;
        wire.send(reply).await;
        call.abort();
        assert_eq!(wire.rest().await, "");
    }
    // In the middle of a TLS handshake too.
    let call = start(&client, get(&format!("https://{}/", server.addr)));
    let mut wire = server.accept().await;
    assert_eq!(wire.take(1).await, "\x16");
    call.abort();
    wire.rest().await;
    server.assert_untouched();
}

#[tokio::test]
async fn silence_times_out_before_and_after_the_headers() {
    let server = Listener::new().await;
    for reply in ["", CHUNKED] {
        let timeouts = Timeouts { total: None, idle: Duration::from_millis(500) };
        let call = start_within(&Client::direct(), get(&server.url()), timeouts);
        let mut wire = server.accept().await;
        wire.send(reply).await;
        assert!(matches!(call.await.unwrap(), Err(Error::Timeout)));
    }
}

#[tokio::test]
async fn a_trickle_runs_into_the_total_timeout() {
    let server = Listener::new().await;
    let timeouts = Timeouts { total: Some(Duration::from_millis(500)), ..PATIENT };
    let call = start_within(&Client::direct(), get(&server.url()), timeouts);
    // The time may be up before it has even connected.
    tokio::spawn(async move {
        let mut wire = server.accept().await;
        wire.send(CHUNKED).await;
        while wire.0.write_all(b"1\r\n.\r\n").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    assert!(matches!(soon(call).await.unwrap(), Err(Error::Timeout)));
}

#[tokio::test]
async fn a_connection_closed_while_idle_is_replaced() {
    let (server, client) = (Listener::new().await, mcp_client());
    // Dropping alone closes nothing while a program that another test is starting holds a copy of the socket.
    pooled(&client, &server).await.0.shutdown().await.unwrap();
    let call = start(&client, post(&server.url(), "once"));
    assert_eq!(server.accept().await.answer("ok").await.1, "once");
    assert_eq!(call.await.unwrap().unwrap().1, "ok");
}

#[tokio::test]
async fn a_harmless_request_that_meets_a_closing_connection_goes_again() {
    let server = Listener::new().await;
    let mut marked = post(&server.url(), "list");
    marked.extensions_mut().insert(Repeatable);
    let cases =
        [(Client::direct(), post(&server.url(), "x")), (mcp_client(), get(&server.url())), (mcp_client(), marked)];
    for (client, request) in cases {
        let mut wire = pooled(&client, &server).await;
        let call = start(&client, request);
        let first = wire.request().await;
        drop(wire);
        assert_eq!(server.accept().await.answer("ok").await, first);
        assert_eq!(call.await.unwrap().unwrap().1, "ok");
    }
}

#[tokio::test]
async fn a_request_that_may_have_taken_effect_does_not_go_again() {
    let server = Listener::new().await;
    for (client, reply) in [(mcp_client(), ""), (Client::direct(), "HTTP/1.1 2")] {
        let mut wire = pooled(&client, &server).await;
        let call = start(&client, post(&server.url(), "delete it"));
        wire.request().await;
        wire.send(reply).await;
        drop(wire);
        assert!(matches!(call.await.unwrap(), Err(Error::Transport(_))));
    }
    server.assert_untouched();
}

#[tokio::test]
async fn an_answer_that_interrupts_the_upload_is_read() {
    let server = Listener::new().await;
    let call = start(&Client::direct(), post(&server.url(), &"x".repeat(30_000_000)));
    let mut wire = server.accept().await;
    wire.head().await;
    wire.send("HTTP/1.1 413 Too Large\r\ncontent-length: 3\r\n\r\nbig").await;
    drop(wire);
    assert_eq!(call.await.unwrap().unwrap(), (413, "big".into()));
}

#[tokio::test]
async fn streams_do_not_wait_for_each_other() {
    let (server, client) = (Listener::new().await, Client::direct());
    let mut open = Vec::new();
    for _ in 0..100 {
        open.push((start(&client, get(&server.url())), server.accept().await));
    }
    for (call, mut wire) in open.into_iter().rev() {
        wire.answer("ok").await;
        assert_eq!(call.await.unwrap().unwrap().1, "ok");
    }
}

#[tokio::test]
async fn errors_keep_credentials_and_queries_out() {
    let server = Listener::new().await;
    for scheme in ["http", "https", "ftp"] {
        let url = format!("{scheme}://ann:hunter2@{}/?key=hunter2", server.addr);
        for client in [Client::direct(), Client::guarded(guard(""), Purpose::Agent)] {
            let mut call = start(&client, get(&url));
            let error = loop {
                tokio::select! {
                    outcome = &mut call => break outcome.unwrap().unwrap_err(),
                    wire = server.accept() => drop(wire),
                }
            };
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_connection_that_never_opens_times_out_or_is_abandoned() {
    // With its backlog full, a listener lets further attempts go unanswered.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(0).unwrap();
    let addr = listener.local_addr().unwrap();
    let _filler = TcpStream::connect(addr).await.unwrap();
    let (client, url) = (Client::direct(), format!("http://{addr}/"));

    let (held, released) = tokio::sync::oneshot::channel::<()>();
    let abandoned = client.send(get(&url), PATIENT, move |_| drop(held));
    let hurried = start_within(&client, get(&url), Timeouts::total(Duration::from_millis(200)));
    tokio::select! {
        _ = abandoned => panic!("it connected"),
        outcome = hurried => assert!(matches!(outcome.unwrap(), Err(Error::Timeout))),
    }
    // The network thread has let go of the request, well before any timeout.
    assert!(tokio::time::timeout(Duration::from_secs(15), released).await.unwrap().is_err());
}

#[tokio::test]
async fn events_sent_a_byte_at_a_time_arrive_whole_and_before_the_end() {
    let (server, client) = (Listener::new().await, Client::direct());
    let (seen, mut events) = tokio::sync::mpsc::unbounded_channel();
    let call = client.send(get(&server.url()), PATIENT, move |response| {
        let mut reader = response.events();
        while reader.read(|event| seen.send(event.data.to_owned()).unwrap())? {}
        Ok::<_, Error>(reader.stray().to_owned())
    });
    let (stray, ()) = tokio::join!(call, async {
        let mut wire = server.accept().await;
        wire.request().await;
        wire.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").await;
        for byte in "data: né 東京 🙂\r\n\r\n".bytes() {
            wire.send([b'1', b'\r', b'\n', byte, b'\r', b'\n']).await;
        }
        assert_eq!(soon(events.recv()).await.unwrap(), "né 東京 🙂");
        wire.send("2\r\n{}\r\n0\r\n\r\n").await;
    });
    assert_eq!(stray.unwrap().unwrap(), "{}\n");
}
