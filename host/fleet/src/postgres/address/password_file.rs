//! This module reads `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;

use super::options::Options;
use super::server::Server;

/// Returns the password of the first line that fits.
pub fn look_up(options: &Options, server: &Server) -> Option<String> {
    let path = options.get("passfile")?;
    if !std::fs::metadata(path).ok()?.is_file() || is_open_to_others(path) {
        return None;
    }
    let (text, port) = (std::fs::read(path).ok()?, server.port.to_string());
    let wanted =
        [server.name_in_password_file(), &port, options.text("dbname"), options.text("user")];
    String::from_utf8_lossy(&text).lines().find_map(|line| password_in(line, wanted))
}

/// Says whether others have access to a password file, in which case the file is not used.
pub fn is_open_to_others(path: &str) -> bool {
    std::fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
}

fn password_in(line: &str, wanted: [&str; 4]) -> Option<String> {
    let mut rest = Some(line).filter(|line| !line.starts_with('#'))?;
    for value in wanted {
        rest = match (rest.strip_prefix("*:"), first_field(rest)) {
            (Some(after), _) => after,
            (None, (field, after)) => after.filter(|_| field == value)?,
        };
    }
    Some(first_field(rest).0)
}

/// Returns the first field without its backslashes, and what follows its colon.
fn first_field(text: &str) -> (String, Option<&str>) {
    let (mut field, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => return (field, Some(letters.as_str())),
            '\\' => field.push(letters.next().unwrap_or(letter)),
            _ => field.push(letter),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_fits_by_its_fields_its_stars_and_its_escapes() {
        for (line, password) in [
            (r"\:\:1:5432:db:me:a\:b\\c:more", Some(r"a:b\c")),
            ("*:*:*:*:any", Some("any")),
            (r"\*:*:*:*:literal", None),
            ("*:*:other:*:no", None),
            ("#*:*:*:*:no", None),
            ("*:*:*:me", None),
        ] {
            assert_eq!(
                password_in(line, ["::1", "5432", "db", "me"]).as_deref(),
                password,
                "{line}"
            );
        }
    }
}
