//! Both SDKs give every unseen field, past the summary's hundred and the end of a page.

use serde_json::{Value, json};

use super::{client, python, sdk, succeeded};
use crate::standin::{Dialect, StandIn};
use crate::support::{App, soon};

const TASK: &str = "Count from 5001, and 5003 too.";

async fn counting() -> (StandIn, App, Value) {
    let model = StandIn::delivering(Dialect::Chat, json!({"all": (5001..=6200).collect::<Vec<_>>()})).await;
    let app = App::start(&model).await;
    let unseen = (0..1200).filter(|at| ![0, 2].contains(at)).map(|at| format!("/all/{at}")).collect();
    (model, app, unseen)
}

fn schema() -> Value {
    json!({"type": "object", "properties": {"all": {"type": "array", "items": {"type": "number"}}}, "required": ["all"]})
}

#[tokio::test]
async fn typescript_lists_them_all() {
    let (home, (_model, app, unseen)) = (sdk::consumer(), counting().await);
    let script = format!(
        "import {{ Errand }} from 'errand-sdk';
         const turn = await new Errand().create('{TASK}', {{ outputSchema: {} }});
         console.log(JSON.stringify(await turn.unseen()));",
        schema()
    );
    let mut node = client(&app, "node");
    node.current_dir(home).args(["--input-type=module", "--eval", &script]);
    assert_eq!(serde_json::from_str::<Value>(&succeeded(soon(node.output()).await.unwrap())).unwrap(), unseen);
}

#[tokio::test]
async fn python_lists_them_all() {
    let (home, (_model, app, unseen)) = (python::consumer(), counting().await);
    let script = format!(
        "import errand, json; print(json.dumps(errand.Errand().create('{TASK}', output_schema={}).unseen()))",
        schema()
    );
    let mut python = client(&app, home.join("bin/python"));
    python.args(["-c", &script]);
    assert_eq!(serde_json::from_str::<Value>(&succeeded(soon(python.output()).await.unwrap())).unwrap(), unseen);
}
