//! A backend that starts a batch and waits for its webhook.

use serde_json::json;

use super::client::Client;

pub struct Batch {
    pub id: String,
    pub texts: Vec<String>,
}

impl Client {
    pub(super) async fn batch(&mut self) -> Batch {
        let texts: Vec<_> = (0..3).map(|_| self.next_job()).collect();
        let mut task = self.world.unattended();
        task["prompt"] = "{{key}}".into();
        let body = json!({
            "task": task,
            "inputs": texts.iter().map(|text| json!({"key": text})).collect::<Vec<_>>(),
            "concurrency": 2,
            "idempotencyKey": texts[0],
            "callback": {"url": self.world.receiver.url},
        });
        let (status, receipt) = self.post("/api/batches", &body).await;
        assert_eq!(status, 201, "{receipt}");
        let id = receipt["batchId"].as_str().unwrap().to_owned();
        self.world.memory.ended_batches.subscribe().wait_for(|ended| ended.contains(&id)).await.unwrap();
        self.world.memory.exercised.lock().insert("batch.completed".into());
        Batch { id, texts }
    }
}
