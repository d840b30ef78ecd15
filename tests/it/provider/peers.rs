//! Checks against software that we did not write. `tests/peers/sdks/README.md` says how to run them.

use tokio::process::Command;

use super::*;
use crate::support::{declared, installed};
use errand::session::Effort;

#[tokio::test]
async fn the_official_sdks_agree_with_our_requests_and_the_stand_ins() {
    let steps = ["python3 -m venv venv", "venv/bin/pip install --quiet --requirement requirements.txt"];
    let python = installed("sdks", "sdks", &["requirements.txt"], &steps).join("venv/bin/python");
    for dialect in Dialect::ALL {
        let stand_in = StandIn::start(dialect, |seen| match (&seen.format, seen.results.len()) {
            (Some(_), _) => Reply::cut_off("{\"city\""),
            (None, 0) => Reply::text("né 東京").and_call("look", json!({"at": "sky"})).and_call("wait", json!({})),
            (None, _) => Reply::text("né 東京"),
        });
        let mut talk = Talk::with(stand_in.await);
        talk.probe().await.unwrap();
        talk.step().await;
        talk.history.extend(screenshot("shot", true));
        talk.step().await;
        talk.step().await;
        talk.send(Call { format: Some(&talk.plan()), effort: Some(Effort::High), ..talk.call() }).await.unwrap();

        let bodies: Vec<_> = talk.stand_in.requests().into_iter().map(|seen| seen.body).collect();
        let status = Command::new(&python)
            .arg(declared("sdks", "check.py"))
            .args([&format!("{dialect:?}"), &talk.stand_in.env()[2].1, MODEL_KEY, &json!(bodies).to_string()])
            .status();
        assert!(status.await.unwrap().success(), "{dialect:?}");
    }
}

#[tokio::test]
#[ignore = "needs a llama-server at LLAMA_URL"]
async fn llama_server_takes_three_dialects() {
    let url = std::env::var("LLAMA_URL").unwrap();
    for provider in ["openai-compatible", "anthropic", "openai"] {
        let settings = with_variables(&[("ANTHROPIC_BASE_URL", &url), ("OPENAI_BASE_URL", &url)]);
        let mut talk = Talk::new(Dialect::Chat, []).await;
        talk.model = Providers::new(ProviderSettings { model: Some(format!("{provider}/local")), ..settings })
            .unwrap()
            .model(None)
            .unwrap();
        talk.history.push(message(Role::Assistant, vec![Part::text("Hello.")]));
        talk.history.extend(screenshot("shot", true));
        let plan = talk.plan();
        assert!(talk.probe().await.unwrap().usage.input_tokens > 0);
        for format in [None, Some(&*plan)] {
            let answer = talk.send(Call { format, max_tokens: Some(24), ..talk.call() }).await.unwrap();
            println!("{provider}: {:?} {:?} {:?}", answer.parts, answer.stop, answer.usage);
            assert!(!answer.parts.is_empty() && answer.usage.output_tokens > 0);
        }
    }
}
