//! The described request bodies and the validator agree on every field: its type, its bounds, and whether it may be absent.

use serde_json::{Value, json};

use super::openapi::{Description, named};
use crate::standin::{Dialect, StandIn};
use crate::support::{App, Site};

/// Each place in `sample`, as a JSON pointer, with values to try there. `None` leaves the field out.
fn trials(description: &Value, schema: &Value, sample: &Value, at: String, all: &mut Vec<(String, Option<Value>)>) {
    let mut schema = schema;
    while let Some(inner) = ["/anyOf/0", "/oneOf/0"]
        .iter()
        .find_map(|first| schema.pointer(first))
        .or_else(|| description.pointer(&schema["$ref"].as_str()?[1..]))
    {
        schema = inner;
    }
    let mut values = vec![Value::Null, if sample.is_boolean() { json!("yes") } else { json!(true) }];
    let bound = |keyword: &str| schema[keyword].as_f64();
    values.extend(
        bound("maxLength").map(|most| json!(format!("{}{}", sample.as_str().unwrap(), "a".repeat(most as usize)))),
    );
    values.extend(bound("minLength").map(|_| json!("")));
    values.extend(bound("maxItems").map(|most| json!(vec![sample[0].clone(); most as usize + 1])));
    values.extend(bound("minItems").map(|_| json!([])));
    values.extend(bound("maxProperties").map(|most| (0..=most as usize).map(|n| (format!("x-{n}"), "v")).collect()));
    values.extend(bound("minimum").map(|least| json!(least - 1.0)));
    values.extend(bound("exclusiveMinimum").map(|least| json!(least)));
    values.extend(bound("maximum").map(|most| json!(most + 1.0)));
    values.extend(schema["enum"].as_array().map(|_| json!("other")));
    values.extend(sample.is_number().then(|| json!(1.5)));
    all.extend(values.into_iter().map(|value| (at.clone(), Some(value))));

    if let Some(properties) = schema["properties"].as_object() {
        all.push((format!("{at}/stray"), Some(json!(1))));
        for (name, property) in properties.iter().filter(|(name, _)| sample.get(name).is_some()) {
            all.push((format!("{at}/{name}"), None));
            trials(description, property, &sample[name], format!("{at}/{name}"), all);
        }
        let missing: Vec<_> = properties.keys().filter(|name| sample.get(name).is_none()).map(String::as_str).collect();
        assert!(
            missing.iter().all(|name| ["base64", "messages", "inputId", "totp"].contains(name)),
            "give the sample {at} {missing:?}"
        );
    } else if schema["additionalProperties"].is_object() {
        let (name, value) = sample.as_object().unwrap().iter().next().unwrap();
        trials(description, &schema["additionalProperties"], value, format!("{at}/{name}"), all);
    } else if sample.is_array() {
        trials(description, &schema["items"], &sample[0], format!("{at}/0"), all);
    }
}

async fn agree(app: &App, path: &str, shape: &str, sample: Value) {
    let description = Description::of(app).await;
    let (validator, mut all) = (description.validator(&named(shape)), Vec::new());
    trials(&description.0, &named(shape), &sample, String::new(), &mut all);
    assert!(validator.is_valid(&sample) && all.len() > 50);
    let mut disagreements = Vec::new();
    for (at, value) in all {
        // One of two alternatives must be there, which the description says in words.
        if ["/text", "/files/0/text", "/secrets/a/value"].contains(&at.as_str())
            && value.as_ref().is_none_or(Value::is_null)
        {
            continue;
        }
        let mut body = sample.clone();
        match (at.rsplit_once('/'), value.clone()) {
            (Some((parent, name)), None) => {
                drop(body.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(name))
            }
            (Some((parent, "stray")), Some(value)) => body.pointer_mut(parent).unwrap()["stray"] = value,
            (_, value) => *body.pointer_mut(&at).unwrap() = value.unwrap(),
        }
        let response = app.post(path, body.clone()).await;
        if validator.is_valid(&body) != (response.status < 300) || ![201, 202, 400].contains(&response.status) {
            disagreements.push(format!("{at} = {:.60}: {}", json!(value).to_string(), response.text()));
        }
    }
    assert_eq!(disagreements, [""; 0]);
}

#[tokio::test]
async fn the_validator_accepts_exactly_what_is_described() {
    let model = StandIn::delivering(Dialect::Anthropic, json!({})).await;
    let (app, site) = (App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await, Site::receiver().await);
    let shared = json!({
        "idempotencyKey": " ",
        "userId": "u",
        "source": "cli",
        "effort": "low",
        "model": Dialect::Anthropic.model(),
        "limits": {"maxSteps": 2, "maxTokens": 9000, "maxSeconds": 60, "maxCostUsd": 1, "maxWaitSeconds": 5},
        "files": [{"path": "a.txt", "text": "a"}],
    });
    let with_shared = |mut own: Value| {
        own.as_object_mut().unwrap().extend(shared.as_object().unwrap().clone());
        own
    };
    let session = app.create(json!({})).await;
    agree(
        &app,
        &format!("{}/agent/messages", session.path),
        "SendMessage",
        with_shared(json!({"text": "More.", "steer": false})),
    )
    .await;
    let create = json!({
        "messages": App::messages("Go."),
        "targetUrl": format!("{}/", site.url),
        "targetPageUrls": ["/pricing"],
        "metadata": {"a": 1},
        "callback": {"url": format!("{}/", site.url), "secret": "s", "events": ["run.completed"]},
        "outputSchema": {"type": "object"},
        "collect": "native",
        "tools": {"include": ["screenshot"], "exclude": ["run_shell"], "externalTurnExclude": ["fetch_url"], "approve": ["write_file"]},
        "systemPrompt": "Be brief.",
        "mcpServers": {"a": {"url": format!("{}/", site.url), "type": "http", "headers": {"x-a": "b"}}},
        "capabilities": {"browser": false, "sandbox": true},
        "subAgents": true,
        "delegation": {"maxLiveChildren": 2, "maxLiveBrowsers": 1},
        "siteAuth": [{"origin": site.url, "basic": {"username": "u", "password": "p"}, "headers": {"x-a": "b"}, "cookies": {"a": "b"}}],
        "secrets": {"a": {"value": "v", "origins": [site.url]}},
    });
    agree(&app, "/api/session", "CreateSession", with_shared(create)).await;
}
