//! The command that tries extraction tasks on a model.

use serde_json::json;

use super::done;
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::assert_has;

#[tokio::test]
async fn the_evaluation_tells_right_marked_and_unmarked_values_apart() {
    let values = [json!({"monthlyUsd": 47}), json!({"priceEur": 1000}), json!({"customer": "Jon Pike"})];
    let model =
        StandIn::replying(Dialect::Chat, values.into_iter().flat_map(|value| [done(), Reply::json(value)])).await;
    let mut command = tokio::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/extraction.mjs"));
    command.args(["--model", Dialect::Chat.model(), "--collect", "native", "price", "euros", "orders"]);
    let output = command.envs(model.env()).env("ERRAND_BIN", env!("CARGO_BIN_EXE_errand")).kill_on_drop(true).output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_has(String::from_utf8_lossy(&output.stdout), "native: 1 right, 1 wrong and marked, 1 wrong and unmarked");
}
