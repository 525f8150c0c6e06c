//! Offers the host's own tools to an agent over MCP, and hands each call to the host.
//!
//! Nothing here decides whether a call may run. The host does, however the call has come.

mod http;

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ContentBlock,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, serve_directly};
use rmcp::transport::OneshotTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::http::Listener;
use hermes_core::toolbox::{Tool, full_name};

/// These are the servers that one run has, by name.
#[derive(Clone, Default)]
pub struct Servers(BTreeMap<String, Server>);

#[derive(Clone)]
struct Server {
    name: String,
    tools: Arc<[Tool]>,
    calls: mpsc::UnboundedSender<ServedCall>,
}

pub struct ServedCall {
    /// The tool goes by its full name, such as `mcp__tickets__lookup`.
    pub tool: String,
    pub input: Value,
    pub reply: oneshot::Sender<Result<String, String>>,
}

impl Servers {
    /// Returns the servers, and the calls that the agent makes to them.
    pub fn new(tools: BTreeMap<String, Vec<Tool>>) -> (Self, mpsc::UnboundedReceiver<ServedCall>) {
        let (calls, receiver) = mpsc::unbounded_channel();
        let server = |(name, tools): (String, Vec<Tool>)| {
            (name.clone(), Server { name, tools: tools.into(), calls: calls.clone() })
        };
        (Self(tools.into_iter().map(server).collect()), receiver)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub(crate) fn tool_names(&self) -> impl Iterator<Item = String> {
        let names = |server: &Server| -> Vec<_> {
            server.tools.iter().map(|tool| full_name(&server.name, &tool.name)).collect()
        };
        self.0.values().flat_map(names)
    }

    /// Answers one message that has come through the agent's own channel. A notification gets `None`.
    pub fn answer(
        &self,
        server: &str,
        message: Value,
    ) -> impl Future<Output = Option<Value>> + use<> {
        let server = self.0.get(server).cloned();
        async move {
            let id = message.get("id")?.clone();
            let Some((server, request)) = server.zip(serde_json::from_value(message).ok()) else {
                let error =
                    ErrorData::invalid_request("the host has no such server or method", None);
                return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
            };
            let request: ClientJsonRpcMessage = request;
            let (transport, mut replies) = OneshotTransport::<RoleServer>::new(request);
            let _service = serve_directly(server, transport, None);
            replies.recv().await.map(|reply| json!(reply))
        }
    }
}

impl std::fmt::Debug for Servers {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_list().entries(self.0.keys()).finish()
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = |tool: &Tool| {
            let schema = tool.input.as_json().as_object().cloned().unwrap_or_default();
            rmcp::model::Tool::new(tool.name.clone(), tool.description.clone(), schema)
                .with_annotations(ToolAnnotations::new().read_only(tool.read_only))
        };
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reply, replied) = oneshot::channel();
        let input = request.arguments.unwrap_or_default().into();
        _ = self.calls.send(ServedCall {
            tool: full_name(&self.name, &request.name),
            input,
            reply,
        });
        let result = match replied.await.unwrap_or_else(|_| Err("the run is over".into())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}
