//! This module gathers libpq's keywords. The URL beats the service file, which beats the
//! environment.

use std::collections::BTreeMap;
use std::env::VarError;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::service_file;
use hermes_util::files::expand_tilde;
use hermes_util::text::suggestion;

/// An empty value means the default, and keeps a weaker source from setting the keyword.
pub struct Options(BTreeMap<&'static str, Setting>);

struct Setting {
    value: String,
    /// The value came from this variable, if it came from one.
    variable: Option<&'static str>,
}

impl Options {
    /// Adds the service's values, the environment's and the defaults to those of a URL.
    pub fn complete(given: BTreeMap<String, String>) -> Result<Self> {
        let mut options = Self(BTreeMap::new());
        options.add_missing(given)?;
        options.add_variable("service", "PGSERVICE")?;
        if let Some(service) = options.0.remove("service").filter(|it| !it.value.is_empty()) {
            options.add_missing(service_file::read(&service.value)?)?;
        }
        for (key, variable) in KEYWORDS.into_iter().filter(|(key, _)| *key != "service") {
            options.add_variable(key, variable)?;
        }
        options.add_defaults()?;
        Ok(options)
    }

    /// Returns every keyword, with an empty value if it is not set.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        KEYWORDS.iter().map(|(key, _)| (*key, self.text(key)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.text(key)).filter(|value| !value.is_empty())
    }

    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", |setting| &setting.value)
    }

    /// Returns one of the allowed values, of which the first is the default.
    pub fn choice(&self, key: &str, allowed: &[&'static str]) -> Result<&'static str> {
        let Some(value) = self.get(key) else { return Ok(allowed[0]) };
        let known = allowed.iter().find(|known| **known == value);
        known
            .copied()
            .with_context(|| format!("{} must be {}", self.name(key), allowed.join(" or ")))
    }

    /// Returns `None` also for a number below 1, which stands for the default.
    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        let number = self.get(key).map(|value| value.trim().parse::<i32>()).transpose();
        let number = number.ok().with_context(|| format!("{} must be a number", self.name(key)))?;
        Ok(number.and_then(|it| u64::try_from(it).ok()).filter(|it| *it > 0))
    }

    /// Returns what a message calls a keyword, so that the operator finds where it is set.
    pub fn name(&self, key: &str) -> String {
        match self.0.get(key).and_then(|setting| setting.variable) {
            Some(variable) => format!("its {key} (from {variable})"),
            None => format!("its {key}"),
        }
    }

    fn add_missing(&mut self, given: BTreeMap<String, String>) -> Result<()> {
        let keys = || KEYWORDS.iter().map(|(key, _)| *key);
        for (typed, value) in given {
            let Some(key) = keys().find(|key| *key == typed) else {
                // A name that is not a plain word may be a piece of a password whose special
                // characters were not escaped.
                let is_word = typed.chars().all(|it| it.is_ascii_lowercase() || it == '_');
                match is_word {
                    true => {
                        bail!("the host has no parameter {typed}.{}", suggestion(&typed, keys()))
                    }
                    false => bail!("it has a parameter that the host does not know"),
                }
            };
            self.0.entry(key).or_insert(Setting { value, variable: None });
        }
        Ok(())
    }

    fn add_variable(&mut self, key: &'static str, variable: &'static str) -> Result<()> {
        if variable.is_empty() || self.0.contains_key(key) {
            return Ok(());
        }
        match std::env::var(variable) {
            Ok(value) => drop(self.0.insert(key, Setting { value, variable: Some(variable) })),
            Err(VarError::NotPresent) => {}
            Err(VarError::NotUnicode(_)) => bail!("{variable} is not UTF-8"),
        }
        Ok(())
    }

    fn add_defaults(&mut self) -> Result<()> {
        if self.get("user").is_none() {
            self.set("user", whoami::username().ok().context("it names no user")?);
        }
        if self.get("dbname").is_none() {
            self.set("dbname", self.text("user").into());
        }
        // An sslmode that is set but empty is an error, as it is for libpq.
        if !self.0.contains_key("sslmode") {
            let mode = match std::env::var("PGREQUIRESSL") {
                Ok(value) if value.starts_with('1') => "require",
                _ if self.text("sslrootcert") == SYSTEM => "verify-full",
                _ => "prefer",
            };
            self.set("sslmode", mode.into());
        }

        self.default_file("passfile", ".pgpass");
        self.default_file("sslcert", ".postgresql/postgresql.crt");
        self.default_file("sslkey", ".postgresql/postgresql.key");
        self.default_file("sslrootcert", ".postgresql/root.crt");
        match self.get("sslrootcert") {
            // libpq would refuse `verify-full` without a root file. With the name checked, the
            // system's authorities are safe.
            None if self.text("sslmode") == "verify-full" => self.set("sslrootcert", SYSTEM.into()),
            Some(file) if file != SYSTEM && self.get("sslcrldir").is_none() => {
                self.default_file("sslcrl", ".postgresql/root.crl");
            }
            _ => {}
        }
        for (key, setting) in &mut self.0 {
            let is_system = *key == "sslrootcert" && setting.value == SYSTEM;
            if FILES.contains(key) && !setting.value.is_empty() && !is_system {
                let path = std::path::absolute(expand_tilde(Path::new(&setting.value)))?;
                setting.value = path.to_string_lossy().into();
            }
        }
        Ok(())
    }

    /// A file in the user's home counts only if it is there.
    fn default_file(&mut self, key: &'static str, in_home: &str) {
        let path = std::env::home_dir().map(|home| home.join(in_home)).filter(|it| it.exists());
        if let Some(path) = path.filter(|_| self.get(key).is_none()) {
            self.set(key, path.to_string_lossy().into());
        }
    }

    fn set(&mut self, key: &'static str, value: String) {
        self.0.insert(key, Setting { value, variable: None });
    }
}

/// This value of `sslrootcert` stands for the authorities that the system trusts.
pub const SYSTEM: &str = "system";
pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";
const FILES: [&str; 6] = ["passfile", "sslcert", "sslcrl", "sslcrldir", "sslkey", "sslrootcert"];

/// Each keyword is listed with its variable, if it has one.
const KEYWORDS: [(&str, &str); 43] = [
    ("service", "PGSERVICE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", PASSWORD_VARIABLE),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("keepalives_retries", ""),
    ("tcp_user_timeout", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    // The rest have no effect. The host speaks UTF-8 in protocol 3.0 and does not compress. A server
    // that wants Kerberos and a key that is encrypted are refused when they are met.
    ("max_protocol_version", ""),
    ("client_encoding", ""),
    ("sslcompression", ""),
    ("sslpassword", ""),
    ("krbsrvname", ""),
    ("gsslib", ""),
    ("gssdelegation", ""),
];
