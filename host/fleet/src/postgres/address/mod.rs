//! This module knows where the database is, and how a connection to it is made and secured.
//!
//! The URL, the `PG*` variables and the files in the user's home mean what they do to libpq. What
//! bears on security and cannot be honoured is refused. No message here quotes the URL.

mod authority;
mod options;
mod password_file;
mod server;
mod service_file;
mod tls;
mod url;
mod verifier;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::options::{Options, PASSWORD_VARIABLE};
use self::server::Server;
use self::tls::Tls;
use hermes_util::error::{Error, Result};
use hermes_util::redact::Redactor;
use hermes_util::text::one_line;
use hermes_web as web;

/// The wire is the half of a connection that has to be polled.
pub type Wire =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub struct Address(Arc<Settings>);

struct Settings {
    options: Options,
    servers: Vec<Server>,
    is_shuffled: bool,
    /// The limit applies to each server separately.
    time_limit: Option<Duration>,
    /// The connections to all servers have these settings in common.
    common: Config,
    tls: Tls,
    redactor: Redactor,
}

impl Address {
    /// From here on the redactor hides the URL and its password.
    pub fn parse(url: &str, redactor: &Redactor) -> Result<Self> {
        let url = url.trim();
        redactor.hide(url.into());
        let given = url::parse(url).map_err(|cause| {
            refusal(&anyhow!(
                "{cause}. Write its URL like postgresql://USER:PASSWORD@HOST/NAME, with a % escape \
                 for each sign in the password"
            ))
        })?;
        let settings = Options::complete(given).and_then(|it| Settings::new(it, redactor));
        let address = Self(Arc::new(settings.map_err(|cause| refusal(&cause))?));
        redactor.hide(address.whole_url());
        Ok(address)
    }

    /// Returns a URL that means the same whatever the environment and the folder of its user. The
    /// URL is a secret.
    pub fn whole_url(&self) -> String {
        url::write(self.0.options.all())
    }

    /// Returns `PGPASSWORD` if that variable holds the password. Otherwise the variable may be
    /// meant for a project's own use.
    pub fn password_variable(&self) -> Option<&'static str> {
        let is_the_password = |value| self.0.options.get("password") == Some(value);
        std::env::var(PASSWORD_VARIABLE)
            .as_deref()
            .is_ok_and(is_the_password)
            .then_some(PASSWORD_VARIABLE)
    }

    /// Tries each server in turn. Passwords and certificates are read afresh, so they may be rotated.
    pub async fn connect(&self) -> Result<(Client, Wire), String> {
        let mut servers = Vec::from_iter(&self.0.servers);
        if self.0.is_shuffled {
            servers.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        }
        let mut causes = Vec::new();
        for server in servers {
            let (config, tls) = self.0.prepare(server).map_err(|cause| format!("{cause:#}"))?;
            let attempt = connect_in_turn(config, tls, self.0.tls.modes_for(server), &mut causes);
            let connected = match self.0.time_limit {
                Some(limit) => tokio::time::timeout(limit, attempt).await,
                None => Ok(attempt.await),
            };
            match connected {
                Ok(Some(connection)) => return Ok(connection),
                Ok(None) => {}
                Err(_) => causes.push("it does not answer within connect_timeout".into()),
            }
        }
        causes.dedup();
        let options = &self.0.options;
        if let Some(path) = options.get("passfile").filter(|_| options.get("password").is_none())
            && password_file::is_open_to_others(path)
        {
            causes.push(format!("{path} is not used, as others can read it. Run chmod 600 on it"));
        }
        Err(causes.join("; "))
    }
}

impl Settings {
    fn new(options: Options, redactor: &Redactor) -> anyhow::Result<Self> {
        if let Some(password) = options.get("password") {
            redactor.hide(password.into());
        }
        let (servers, tls) = (Server::all(&options)?, Tls::new(&options)?);
        refuse_the_impossible(&options, &servers)?;
        let seconds = options.number("connect_timeout")?;
        Ok(Self {
            is_shuffled: options.choice("load_balance_hosts", &["disable", "random"])? == "random",
            time_limit: seconds.map(Duration::from_secs),
            common: common_config(&options)?,
            redactor: redactor.clone(),
            options,
            servers,
            tls,
        })
    }

