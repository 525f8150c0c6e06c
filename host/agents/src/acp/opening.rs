//! Takes a new process as far as a session that is ready for a prompt.

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    EnvVariable, HttpHeader, InitializeRequest, LoadSessionRequest, McpServer, McpServerHttp,
    McpServerStdio, NewSessionRequest, SetSessionConfigOptionRequest, SystemPrompt,
};
use serde_json::{Value, json};

use super::failure;
use super::wire::{Incoming, Wire};
use crate::RunSpec;
use crate::setback::{Cure, Setback};
use hermes_core::agent::AgentEvent;
use hermes_core::toolbox::HOST_SERVER;
use hermes_sandbox::launch::lookup::find_program;
use hermes_util::text::one_line;

pub struct Opened {
    pub id: String,
    /// The agent gave this answer to `initialize`.
    pub agent: Value,
    /// A loaded session says that it has cost this much so far.
    pub remembered_usd: Option<f64>,
    /// The news names the session's model, and what the agent could not do as asked.
    pub news: Vec<AgentEvent>,
}

impl Opened {
    pub fn takes_system_prompt(&self) -> bool {
        takes_system_prompt(&self.agent)
    }
}

/// Loads the session with this id, or makes a new one.
pub async fn open(
    wire: &mut Wire,
    spec: &RunSpec,
    earlier: Option<&str>,
) -> Result<Opened, Setback> {
    let fatal = |setback| Setback { cure: Cure::Nothing, ..setback };
    let agent = wire.request(InitializeRequest::new(ProtocolVersion::V1)).await;
    let agent =
        agent.map_err(|error| fatal(failure::refused("initialize", &error, &Value::Null)))?;

    let (dir, servers) = (spec.dir.to_string_lossy().into_owned(), mcp_servers(spec, &agent)?);
    let prompt = takes_system_prompt(&agent)
        .then(|| SystemPrompt::new(vec![spec.system_prompt.as_str().into()]));
    let (id, session) = match earlier {
        Some(id) => {
            let request = LoadSessionRequest::new(id.to_owned(), dir)
                .mcp_servers(servers)
                .system_prompt(prompt);
            (id.to_owned(), load(wire, &agent, request).await?)
        }
        None => {
            let request = NewSessionRequest::new(dir).mcp_servers(servers).system_prompt(prompt);
            let session = wire.request(request).await;
            let session =
                session.map_err(|it| fatal(failure::refused("session/new", &it, &agent)))?;
            (session["sessionId"].as_str().unwrap_or_default().to_owned(), session)
        }
    };
    // A loaded session plays its history again, and none of that is happening now.
    let mut remembered_usd = None;
    while earlier.is_some()
        && let Ok(incoming) = wire.inbox.try_recv()
    {
        if let Incoming::Update(params) = incoming {
            remembered_usd = cost_in(&params["update"]).or(remembered_usd);
        }
    }
    let news = choose_model(wire, &id, &session, spec.model.as_deref()).await;
    Ok(Opened { id, agent, remembered_usd, news })
}

pub fn cost_in(update: &Value) -> Option<f64> {
    update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD")
}

async fn load(wire: &Wire, agent: &Value, request: LoadSessionRequest) -> Result<Value, Setback> {
    if agent["agentCapabilities"]["loadSession"] != true {
        return Err(Setback::lost_session("this agent cannot load one"));
    }
    wire.request(request).await.map_err(|error| {
        match failure::refused("session/load", &error, agent) {
            setback if failure::wants_login(&setback) => setback,
            setback => Setback::lost_session(&setback.cause),
        }
    })
}

fn takes_system_prompt(agent: &Value) -> bool {
    agent["agentCapabilities"]["sessionCapabilities"]["systemPrompt"].is_object()
}

fn mcp_servers(spec: &RunSpec, agent: &Value) -> Result<Vec<McpServer>, Setback> {
    let mut servers = Vec::new();
    for (name, server) in &spec.mcp_servers {
        servers.push(match &server.url {
            None => {
                // The protocol asks for an absolute path.
                let command = server.command.clone().unwrap_or_default();
                let command = find_program(command.as_ref()).unwrap_or(command.into());
                let env = server.env.iter().map(|(name, value)| EnvVariable::new(name, value));
                McpServer::Stdio(
                    McpServerStdio::new(name, command).args(server.args.clone()).env(env.collect()),
                )
            }
            Some(url) if agent["agentCapabilities"]["mcpCapabilities"]["http"] == true => {
                let headers =
                    server.headers.iter().map(|(name, value)| HttpHeader::new(name, value));
                McpServer::Http(McpServerHttp::new(name, url).headers(headers.collect()))
            }
            // A run can do without asking.
            Some(_) if name == HOST_SERVER => continue,
            Some(_) => {
                return Err(Setback {
                    cause: format!("The agent cannot reach the MCP server `{name}` over HTTP"),
                    cure: Cure::Nothing,
                    advice: "Give the server a `command`, or use another runner.",
                });
            }
        });
    }
    Ok(servers)
}

/// Chooses the model. The protocol has two ways to do so: one of the session's options, and an
/// older list of models.
async fn choose_model(
    wire: &Wire,
    id: &str,
    session: &Value,
    wanted: Option<&str>,
) -> Vec<AgentEvent> {
    let mut options = session["configOptions"].as_array().into_iter().flatten();
    let option = options.find(|option| option["category"] == "model");
    let (current, offered, key) = match option {
        Some(option) => (&option["currentValue"], &option["options"], "value"),
        None => {
            (&session["models"]["currentModelId"], &session["models"]["availableModels"], "modelId")
        }
    };
    let running = |name: &str| AgentEvent::Model(one_line(name, 200));
    let mut news = Vec::from_iter(current.as_str().map(running));
    let Some(wanted) = wanted.filter(|wanted| current != wanted) else { return news };

    // The list may come in groups.
    let mut names = Vec::new();
    for entry in offered.as_array().into_iter().flatten() {
        let group = entry["options"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
        names.extend(group.iter().filter_map(|model| model[key].as_str()));
    }
    let listed = names.iter().find(|name| **name == wanted);
    let listed =
        listed.or_else(|| names.iter().find(|name| name.ends_with(&format!("/{wanted}")))).copied();
    // Some agents take any name, and a `model` in config.toml is often meant for the claude runner.
    let is_claudes = crate::claude::is_own_model(wanted);
    let name = listed.unwrap_or(wanted);
    let request = match option {
        _ if current.is_null() || (listed.is_none() && is_claudes) => None,
        Some(option) => {
            let option = option["id"].as_str().unwrap_or_default().to_owned();
            Some(wire.request(SetSessionConfigOptionRequest::new(id.to_owned(), option, name)))
        }
        // The protocol's library has no type for the older way.
        None => {
            let params = json!({ "sessionId": id, "modelId": name });
            UntypedMessage::new("session/set_model", params).ok().map(|it| wire.request(it))
        }
    };
    if let Some(request) = request
        && request.await.is_ok()
    {
        return vec![running(name)];
    }
    let choice = match names.join(", ") {
        names if names.is_empty() => "no choice".into(),
        names => names,
    };
    let notice =
        format!("the agent does not take the model {wanted}, and uses its own. It offers {choice}");
    news.push(AgentEvent::Notice(one_line(&notice, 500)));
    news
}
