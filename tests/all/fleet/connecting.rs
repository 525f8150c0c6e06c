//! A URL, the `PG*` variables and the files in the user's home mean what they do to `psql`.
//!
//! Each case is some variables, a URL's query or a whole URL, and how the connection turns out.

use std::fs;

use super::*;
use crate::support::{Done, Running, holds};

/// A way says how a connection turned out, as the server's log shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Plain,
    Encrypted,
    Refused,
}
use Way::*;

/// A rig has a database, and certificates in the project's folder that are made as PostgreSQL's
/// manual says.
struct Rig(Fleet);

impl Rig {
    fn new() -> Self {
        let fleet = working(&[]);
        fleet.world.shell(CERTIFICATES);
        let mut rig = Self(fleet);
        rig.restart(None, ANY_WAY);
        rig
    }

    /// Restarts the database with one of the certificates, or with no TLS.
    fn restart(&mut self, certificate: Option<&str>, rules: &str) {
        let Fleet { database, world, .. } = &mut self.0;
        let folder = database.folder.path().to_owned();
        database.crash();
        fs::write(folder.join("data/pg_hba.conf"), format!("{FOR_THE_RIG}\n{rules}\n")).unwrap();
        database.settings = vec![
            "log_connections=on".into(),
            format!("unix_socket_directories={}", folder.display()),
        ];
        database.url = format!(
            "postgresql://owner@/postgres?host={}&port={}",
            folder.display(),
            database.port
        );
        if let Some(name) = certificate {
            let data = folder.join("data").display().to_string();
            world.shell(&format!(
                "cp {name}.crt {data}/server.crt; cp {name}.key {data}/server.key; cp root.crt {data}
                 chown --reference={data} {data}/*.crt {data}/*.key"
            ));
            database.settings.extend(["ssl=on".into(), "ssl_ca_file=root.crt".into()]);
        }
        database.start();
    }

    /// Asserts that `psql` and the host both connect in this way.
    #[track_caller]
    fn agree(&self, cases: &[(&str, &str, Way)]) {
        for (variables, url, way) in cases {
            let (by_psql, psql) = self.connect(variables, "psql -Xw -c SELECT", url);
            assert_eq!(by_psql, *way, "psql, with {variables} {url}: {}", psql.stderr);
            let (by_host, host) = self.connect(variables, STATUS, url);
            assert_eq!(by_host, *way, "the host, with {variables} {url}: {}", host.stderr);
        }
    }

    #[track_caller]
    fn refuses(&self, variables: &str, url: &str, parts: &[&str]) {
        let (way, host) = self.connect(variables, STATUS, url);
        assert_eq!(way, Refused, "{variables} {url}");
        holds(&host.stderr, parts);
        assert!(!host.stderr.contains("the-password"), "{}", host.stderr);
    }

    fn connect(&self, variables: &str, program: &str, url: &str) -> (Way, Done) {
        let Fleet { database, world, .. } = &self.0;
        let whole = if url.contains("://") { url.into() } else { format!("{URL}?{url}") };
        let script = format!("{variables} {program} '{whole}' && echo connected")
            .replace("hermes-host", crate::support::BINARY)
            .replace("SOCKET", database.folder.path().to_str().unwrap())
            .replace(":PORT", &format!(":{}", database.port))
            .replace("=PORT", &format!("={}", database.port));
        let log = || fs::read_to_string(database.folder.path().join("log")).unwrap();
        let start = log().len();
        let done = Running::start(world.program("bash").args(["-c", &script])).finish();
        let log = log().split_off(start);
        let mut logins = log.lines().filter(|line| line.contains("connection authorized"));
        let way = match logins.next_back().filter(|_| done.stdout.ends_with("connected\n")) {
            Some(login) if login.contains("SSL enabled") => Encrypted,
            Some(_) => Plain,
            None => Refused,
        };
        (way, done)
    }
}

#[test]
fn each_mode_encrypts_falls_back_and_refuses_as_psql_does() {
    let mut rig = Rig::new();
    rig.agree(&[
        ("", "", Plain),
        ("", "sslmode=allow", Plain),
        ("", "sslmode=require", Refused),
        ("", "ssl=true", Refused),
        ("PGSSLMODE=verify-full", "", Refused),
        ("PGSSLMODE=verify-ca PGSSLROOTCERT=root.crt", "", Refused),
        ("PGREQUIRESSL=1", "", Refused),
        ("PGSSLMODE=", "", Refused),
        ("PGSSLMODE=require", "sslmode=disable", Plain),
        ("PGCHANNELBINDING=require", "", Refused),
        ("PGGSSENCMODE=require", "", Refused),
        ("", "gssencmode=disable", Plain),
        ("PGSSLMODE=verify-full", "postgresql://hermes@/fleet?host=SOCKET&port=PORT", Plain),
    ]);
    rig.restart(Some("named"), ANY_WAY);
    rig.agree(&[
        ("", "", Encrypted),
        ("", "sslmode=disable", Plain),
        ("", "sslmode=allow", Plain),
        ("", "sslmode=require&channel_binding=require", Encrypted),
        ("", "sslmode=require&ssl_max_protocol_version=TLSv1.2", Encrypted),
        ("", "sslmode=require&ssl_min_protocol_version=TLSv1.3&sslsni=0", Encrypted),
        ("", "sslmode=require&sslrootcert=own.crt", Refused),
        ("", "sslrootcert=own.crt", Plain),
        ("", "sslmode=verify-ca", Refused),
        ("", "sslmode=verify-full", Refused),
    ]);
    rig.restart(Some("named"), "hostssl all all all scram-sha-256");
    rig.agree(&[("", "sslmode=allow", Encrypted), ("", "sslmode=disable", Refused)]);
    rig.restart(Some("named"), "hostnossl all all all scram-sha-256");
    rig.agree(&[("", "", Plain), ("", "sslmode=require", Refused)]);
}

#[test]
fn a_servers_certificate_is_judged_as_psql_judges_it() {
    let mut rig = Rig::new();
    // Each case gives the root file, the host, and whether verify-ca and verify-full connect.
    let (yes, no) = (Encrypted, Refused);
    for (certificate, cases) in [
        (
            "named",
            &[
                ("root", "db.test", yes, yes),
                ("root", "A.pool.test", yes, yes),
                ("root", "a.b.pool.test", yes, no),
                ("root", "common.test", yes, no),
                ("root", "127.0.0.2", yes, yes),
                ("root", "127.0.0.1", yes, no),
                ("named", "db.test", no, no),
                ("impostor", "db.test", no, no),
            ][..],
        ),
        (
            "own",
            &[
                ("own", "db.test", yes, yes),
                ("own", "other.test", yes, no),
                ("root", "db.test", no, no),
            ],
        ),
        (
            "old",
            &[
                ("root", "db.test", yes, yes),
                ("root", "other.test", yes, no),
                ("impostor", "db.test", no, no),
            ],
        ),
        ("chained", &[("root", "db.test", yes, yes), ("middle", "db.test", no, no)]),
        ("by-a-server", &[("root", "db.test", no, no)]),
        ("expired", &[("root", "db.test", no, no)]),
    ] {
        rig.restart(Some(certificate), ANY_WAY);
        for (root, host, by_authority, by_name) in cases {
            let query = format!("sslrootcert={root}.crt&host={host}&hostaddr=127.0.0.1");
            rig.agree(&[
                ("PGSSLMODE=verify-ca PGSSLMAXPROTOCOLVERSION=TLSv1.2", &query, *by_authority),
                ("PGSSLMODE=verify-full", &query, *by_name),
            ]);
        }
    }
    rig.agree(&[("", "sslmode=require", Encrypted)]);

    rig.restart(Some("named"), ANY_WAY);
    rig.refuses("", "sslmode=verify-full&sslrootcert=root.crt", &["db.test", "verify-ca"]);
    let checked = "PGSSLMODE=verify-ca PGSSLROOTCERT=root.crt";
    rig.agree(&[
        (checked, "sslcrl=empty.crl", Encrypted),
        (checked, "sslcrl=revoked.crl", Refused),
        (checked, "sslcrldir=lists", Refused),
        ("mkdir ~/.postgresql; cp root.crt ~/.postgresql;", "sslmode=verify-ca", Encrypted),
        ("cp revoked.crl ~/.postgresql/root.crl;", "sslmode=require", Refused),
        (
            "rm ~/.postgresql/root.crl; cp own.crt ~/.postgresql/root.crt;",
            "sslmode=require",
            Refused,
        ),
    ]);

    // The psql of PostgreSQL 15 does not know `system` yet.
    let system = "sslrootcert=system&host=db.test&hostaddr=127.0.0.1";
    assert_eq!(rig.connect("SSL_CERT_FILE=root.crt", STATUS, system).0, Encrypted);
    rig.refuses("SSL_CERT_FILE=own.crt", system, &["TLS has failed", "sslrootcert="]);
    rig.refuses("SSL_CERT_FILE=root.crt", "sslrootcert=system", &["TLS has failed"]);
    rig.refuses("PGSSLMODE=require", system, &["needs sslmode=verify-full"]);
}

#[test]
fn a_clients_certificate_is_sent_as_psql_sends_it() {
    let mut rig = Rig::new();
    rig.restart(Some("named"), "hostssl all all all cert");
    rig.agree(&[
        ("", "sslmode=require", Refused),
        ("", "sslcert=client.crt&sslkey=client.key", Encrypted),
        ("PGSSLCERT=client.crt PGSSLKEY=client.der", "", Encrypted),
        ("", "sslcert=client.crt&sslkey=own.key", Refused),
        ("", "sslcert=client.crt&sslkey=open.key", Refused),
        ("", "sslcert=client.crt", Refused),
        ("mkdir ~/.postgresql; for end in crt key; do cp client.$end ~/.postgresql/postgresql.$end; done;", "", Encrypted),
    ]);
    rig.refuses("PGSSLCERTMODE=disable", "sslmode=require", &["client certificate"]);
    rig.refuses("", "sslkey=locked.key&sslpassword=secret", &["sslpassword cannot be honoured"]);
}

#[test]
fn variables_and_files_fill_in_what_the_url_leaves_out() {
    let rig = Rig::new();
    let (bare, no_password) = ("postgresql://", "postgresql://hermes@127.0.0.1:PORT/fleet");
    let all = "PGHOST=127.0.0.1 PGPORT=PORT PGUSER=hermes PGDATABASE=fleet PGPASSWORD=the-password";
    let service = "printf '[a]\\nport=1\\n[b]\\n# c\\nhost=127.0.0.1\\nport=PORT\\ndbname=fleet\\n' > ~/.pg_service.conf;";
    rig.agree(&[
        (all, bare, Plain),
        (all, "postgresql:///other", Refused),
        ("PGPORT=PORT", "postgresql://hermes:the-password@127.0.0.1/fleet", Plain),
        ("PGHOSTADDR=127.0.0.1", "postgresql://hermes:the-password@:PORT/fleet", Plain),
        ("PGPASSWORD=wrong PGDATABASE=other PGUSER=nobody", "", Plain),
        ("", "host=SOCKET/absent,127.0.0.1", Plain),
        ("PGOPTIONS='-c default_transaction_read_only=on'", "target_session_attrs=read-write", Refused),
        ("PGCONNECT_TIMEOUT=soon", "", Refused),
        (&format!("{service} {all} PGDATABASE=other PGSERVICE=b"), bare, Plain),
        (&format!("{all} PGSERVICE=c"), bare, Refused),
        ("", no_password, Refused),
        ("printf '*:1:*:*:no\\n127.0.0.1:PORT:*:hermes:the\\\\-password\\n' > pass; chmod 600 pass; PGPASSFILE=pass", no_password, Plain),
        ("cp -p pass ~/.pgpass;", no_password, Plain),
        ("PGPASSWORD=wrong", no_password, Refused),
        ("chmod 644 ~/.pgpass;", no_password, Refused),
    ]);
    rig.refuses("", no_password, &["wants a password", "chmod 600"]);
    for (variables, query, cause) in [
        ("PGREQUIREAUTH=scram-sha-256", "", "require_auth (from PGREQUIREAUTH) cannot be honoured"),
        ("PGSSLCERTMODE=require", "", "PGSSLCERTMODE"),
        ("PGREQUIREPEER=postgres", "host=SOCKET", "PGREQUIREPEER"),
        ("PGSSLNEGOTIATION=direct", "", "require or stronger"),
        ("PGSSLMAXPROTOCOLVERSION=TLSv1.1", "", "neither TLSv1.2"),
        ("PGSSLCRL=empty.crl", "", "sslrootcert="),
        ("PGSSLCERT=absent", "", "sslcert cannot be read"),
        ("", "sslmod=require", "Did you mean \"sslmode\""),
    ] {
        rig.refuses(variables, query, &[cause]);
    }
}

#[test]
fn a_homes_commands_connect_as_its_host_does_and_no_agent_gets_the_password() {
    let mut fleet = working(&["env > variables"]);
    fleet.database.url = fleet.database.url.replace(":the-password", "");
    fleet.world.set("PGPASSWORD", "the-password");
    let host = fleet.serve("a", &[]);
    host.reaches(&host.submit(FIX), "completed");
    let variables = fleet.world.read("variables");
    assert!(variables.contains("PATH=") && !variables.contains("the-password"));

    for (name, value) in [("PGPASSWORD", "other"), ("PGSSLMODE", "require"), ("PGSERVICE", "none")]
    {
        fleet.world.set(name, value);
    }
    assert_eq!(fleet.on("a", &["fleet", "status"]).exits(0).json()["isFleet"], true);
}

const URL: &str = "postgresql://hermes:the-password@127.0.0.1:PORT/fleet";
const STATUS: &str = "hermes-host fleet status --database";
const FOR_THE_RIG: &str = "local all all trust";
const ANY_WAY: &str = "host all all all scram-sha-256";

/// Without extensions, OpenSSL before 3.2 makes a certificate of version 1.
const CERTIFICATES: &str = r#"
umask 077
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
self_signed() { openssl req -x509 ${3:-$key} -subj /CN=$2 -keyout $1.key -out $1.crt; }
issue() {
  openssl req -new $key -subj /CN=$2 -keyout $1.key |
    openssl x509 -req -CA $3.crt -CAkey $3.key -CAcreateserial -out $1.crt "${@:4}"
}
self_signed root authority '-newkey rsa:2048 -nodes'
self_signed impostor authority '-newkey rsa:2048 -nodes'
self_signed own db.test '-newkey rsa:2048 -nodes'
issue named common.test root -extfile <(echo 'subjectAltName=DNS:db.test,DNS:*.pool.test,IP:127.0.0.2')
issue old db.test root
issue expired db.test root -days -1
issue middle middle root -extfile <(echo basicConstraints=critical,CA:TRUE)
issue chained db.test middle; cat middle.crt >> chained.crt
issue by-a-server db.test old; cat old.crt >> by-a-server.crt
issue client hermes root
cp client.key open.key; chmod 644 open.key
openssl pkey -in client.key -outform DER -out client.der
openssl pkey -in client.key -aes256 -passout pass:secret -out locked.key

printf '[ca]\ndefault_ca=d\n[d]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' > ca.cnf
touch index; echo 01 > number
ca='openssl ca -config ca.cnf -cert root.crt -keyfile root.key'
$ca -gencrl -crldays 9 -out empty.crl
$ca -revoke named.crt
$ca -gencrl -crldays 9 -out revoked.crl
mkdir lists; cp revoked.crl lists; openssl rehash lists
"#;
