use super::*;

#[tokio::test]
async fn signed_reasoning_goes_back_after_storage() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, [look().and_call("wait", json!({})), look(), Reply::text("ok")]).await;
        for expected in 0..3 {
            assert_eq!(talk.step().await.signatures, expected, "{dialect:?}");
        }
    }
}

#[tokio::test]
async fn a_session_moves_between_all_models_and_takes_no_reasoning_along() {
    let mut history = vec![message(Role::User, vec![Part::text("Go.")])];
    for dialect in [Dialect::ALL, Dialect::ALL].concat() {
        let mut talk = Talk { history, ..Talk::new(dialect, [look(), look()]).await };
        assert_eq!([talk.step().await.signatures, talk.step().await.signatures], [0, 1], "{dialect:?}");
        history = talk.history;
    }
}

#[tokio::test]
async fn a_changed_prefix_ends_claudes_earlier_reasoning_for_good() {
    let changes: [fn(&mut Talk); 4] = [
        |talk| talk.system = "Be kind.",
        |talk| talk.tools.truncate(1),
        |talk| talk.history[0].parts = vec![Part::text("A summary.")],
        |talk| {
            let shortened = talk.history[1].calls().next().unwrap().answer("shortened");
            talk.history[2] = result(shortened);
        },
    ];
    for dialect in Dialect::ALL {
        for change in changes {
            let mut talk = Talk::new(dialect, vec![look(); 6]).await;
            talk.step().await;
            talk.step().await;
            let (system, tools) = (talk.system, talk.tools.clone());
            change(&mut talk);
            let counts = [talk.step().await.signatures, talk.step().await.signatures];
            assert_eq!(counts, if dialect == Dialect::Anthropic { [0, 1] } else { [2, 3] });
            (talk.system, talk.tools) = (system, tools);
            assert_eq!(talk.step().await.signatures + 1, talk.step().await.signatures);
        }
    }
}

#[tokio::test]
async fn reasoning_that_the_provider_refuses_is_dropped_once_and_for_all() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, vec![look(); 3]).await;
        talk.step().await;
        let replay = talk.history[1].replay.as_mut().unwrap();
        let blocks =
            replay.blocks.get().replace("signature\":\"", "signature\":\"x").replace("content\":\"", "content\":\"x");
        replay.blocks = serde_json::from_str(&blocks).unwrap();
        assert_eq!([talk.step().await.signatures, talk.step().await.signatures], [0, 1], "{dialect:?}");
        assert_eq!(talk.stand_in.refusals().len(), 1);
    }
}

#[tokio::test]
async fn geminis_signed_text_is_one_part_here_and_goes_back_as_it_came() {
    let chunks = [
        json!({"content": {"parts": [{"text": "né,", "thoughtSignature": "b25l"}, {"text": " 東"}]}}),
        json!({"content": {"parts": [{"text": "京"}, {"text": "", "thoughtSignature": "dHdv"}]}, "finishReason": "STOP"}),
    ];
    let reply = events(chunks.map(|candidate| json!({"candidates": [candidate]})));
    let mut talk = Talk::new(Dialect::Gemini, [reply, Reply::text("ok")]).await;
    talk.step().await;
    assert_eq!(talk.history[1].parts, [Part::text("né, 東京")]);
    let signed = json!([{"text": "né,", "thoughtSignature": "b25l"}, {"text": " 東京", "thoughtSignature": "dHdv"}]);
    assert_eq!(talk.step().await.body["contents"][1]["parts"], signed);
}

#[tokio::test]
async fn a_gateways_reasoning_details_go_back_as_whole_blocks() {
    let deltas = [
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Let me", "signature": null}]}),
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": " see.", "signature": "c2ln"}]}),
        json!({"reasoning_details": [{"type": "reasoning.encrypted", "index": 1, "data": "eA=="}]}),
        json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "wait", "arguments": "{}"}}]}),
    ];
    let choices =
        deltas.map(|delta| json!({"delta": delta})).into_iter().chain([json!({"finish_reason": "tool_calls"})]);
    let reply = events(choices.map(|choice| json!({"choices": [choice]})));
    let mut talk = Talk::new(Dialect::Chat, [reply, Reply::text("ok")]).await;
    talk.step().await;
    let whole = json!([
        {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "c2ln"},
        {"type": "reasoning.encrypted", "index": 1, "data": "eA=="},
    ]);
    assert_eq!(talk.step().await.body["messages"][2]["reasoning_details"], whole);
}
