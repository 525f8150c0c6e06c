//! This module reads and writes libpq's form of URL. A general parser does not fit that form, since
//! one URL may list several hosts.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Returns the keywords that the URL sets, and their values.
pub fn parse(url: &str) -> Result<BTreeMap<String, String>> {
    let rest = url.strip_prefix("postgresql://").or(url.strip_prefix("postgres://"));
    let rest = rest.context("it is no PostgreSQL URL")?;
    let (login, rest) =
        rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let servers: Result<Vec<_>> = servers.split(',').map(host_and_port).collect();
    let (hosts, ports): (Vec<_>, Vec<_>) = servers?.into_iter().unzip();

    let mut given = BTreeMap::new();
    for (key, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", dbname),
    ] {
        if !value.is_empty() {
            given.insert(key.into(), decode(value)?);
        }
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').context("a part of its query has no =")?;
        let (key, value) = (decode(key)?, decode(value)?);
        match (&*key, &*value) {
            // The first spelling is JDBC's, and the second is libpq's own from before `sslmode`.
            ("ssl", "true") | ("requiressl", "1") => {
                given.insert("sslmode".into(), "require".into())
            }
            ("requiressl", "0") => given.insert("sslmode".into(), "prefer".into()),
            _ => given.insert(key, value),
        };
    }
    Ok(given)
}

/// Returns a URL with all of these options in its query.
pub fn write<'a>(options: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let pair = |(key, value)| format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
    format!("postgresql:///?{}", options.map(pair).collect::<Vec<_>>().join("&"))
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']') {
        Some((host, "")) if !host.is_empty() => Ok((host, "")),
        Some((host, rest)) if !host.is_empty() && rest.starts_with(':') => Ok((host, &rest[1..])),
        _ => bail!("its IPv6 address is not written like [::1]:5432"),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
    Ok(decoded.context("a % escape in it stands for no text")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_url_sets_its_keywords() {
        for (url, keywords) in [
            ("postgres://", ""),
            ("postgresql:///db?host=/tmp&ssl=true", "dbname=db host=/tmp sslmode=require"),
            ("postgresql://me:p%40?s:s@h/db", "dbname=db host=h password=p@?s:s user=me"),
            ("postgresql://[::1]:1,b,%2Ftmp:3", "host=::1,b,/tmp port=1,,3"),
            (
                "postgresql://a/x?dbname=y&user=me@b&options=a+b",
                "dbname=y host=a options=a+b user=me@b",
            ),
        ] {
            let given = parse(url).unwrap();
            let pairs: Vec<_> = given.iter().map(|(key, value)| format!("{key}={value}")).collect();
            assert_eq!(pairs.join(" "), keywords);
            let written = write(given.iter().map(|(key, value)| (&**key, &**value)));
            assert_eq!(parse(&written).unwrap(), given);
        }
        for bad in ["mysql://h", "postgres://[::1", "postgres://h?sslmode", "postgres://h/%00"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