    fn prepare(&self, server: &Server) -> anyhow::Result<(Config, MakeRustlsConnect)> {
        let mut config = self.common.clone();
        server.apply_to(&mut config);
        if let Some(password) = self.options.get("password") {
            config.password(password);
        } else if let Some(password) = password_file::look_up(&self.options, server) {
            self.redactor.hide(password.clone());
            config.password(password);
        }
        Ok((config, self.tls.connector_for(server)?))
    }
}

/// Tries one server with and without TLS, as far as `sslmode` allows. Adds why each try has failed.
async fn connect_in_turn(
    mut config: Config,
    tls: MakeRustlsConnect,
    modes: &[SslMode],
    causes: &mut Vec<String>,
) -> Option<(Client, Wire)> {
    for mode in modes {
        match config.ssl_mode(*mode).connect(tls.clone()).await {
            Ok(connection) => return Some(connection),
            Err(error) => causes.push(explain(&error)),
        }
    }
    None
}

fn explain(error: &tokio_postgres::Error) -> String {
    // The client library has no public type for the kinds of its errors.
    match (error.as_db_error(), web::cause(error)) {
        (Some(said), _) => said.message().into(),
        (None, cause) if error.to_string().contains("TLS") => format!("TLS has failed ({cause})"),
        (None, cause) if cause.contains("password missing") => {
            "it wants a password. Put that in the URL, in PGPASSWORD or in ~/.pgpass".into()
        }
        (None, cause) => one_line(&cause, 300),
    }
}

fn common_config(options: &Options) -> anyhow::Result<Config> {
    let mut config = Config::new();
    config.user(options.text("user")).dbname(options.text("dbname"));
    let name = options.get("application_name").or(options.get("fallback_application_name"));
    config.application_name(name.unwrap_or("hermes-host"));
    if let Some(switches) = options.get("options") {
        config.options(switches);
    }
    let binding = match options.choice("channel_binding", &["prefer", "disable", "require"])? {
        "require" => ChannelBinding::Require,
        "disable" => ChannelBinding::Disable,
        _ => ChannelBinding::Prefer,
    };
    config.channel_binding(binding);
    if options.choice("sslnegotiation", &["postgres", "direct"])? == "direct" {
        if ["disable", "allow", "prefer"].contains(&options.text("sslmode")) {
            bail!("{} needs an sslmode of require or stronger", options.name("sslnegotiation"));
        }
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    // A host has to write, so it has no use for the values that ask for a standby.
    if options.choice("target_session_attrs", &["any", "read-write", "primary"])? != "any" {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }

    config
        .keepalives(options.get("keepalives").is_none() || options.number("keepalives")?.is_some());
    config.keepalives_idle(Duration::from_secs(options.number("keepalives_idle")?.unwrap_or(10)));
    if let Some(seconds) = options.number("keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds));
    }
    if let Some(count) =
        options.number("keepalives_count")?.or(options.number("keepalives_retries")?)
    {
        config.keepalives_retries(count as u32);
    }
    if let Some(milliseconds) = options.number("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds));
    }
    Ok(config)
}

/// Refuses the demands that libpq would enforce, and that this client cannot.
fn refuse_the_impossible(options: &Options, servers: &[Server]) -> anyhow::Result<()> {
    let refuse = |key: &str, why: &str| bail!("{} cannot be honoured: {why}", options.name(key));
    if options.choice("gssencmode", &["prefer", "disable", "require"])? == "require" {
        return refuse("gssencmode", "the host has no GSSAPI. Use sslmode=verify-full instead");
    }
    if options.get("require_auth").is_some() {
        return refuse("require_auth", "to insist on SCRAM, use channel_binding=require instead");
    }
    if options.get("requirepeer").is_some() && servers.iter().any(Server::is_socket) {
        return refuse("requirepeer", "name a folder that only the server can write to instead");
    }
    if options.choice("sslcertmode", &["allow", "disable", "require"])? == "require" {
        return refuse("sslcertmode", "have pg_hba.conf demand the certificate instead");
    }
    options.choice("min_protocol_version", &["3.0"]).map(drop)
}

fn refusal(cause: &anyhow::Error) -> Error {
    Error::Usage(format!("the fleet's database cannot be used: {cause:#}"))
}
