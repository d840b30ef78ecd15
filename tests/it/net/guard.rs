use errand::net::Purpose::{Agent, Callback};
use errand::net::{Client, Error};

use super::wire::{Listener, get, guard, start};

#[tokio::test]
async fn every_spelling_of_a_loopback_receiver_needs_the_setting() {
    let spellings = "127.0.0.1 [::ffff:127.0.0.1] [::ffff:7f00:1] 2130706433 0x7f.1 0177.0.0.1 127.1 127.0.0.1. localhost \
        LOCALHOST. app.localhost";
    for host in spellings.split_whitespace() {
        let receiver = Listener::new().await;
        let url = format!("http://{host}:{}/", receiver.addr.port());
        assert!(guard("").check_url(Callback, &url.parse().unwrap()).is_err(), "{host}");
        assert!(matches!(guard("").check(Agent, &url.parse().unwrap()).await, Err(Error::Refused(_))), "{host}");
        let refused = start(&Client::guarded(guard("agent=127.0.0.1"), Callback), get(&url)).await.unwrap();
        assert!(matches!(refused, Err(Error::Refused(_))), "{host}: {refused:?}");

        let call = start(&Client::guarded(guard(&format!("callback={}", receiver.addr)), Callback), get(&url));
        receiver.accept().await.answer("in").await;
        assert_eq!(call.await.unwrap().unwrap().1, "in");
        receiver.assert_untouched();
    }
}
