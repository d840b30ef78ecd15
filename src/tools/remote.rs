//! The tools of a session's MCP servers, as entries of the same table.

use std::sync::{Arc, LazyLock};

use secrecy::ExposeSecret;

use super::documents::view_image;
use super::{Context, Effect, Output, Tool, ToolError, ToolOutcome, Toolbox, Touches};
use crate::mcp::{self, Skipped};
use crate::provider::ToolSpec;
use crate::schema::{Blanks, tidy_arguments};
use crate::session::policy::{self, Class, Need};
use crate::session::{JARVIS, McpServer, McpTransport, Origin};
use crate::store::{self, Session};

impl Toolbox {
    /// The MCP tools that a turn gets, and the servers that it must do without.
    pub async fn connect(&self, session: &Session, origin: Origin) -> store::Result<(Vec<Arc<Tool>>, Vec<Skipped>)> {
        let house = self.house_server(session).await?;
        let own = session.profile.mcp_servers.iter().filter(|(id, _)| *id != JARVIS);
        let servers = house.iter().map(|server| (JARVIS, server)).chain(own.map(|(id, server)| (id.as_str(), server)));
        let mut listed = mcp::McpTools::connect(&self.mcp, servers.collect::<Vec<_>>(), mcp::LIST_TIMEOUT).await;
        let lacks_token =
            house.is_none() && (self.jarvis_url.is_some() || session.profile.mcp_servers.contains_key(JARVIS));
        if let Some(key_id) = session.key_id.filter(|_| lacks_token)
            && self.store.read(move |db| db.is_jarvis_locked(key_id)).await?
        {
            listed.skipped.push(Skipped { server: JARVIS.into(), reason: store::LOCKED.into() });
        }
        let tools: Vec<_> = listed.tools.into_iter().map(entry).collect();
        let offered = policy::offered(tools.iter().map(|tool| (tool.traits(), tool.clone())), &session.profile, origin);
        Ok((offered, listed.skipped))
    }

    /// Jarvis, for a session made with a key that still has a token for it.
    async fn house_server(&self, session: &Session) -> store::Result<Option<McpServer>> {
        let pinned = session.profile.mcp_servers.get(JARVIS).map(|pin| &pin.url);
        let (Some(url), Some(key_id)) = (pinned.or(self.jarvis_url.as_ref()), session.key_id) else { return Ok(None) };
        let token = self.store.read(move |db| db.live_key(key_id)).await?.and_then(|key| key.grants.jarvis_token);
        Ok(token.map(|token| McpServer {
            url: url.clone(),
            transport: McpTransport::Http,
            headers: vec![("Authorization".into(), format!("Bearer {}", token.expose_secret()).into())],
        }))
    }
}

fn entry(remote: mcp::McpTool) -> Arc<Tool> {
    let remote = Arc::new(remote);
    let described = remote.clone();
    let spec =
        move || Arc::new(ToolSpec::new(&described.wire_name, &described.description, described.input_schema.clone()));
    Arc::new(Tool {
        name: remote.full_name.clone().into(),
        class: Class::Analysis,
        need: Need::Nothing,
        facility: None,
        effect: Effect::Acts,
        touches: Touches::Nothing,
        spec: LazyLock::new(Box::new(spec)),
        handler: Box::new(move |input, schema, cx| {
            Box::pin(call(remote.clone(), tidy_arguments(schema, input, Blanks::MayBeMeant), cx))
        }),
    })
}

async fn call(remote: Arc<mcp::McpTool>, input: serde_json::Value, cx: Arc<Context>) -> ToolOutcome {
    let mcp::McpOutput { mut text, images: received, is_error } = remote.call(input, mcp::CALL_TIMEOUT).await;
    if is_error {
        return Err(ToolError(text));
    }
    let mut images = Vec::new();
    for image in received {
        match view_image::keep(&cx, &remote.full_name, image.bytes.into()).await {
            Ok(image) => images.push(image),
            Err(ToolError(why)) => text.push_str(&format!("\n[A picture was left out: {why}]")),
        }
    }
    Ok(Output::Content { text, images })
}
