//! Finds the operator's login for a registry.

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::secrets::RegistryAuth;

use hermes_config::REGISTRY_LOGIN_VARIABLE as VARIABLE;

pub struct Login {
    pub auth: RegistryAuth,
    /// The account says what was sent, or why nothing was. It holds no secret.
    account: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The reference may be a stranger's.
    Pull,
    Publish,
}

impl Login {
    /// Takes the login from the variable, else from Docker's or Podman's file. It may run a
    /// credential helper.
    pub fn find(registry: &str, purpose: Purpose) -> Self {
        let value = std::env::var(VARIABLE).unwrap_or_default();
        let is_meant = match std::env::var(REGISTRY_VARIABLE).unwrap_or_default().as_str() {
            "" => purpose == Purpose::Publish,
            named => named.eq_ignore_ascii_case(registry),
        };
        let mut why = match value.split_once(':') {
            Some((user, password)) if is_meant => {
                return Self::basic(user.into(), password.into(), VARIABLE);
            }
            Some(_) => format!("{VARIABLE} goes only to the registry in {REGISTRY_VARIABLE}"),
            None if value.is_empty() => String::from("none was found"),
            None => format!("{VARIABLE} has no colon in it"),
        };
        let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
        for tool in ["Docker", "Podman"] {
            let found = match tool {
                "Docker" => docker_credential::get_credential(server),
                _ => docker_credential::get_podman_credential(registry),
            };
            match found {
                Ok(DockerCredential::UsernamePassword(user, password)) => {
                    return Self::basic(user, password, tool);
                }
                Ok(DockerCredential::IdentityToken(_)) => {
                    why = format!("{tool} has only an identity token, which cannot be used here");
                }
                // What a helper prints may be a secret.
                Err(Failure::HelperFailure { helper, .. }) => why = format!("{helper} gave none"),
                Err(Failure::HelperCommunicationError | Failure::MalformedHelperResponse) => {
                    why = format!("{tool}'s credential helper does not work");
                }
                Err(_) => {}
            }
        }
        Self { auth: RegistryAuth::Anonymous, account: format!("wants a login, and {why}") }
    }

    fn basic(user: String, password: String, from: &str) -> Self {
        let account = format!("does not allow this to the login from {from}");
        Self { auth: RegistryAuth::Basic(user, password), account }
    }

    /// Says what to do when a registry has refused the login.
    pub fn cure(&self, registry: &str) -> String {
        format!(
            "{registry} {}. Run `docker login {registry}`, or set {VARIABLE} to user:password and \
             {REGISTRY_VARIABLE} to {registry}",
            self.account
        )
    }
}

/// This variable names the registry to which the login in the other one belongs.
const REGISTRY_VARIABLE: &str = "HERMES_HOST_REGISTRY";
