//! What the server sends is what its description says, with no field left out of it.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::standin::{Dialect, Fault, Kind, Reply, StandIn};
use crate::support::{App, Site, eventually, send};

pub struct Description(pub Value);

impl Description {
    pub async fn of(app: &App) -> Self {
        Self(send("GET", &format!("{}/api/openapi.json", app.url), &[], "").await.expect(200))
    }

    pub fn validator(&self, schema: &Value) -> jsonschema::Validator {
        let whole = json!({"allOf": [schema], "components": self.0["components"]});
        jsonschema::draft202012::options().should_validate_formats(true).build(&whole).unwrap()
    }

    /// Also refuses any top-level field that is not described.
    #[track_caller]
    fn check(&self, schema: &Value, value: &Value) {
        let validator = self.validator(&json!({"allOf": [schema], "unevaluatedProperties": false}));
        assert!(
            validator.is_valid(value),
            "{value} against {schema}: {:?}",
            validator.validate(value).map_err(|e| e.to_string())
        );
    }
}

pub fn named(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

#[tokio::test]
async fn replies_events_and_webhooks_match_the_description() {
    let failed_once = std::sync::Once::new();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match (seen.kind, seen.results.len()) {
        _ if !failed_once.is_completed() => {
            failed_once.call_once(|| ());
            Reply::fault(Fault::Overloaded)
        }
        (Kind::Structured, _) if seen.mentions("Miss.") => Reply::json(json!({"text": 1})),
        (Kind::Structured, _) => Reply::json(json!({"text": "long ".repeat(14_000)})),
        _ if seen.offers("submit_result") => Reply::call("submit_result", json!({"result": "Found."})),
        _ if seen.mentions("Miss.") => Reply::text("Done."),
        (_, 0) => Reply::call("elicit_user_input", json!({"question": "Which?", "options": ["A", "B"]})),
        (_, 1) => Reply::call("spawn_agents", json!({"agents": [{"objective": "Look."}]})),
        (_, 2) => Reply::call("wait_for_agents", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let description = Description::of(&app).await;
    let (receiver, broken) = (Site::receiver().await, Site::start(async |_| StatusCode::NOT_FOUND).await);
    let turn = app
        .create(json!({
            "outputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
            "subAgents": true,
            "tools": {"approve": ["spawn_agents"]},
            "files": [{"path": "a.txt", "text": "a"}],
            "mcpServers": {"down": {"url": broken.url}},
            "siteAuth": [{"origin": broken.url, "cookies": {"a": "b"}}],
            "callback": {"url": receiver.url, "events": ["run.started", "run.completed", "input.requested"]},
        }))
        .await;
    description.check(&named("ReceiptReply"), &turn.receipt);
    turn.stream(&app).await.until("input.requested").await;
    description.check(&named("AgentStatusReply"), &turn.status(&app).await);
    turn.try_send(&app, json!({"text": "Soon.", "steer": true})).await.expect(202);
    let answer = turn.send(&app, "A").await;
    let asked = answer.stream(&app).await.until("approval.requested").await.data;
    description.check(&named("AgentStatusReply"), &turn.status(&app).await);
    let route = format!("{}/agent/approvals/{}", turn.path, asked["approvalId"].as_str().unwrap());
    description.check(&named("ApprovalRecordReply"), &app.post(&route, json!({"approve": true})).await.expect(200));
    answer.end(&app).await;
    let second = turn.send(&app, "Miss.").await;

    let mut kinds = BTreeSet::new();
    for event in [turn.events(&app).await, second.events(&app).await].concat() {
        description.check(&named("Event"), &event.data);
        kinds.insert(event.kind);
    }
    let described = description.0["components"]["schemas"]["Event"]["discriminator"]["mapping"].as_object().unwrap();
    let unseen: Vec<_> = described.keys().filter(|kind| !kinds.contains(*kind)).collect();
    assert_eq!(unseen, ["text.delta", "compaction.started", "compaction.completed"]);

    let hooks = receiver.wait_for(6).await;
    hooks.iter().for_each(|hook| description.check(&named("Webhook"), &hook.json()));
    assert_eq!(hooks.iter().filter(|hook| hook.json()["truncated"] == true).count(), 1);
    eventually(async || (turn.status(&app).await["turnState"] == "idle").then_some(())).await;

    // Every operation is tried with a key and without one, and the delete goes last.
    let paths = description.0["paths"].as_object().unwrap();
    let mut operations: Vec<_> = paths
        .iter()
        .flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |entry| (path, entry)))
        .collect();
    operations.sort_by_key(|(path, (method, _))| (*method == "delete", std::cmp::Reverse(path.len())));
    for (template, (method, operation)) in operations {
        let path = template.replace("{sessionId}", &turn.session_id).replace("{requestId}", turn.field("requestId"));
        let (method, path) = (method.to_uppercase(), path.replace(['{', '}'], ""));
        let refused = app.call_as("wrong", &method, &path, "").await;
        assert_eq!(refused.status == 401, operation.get("security").is_none(), "{method} {template}");
        for response in [refused, app.call(&method, &path, "").await] {
            let content = &operation["responses"][response.status.to_string()]["content"];
            assert!(content.is_object(), "{method} {template} does not describe {}", response.status);
            if let Some(json) = content.get("application/json").filter(|json| json["schema"]["$ref"].is_string()) {
                description.check(&json["schema"], &response.json());
            }
        }
    }
}

#[tokio::test]
async fn the_list_takes_the_described_parameters_and_no_others() {
    let app = App::without_model(&[]).await;
    let description = Description::of(&app).await;
    let parameters = description.0["paths"]["/api/sessions"]["get"]["parameters"].as_array().unwrap();
    let described: BTreeSet<_> = parameters.iter().map(|parameter| parameter["name"].as_str().unwrap()).collect();
    let complaint = app.call("GET", "/api/sessions?other=1", "").await.error(400, "invalid_request");
    let known = complaint.split_once(" are ").unwrap().1.replace(" and ", ", ");
    assert_eq!(described, known.split(", ").filter(|name| *name != "metadata.KEY").collect());
    for parameter in parameters {
        let (name, schema) = (parameter["name"].as_str().unwrap(), &parameter["schema"]);
        for value in schema["enum"].as_array().into_iter().flatten().chain(schema.get("maximum")) {
            app.get(&format!("/api/sessions?{name}={}", value.to_string().trim_matches('"'))).await;
        }
    }
}
