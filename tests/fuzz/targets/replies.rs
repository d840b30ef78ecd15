//! Whatever a provider answers, in any of the four dialects, the call ends and its reply can be sent back.
#![no_main]

mod mutate;

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use errand::provider::{Call, Providers, ProviderSettings, ToolSpec};
use errand::session::{Message, MessageId, Part, Role};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

const MODELS: [&str; 4] = ["anthropic/m", "openai/m", "gemini/m", "openai-compatible/m"];

static EXAMPLES: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(include_str!("replies.json")).unwrap());
static RESPONSE: Mutex<String> = Mutex::new(String::new());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
static ADDRESS: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|peer| drop(std::thread::spawn(|| serve(peer)))));
    address
});
static PROVIDERS: Mutex<Option<Providers>> = Mutex::new(None);

fn serve(peer: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(&peer);
    loop {
        let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length =
            head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).last()?;
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        serde_json::from_slice::<Box<serde_json::value::RawValue>>(&body).expect("a request is JSON");
        (&peer).write_all(RESPONSE.lock().unwrap().as_bytes()).ok()?;
    }
}

fn providers() -> Providers {
    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name.into(), "a-test-key".into()));
    let urls = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"].map(|name| (name.into(), ADDRESS.clone()));
    let allowed_models = MODELS.map(String::from).into();
    Providers::new(ProviderSettings { allowed_models, variables: [keys, urls].concat(), ..ProviderSettings::default() }).unwrap()
}

async fn converse(dialect: usize) {
    let model = PROVIDERS.lock().unwrap().get_or_insert_with(providers).model(Some(MODELS[dialect])).unwrap();
    let parameters = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let tools = [Arc::new(ToolSpec::new("look", "Looks.", parameters))];
    let mut history = vec![Message::new(MessageId(1), 1, Role::User, vec![Part::text("Go.")])];
    for _ in 0..2 {
        let call = Call { history: &history, tools: &tools, ..Call::default() };
        let reply = match model.complete(model.admit().await, call, &model.meter(0), |_| ()).await {
            Ok(reply) => reply,
            Err(failure) => {
                // A rate limit would pause the calls that follow.
                PROVIDERS.lock().unwrap().take_if(|_| failure.kind == errand::provider::FailureKind::RateLimited);
                return;
            }
        };
        let mut usage = reply.usage;
        usage += reply.usage;
        assert!(usage.tokens() >= reply.usage.tokens());
        let mut step = Message::new(history.last().unwrap().id.next(), 1, Role::Assistant, reply.parts);
        step.replay = reply.replay;
        let stored: Vec<Part> = serde_json::from_str(&serde_json::to_string(&step.parts).unwrap()).unwrap();
        assert_eq!(stored.len(), step.parts.len());
        let results: Vec<_> = step.calls().map(|call| Part::ToolResult(call.answer("Done."))).collect();
        history.push(step);
        for result in results {
            history.push(Message::new(history.last().unwrap().id.next(), 1, Role::Tool, vec![result]));
        }
        let mut ids = HashSet::new();
        assert!(history.iter().flat_map(Message::calls).all(|call| ids.insert(&call.call_id)), "a call id is reused");
    }
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::json(&EXAMPLES, data, size, most, seed)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(input) = serde_json::from_slice::<Value>(input) else { return };
    let raw = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let body = match input["body"].as_array() {
        Some(events) => events.iter().map(|event| format!("data: {}\n\n", raw(event))).collect(),
        None => raw(&input["body"]),
    };
    let status = input["status"].as_u64().filter(|status| (400..600).contains(status)).unwrap_or(200);
    *RESPONSE.lock().unwrap() = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    RUNTIME.block_on(converse(input["dialect"].as_u64().unwrap_or(0) as usize % MODELS.len()));
});
