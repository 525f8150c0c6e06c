//! This module holds the connection to an agent's process.

use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, JsonRpcMessage, Lines, UntypedMessage, on_receive_notification,
    on_receive_request,
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::lines::{BadLine, object};
use crate::pipes::Process;
use hermes_util::text::one_line;

pub struct Wire {
    connection: ConnectionTo<Agent>,
    pub inbox: UnboundedReceiver<Incoming>,
}

pub enum Incoming {
    Update(Value),
    Permission(Value, Box<Responder<Value>>),
}

pub type Reply = Result<Value, Error>;

/// This says why the connection ended before the conversation did.
pub enum Broken {
    Exited,
    /// The text says what the agent did, such as "printed a line …".
    Misbehaved(String),
}

impl Wire {
    /// The reply stays untyped, because agents add to the protocol's fields and leave some out.
    pub fn request(&self, message: impl JsonRpcMessage) -> BoxFuture<'static, Reply> {
        let sent = message.to_untyped_message().map(|it| self.connection.send_request(it));
        Box::pin(async move { sent?.block_task().await })
    }

    pub fn notify(&self, message: impl JsonRpcMessage) {
        _ = message.to_untyped_message().and_then(|it| self.connection.send_notification(it));
    }
}

/// Has a conversation with the process.
pub async fn connect<T, F: Future<Output = T>>(
    process: &mut Process,
    converse: impl FnOnce(Wire) -> F,
) -> Result<T, Broken> {
    let (to_agent, outgoing) = unbounded_channel::<String>();
    let (from_agent, mut arriving) = unbounded_channel();
    let sink = futures_util::sink::unfold(
        to_agent,
        async |sender: UnboundedSender<String>, line: String| {
            sender.send(line).map(|()| sender).map_err(std::io::Error::other)
        },
    );
    let stream = futures_util::stream::poll_fn(move |context| {
        arriving.poll_recv(context).map(|line| line.map(Ok))
    });

    let (requests, inbox) = unbounded_channel();
    let updates = requests.clone();
    let conversation = Client
        .v1()
        .on_receive_notification(
            async move |message: UntypedMessage, _| {
                updates.send(Incoming::Update(message.params)).or(Ok(()))
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |message: UntypedMessage, responder, _| match message.method.as_str() {
                "session/request_permission" => requests
                    .send(Incoming::Permission(message.params, Box::new(responder)))
                    .or(Ok(())),
                _ => responder.respond_with_error(Error::method_not_found()),
            },
            on_receive_request!(),
        )
        .connect_with(
            Lines::new(Box::pin(sink), stream),
            async |connection: ConnectionTo<Agent>| Ok(converse(Wire { connection, inbox }).await),
        );
    let misbehaved = |error| Broken::Misbehaved(format!("broke the protocol: {error}"));
    tokio::select! {
        biased;
        ended = conversation => ended.map_err(misbehaved),
        broken = relay(process, outgoing, from_agent) => Err(broken),
    }
}

/// Carries lines both ways for as long as it can.
async fn relay(
    process: &mut Process,
    mut outgoing: UnboundedReceiver<String>,
    incoming: UnboundedSender<String>,
) -> Broken {
    loop {
        let line = tokio::select! {
            Some(line) = outgoing.recv() => {
                process.send(line.parse().unwrap_or_default());
                continue;
            }
            line = process.line() => line,
        };
        let skipped = match line {
            None => return Broken::Exited,
            Some(Err(bad)) => process.skip(bad, ""),
            Some(Ok(line)) => match message(&line) {
                Ok(message) => incoming.send(message).or(Ok(())),
                Err(bad) => process.skip(bad, &line),
            },
        };
        if let Err(printed) = skipped {
            return Broken::Misbehaved(format!("printed {printed}"));
        }
    }
}

/// The protocol's library gets nothing but JSON-RPC.
fn message(line: &str) -> Result<String, BadLine> {
    match Value::from(object(line)?) {
        message if message["jsonrpc"].is_string() => Ok(message.to_string()),
        _ => Err(BadLine::Junk(one_line(line, 120))),
    }
}
