//! Checks that Absurd is installed, and brings the host's own tables to today's version.

use jiff::tz::TimeZone;

use super::connection::{Connection, sql};
use hermes_config::DATABASE_VARIABLE;
use hermes_util::error::{Error, Result};

/// Returns the fleet's id.
pub async fn prepare(db: &mut Connection) -> Result<String> {
    check_engine(db).await?;
    if version(db).await? < VERSION {
        // Whoever comes second finds the work done.
        db.step(vec![sql!("SELECT pg_advisory_xact_lock(hashtext('hermes schema'))")]).await?;
        for step in &STEPS[version(db).await? as usize..] {
            db.script(step).await?;
        }
        let zone = TimeZone::system().iana_name().unwrap_or("UTC").to_owned();
        let id = uuid::Uuid::new_v4().to_string();
        db.commit(vec![sql!(
            "INSERT INTO hermes.fleet VALUES (true, $1, $2, $3)
             ON CONFLICT (is_only_row) DO UPDATE SET version = $2",
            id,
            VERSION,
            zone
        )])
        .await?;
    }
    Ok(db.rows(sql!("SELECT id FROM hermes.fleet")).await?[0].get(0))
}

pub fn too_old(found: i32) -> Error {
    Error::Usage(format!(
        "this hermes-host is too old for the fleet: its tables have version {found}, and this host \
         knows version {VERSION}. Update hermes-host here"
    ))
}

async fn version(db: &mut Connection) -> Result<i32> {
    let exists = sql!("SELECT FROM pg_tables WHERE schemaname = 'hermes' AND tablename = 'fleet'");
    if db.rows(exists).await?.is_empty() {
        return Ok(0);
    }
    match db.rows(sql!("SELECT version FROM hermes.fleet")).await?[0].get(0) {
        found if found > VERSION => Err(too_old(found)),
        found => Ok(found),
    }
}

async fn check_engine(db: &mut Connection) -> Result<()> {
    let look = sql!(
        "SELECT to_regprocedure('absurd.get_schema_version()') IS NOT NULL,
                current_setting('server_encoding')"
    );
    let found = db.rows(look).await?.remove(0);
    let encoding: &str = found.get(1);
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return Err(Error::Usage(format!(
            "the fleet's database has the encoding {encoding}. Make one with `createdb -E UTF8 -T template0`"
        )));
    }
    let cure = |action: &str| {
        format!(
            "With the database's URL in {DATABASE_VARIABLE}, run:\n  \
             pip install absurdctl=={ENGINE_VERSION}\n  absurdctl {action} -d \"${DATABASE_VARIABLE}\""
        )
    };
    if !found.get::<_, bool>(0) {
        let cure = cure("init");
        return Err(Error::Usage(format!("the fleet's database lacks Absurd's schema. {cure}")));
    }
    let installed: String = db.rows(sql!("SELECT absurd.get_schema_version()")).await?[0].get(0);
    let parsed = |version: &str| semver::Version::parse(version).ok();
    let cure = match parsed(&installed) {
        same if same == parsed(ENGINE_VERSION) => return Ok(()),
        older @ Some(_) if older < parsed(ENGINE_VERSION) => {
            cure(&format!("migrate --to {ENGINE_VERSION}"))
        }
        _ => format!(
            "Absurd cannot go back, so update hermes-host, or give the fleet a new database. {}",
            cure("init")
        ),
    };
    Err(Error::Usage(format!(
        "the fleet's database has Absurd {installed}, and this host needs {ENGINE_VERSION}. {cure}"
    )))
}

const ENGINE_VERSION: &str = "0.5.1";
pub const VERSION: i32 = STEPS.len() as i32;
// A released step never changes. Add another.
const STEPS: [&str; 2] = [include_str!("version_1.sql"), include_str!("version_2.sql")];
