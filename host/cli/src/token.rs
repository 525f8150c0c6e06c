//! Implements `token` and `page`.

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::output::{Output, log, table};
use super::remote::Remote;
use super::target::Place;
use hermes_config::{Home, TOKEN_VARIABLE};
use hermes_core::token::{HOME_TOKEN, Role, SECRET_PREFIX, SecretDigest, Token, random_secret};
use hermes_store::Tokens;
use hermes_util::error::{Error, Result};
use hermes_util::text::{one_line, suggestion};

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print its secret this once
    Create {
        /// The name that its tasks and answers record
        name: String,
        /// What it may do
        #[arg(long, value_parser = role())]
        role: Role,
    },
    /// List the named tokens
    List,
    /// End a token, with no restart of the host
    Revoke {
        /// The token's name
        name: String,
    },
    /// Ask the serving host for the name and role of the token in use
    Whoami(Place),
}

pub async fn token(
    home: &Home,
    tokens: &dyn Tokens,
    command: TokenCommand,
    output: Output,
) -> Result<u8> {
    match command {
        TokenCommand::Create { name, role } => {
            let token = Token::new(&name, role).map_err(Error::Usage)?;
            let secret = format!("{SECRET_PREFIX}{}", random_secret());
            if !tokens.add(token, SecretDigest::of(&secret)).await? {
                return Err(Error::Usage(format!(
                    "there is a token named {name} already. Revoke it first, or pick another name"
                )));
            }
            output
                .print(&json!({ "name": name, "role": role, "token": secret }), || secret.clone());
            log(&format!("It is not shown again. Clients read it from {TOKEN_VARIABLE}."));
        }
        TokenCommand::List => {
            let all = tokens.list().await?;
            let row =
                |it: &Token| vec![it.name.clone(), it.role.to_string(), it.created_at.clone()];
            output.print(&all, || match all.is_empty() {
                true => {
                    "No named tokens yet. Try: hermes-host token create ci --role submit".into()
                }
                false => table(&["NAME", "ROLE", "CREATED"], all.iter().map(row)),
            });
        }
        TokenCommand::Revoke { name } => {
            if !tokens.revoke(name.clone()).await? {
                return Err(unknown(home, &name, &tokens.list().await?));
            }
            output.print(&json!({ "name": name, "revoked": true }), || format!("Revoked {name}."));
        }
        TokenCommand::Whoami(place) => {
            let caller: Value = Remote::new(home, place.url)?.get(&["whoami"], &()).await?;
            let text = |key: &str| caller[key].as_str().unwrap_or_default();
            output.print(&caller, || format!("{} ({})", text("name"), text("role")));
        }
    }
    Ok(0)
}

/// The host is asked first, so that a dead link is never printed.
pub async fn page(home: &Home, place: Place, output: Output) -> Result<u8> {
    let remote = Remote::new(home, place.url)?;
    remote.get::<Value>(&["whoami"], &()).await?;
    let link = remote.page_link();
    output.print(&json!({ "url": link }), || link.clone());
    Ok(0)
}

fn unknown(home: &Home, name: &str, all: &[Token]) -> Error {
    if name == HOME_TOKEN {
        return Error::Usage(format!(
            "that is the home's own token. To replace it, delete {} and restart `serve`",
            home.token().display()
        ));
    }
    let guess = suggestion(name, all.iter().map(|token| token.name.as_str()));
    let name = one_line(name, 60);
    Error::Usage(format!("no token is named \"{name}\".{guess} `token list` gives the names"))
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["read", "submit", "admin"])
        .try_map(|name| serde_json::from_value(name.into()))
}
